"""Let the score choose which networks to train: by itself, and then inside an Optuna study."""

import optuna
import torch
from sklearn.datasets import load_digits
from torch import nn

from nasprobe import GuidedSampler, Scorer, Space, build, search

pixels, digits = load_digits(return_X_y=True)
X, y = torch.tensor(pixels, dtype=torch.float32) / 16, torch.tensor(digits)


def perceptron(task, width, depth, activation):
    layers = [nn.Flatten()]
    for inputs in [64] + [width] * (depth - 1):
        layers += [nn.Linear(inputs, width), activation()]
    return nn.Sequential(*layers, nn.Linear(width, task.classes))


choices = {"width": [8, 16, 32, 64], "depth": [1, 2, 4], "activation": [nn.ReLU, nn.Tanh]}
scorer = Scorer(Space.from_choices(perceptron, choices), (X, y), jobs=1)


def train(arch: str, rate: float = 0.02) -> float:
    """A very short training. It returns the accuracy on rows that it did not learn from."""
    torch.manual_seed(0)
    model = build(arch, scorer.space, scorer.protocol.task)
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for _ in range(30):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(X[:1200]), y[:1200]).backward()
        optimiser.step()
    return (model(X[1200:]).argmax(1) == y[1200:]).float().mean().item()


mine = {"width": 16, "depth": 2, "activation": nn.ReLU}
trained = search(scorer, "guided", budget=5, evaluate=train, max_params="5k", baseline=mine)
print(trained[["arch", "params", "score", "accuracy", "gain"]])

# The sampler chooses the architecture, and leaves the learning rate to Optuna's TPE.
sampler = GuidedSampler(scorer, max_params="5k")


def objective(trial: optuna.Trial) -> float:
    return train(sampler.suggest_arch(trial), trial.suggest_float("rate", 0.01, 0.1, log=True))


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(direction="maximize", sampler=sampler)
study.optimize(objective, n_trials=5)
print(f"Optuna's best: {study.best_trial.user_attrs['arch']}, accuracy {study.best_value:.3f}")
