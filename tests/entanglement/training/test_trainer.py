from functools import partial

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs, make_circles
from torch import nn
from torch.autograd import gradcheck, gradgradcheck

from entanglement.training import FusedAdamW
from entanglement.training.networks import PerceptronStack
from entanglement.training.trainer import StackRecipe, accuracies, train_classifier, train_stack

SHAPES = [(5,), (9, 7, 3)]


def noise(shape, count=40):
    X = np.random.default_rng(0).random((count, *shape), dtype=np.float32)
    return torch.from_numpy(X), torch.arange(count) % 3


@pytest.mark.parametrize("shape", SHAPES)
def test_a_network_learns_in_a_stack_what_it_learns_alone(shape):
    X, y = noise(shape)
    subsets, seeds = [np.arange(10), np.arange(5, 40), np.arange(20, 26)], [3, 4, 5]
    recipe = StackRecipe(steps=8, batch=8, learning_rate=0.01, width=4, smooth=True)
    together = train_stack(X, y, subsets, seeds, 3, recipe)(X.expand(3, *X.shape))
    for index in range(3):
        alone = train_stack(X, y, [subsets[index]], [seeds[index]], 3, recipe)(X[None])
        torch.testing.assert_close(together[index], alone[0], atol=1e-3, rtol=0)


def test_training_equals_plain_torch():
    X, y = noise((5,), count=16)
    recipe = StackRecipe(steps=30, batch=16, learning_rate=0.01, width=6)
    start = PerceptronStack([np.random.default_rng(7)], (5,), 3, 6, smooth=False)
    plain = nn.Sequential(nn.Linear(5, 6), nn.ReLU(), nn.Linear(6, 6), nn.ReLU(), nn.Linear(6, 3))
    nn.utils.vector_to_parameters(
        nn.utils.parameters_to_vector(start.parameters()).detach(), plain.parameters()
    )
    optimiser = torch.optim.Adam(plain.parameters(), betas=(0.9, 0.99))
    for step in range(recipe.steps):
        optimiser.param_groups[0]["lr"] = recipe.rate_at(step)
        optimiser.zero_grad()
        nn.functional.cross_entropy(plain(X), y).backward()
        optimiser.step()
    stack = train_stack(X, y, [np.arange(16)], [7], 3, recipe)
    torch.testing.assert_close(stack(X[None])[0].T, plain(X), atol=1e-4, rtol=0)


def test_each_network_is_scored_on_its_own_rows(monkeypatch):
    monkeypatch.setattr("entanglement.training.trainer.EVALUATION_VALUES", {"cpu": 400})
    X, y = noise((5,))
    rows = np.arange(40).reshape(2, 20)
    stack = train_stack(X, y, rows, [0, 1], 3, StackRecipe(30, 8, 0.05, 8))
    expected = (stack(X[rows]).argmax(1) == y[rows]).double().mean(1)
    assert accuracies(stack, X, y, rows) == pytest.approx(expected.numpy())


@pytest.mark.parametrize(
    "data",
    [make_circles(400, noise=0.04, factor=0.5, random_state=0), make_blobs(400, random_state=1)],
    ids=["circles", "three blobs"],
)
def test_a_classifier_generalises(data):
    X, y = data
    X = torch.tensor(X / X.std(axis=0), dtype=torch.float32)
    network = train_classifier(X[:300], y[:300], seed=0, device="cpu", steps=300)
    assert (network(X[300:]).argmax(1).numpy() == y[300:]).mean() > 0.97


@pytest.mark.parametrize("shape", [*SHAPES, (1, 1, 1), (40, 3, 1)])
def test_a_smooth_classifiers_derivatives_match_finite_differences(shape):
    X, y = noise(shape)
    with torch.inference_mode():
        network = train_classifier(X.numpy(), y.numpy(), seed=0, device="cpu", steps=3)
    assert not network.training
    assert network(X).shape == (40, 3)
    points = X[:2].double().requires_grad_()
    with torch.random.fork_rng(devices=[]):
        assert gradcheck(network.double(), points, fast_mode=True)
        assert gradgradcheck(network, points, fast_mode=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_seed_alone_fixes_the_network(shape):
    X, y = noise(shape)
    state = torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (
            train_classifier(X, y, seed=seed, device="cpu", steps=3)(X) for seed in (1, 1, 2)
        )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_the_callers_choice_of_precision_holds_during_training(monkeypatch, request):
    cudnn, seen = torch.backends.cudnn, set()
    request.addfinalizer(partial(setattr, cudnn.conv, "fp32_precision", cudnn.conv.fp32_precision))
    cudnn.conv.fp32_precision = "ieee"

    def rate_at(*_):
        seen.add((cudnn.conv.fp32_precision, cudnn.deterministic))
        return 0.01

    monkeypatch.setattr(StackRecipe, "rate_at", rate_at)
    train_classifier(*noise((5,)), seed=0, device="cpu", steps=2)
    assert (seen, cudnn.deterministic) == ({("ieee", True)}, False)


def test_the_optimiser_equals_torchs_adamw_and_skips_unused_weights():
    X, _ = noise((5,), count=4)
    ours, theirs = ([X.clone().requires_grad_(), X.clone().requires_grad_()] for _ in range(2))
    fused = FusedAdamW(ours, decay=0.05)
    plain = torch.optim.AdamW(theirs, lr=0.1, betas=(0.9, 0.99), weight_decay=0.05)
    for _ in range(5):
        theirs[0].grad = theirs[0].detach().sin()
        plain.step()
        fused.step([ours[0].detach().sin(), None], 0.1)
    torch.testing.assert_close(ours, theirs)
