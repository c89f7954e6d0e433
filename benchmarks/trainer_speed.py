"""Time the stacked trainer against training the same networks one at a time.

Usage: python benchmarks/trainer_speed.py [--device cuda] [--networks 2200]
By default, the 40 networks of one spiral run, on one thread.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from entanglement.studies.designs import PAPER_DESIGNS, GridPoint
from entanglement.studies.runs import SyntheticStudy
from entanglement.training.trainer import accuracies, train_stack

SINGLES = 5

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--networks", type=int, default=40)
options = parser.parse_args()
torch.set_num_threads(1)
torch.manual_seed(0)

study = SyntheticStudy(PAPER_DESIGNS["spiral"])
problem, recipe = study.problem(GridPoint(1.5, 6, 7)), study.recipe
X, y = (torch.from_numpy(values).to(options.device) for values in (problem.X, problem.y))
rows, test = problem.pools[0, :512], problem.test


def stacked(count: int) -> list[float]:
    stack = train_stack(X, y, [rows] * count, range(count), 2, recipe)
    return accuracies(stack, X, y, np.tile(test, (count, 1))).tolist()


def plain_torch(fused: bool | None = None) -> list[float]:
    width = recipe.width
    network = nn.Sequential(
        nn.Linear(X.shape[1], width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, 2),
    ).to(X.device)
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=fused)
    batches = torch.from_numpy(rows)[torch.randint(len(rows), (recipe.steps, recipe.batch))]
    for step, batch in enumerate(batches.to(X.device)):
        optimiser.param_groups[0]["lr"] = recipe.rate_at(step)
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(X[batch]), y[batch]).backward()
        optimiser.step()
    return [(network(X[test]).argmax(1) == y[test]).float().mean().item()]


def timed(train: Callable[[], list[float]]) -> tuple[float, float]:
    """Milliseconds a network and mean accuracy, after one call to warm up."""
    train()
    start = time.perf_counter()
    scores = [score for _ in range(SINGLES) for score in train()]
    return 1000 * (time.perf_counter() - start) / len(scores), float(np.mean(scores))


results = {
    f"a stack of {options.networks}": timed(lambda: stacked(options.networks)),
    "one at a time, `nn.Sequential` and `optim.Adam`": timed(plain_torch),
    "one at a time, with `fused=True`": timed(lambda: plain_torch(fused=True)),
    "one at a time, as stacks of 1": timed(lambda: stacked(1)),
}
fastest = next(iter(results.values()))[0]
print("| trainer | ms a network | against the stack | test accuracy |\n|---|---|---|---|")
for name, (milliseconds, accuracy) in results.items():
    print(f"| {name} | {milliseconds:.3g} | {milliseconds / fastest:.1f}x | {accuracy:.3f} |")
