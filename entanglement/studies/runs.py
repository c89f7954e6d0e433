"""One run of a study: a point of the grid, its data, and the sample complexity found there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from entanglement.samples.curves import crossing
from entanglement.training.trainer import StackRecipe, accuracies, train_stack


class Run(NamedTuple):
    entanglement: float
    intrinsic: int
    extrinsic: int

    def seed(self, study_seed: int) -> tuple[int, ...]:
        """Depends on this run alone, so that it gives the same result in any grid or order."""
        return (study_seed, round(self.entanglement * 10**6), self.intrinsic, self.extrinsic)


@dataclass(frozen=True)
class Problem:
    """A run's two-class data. Every prefix of ``pools[repeat]`` is a training set."""

    X: np.ndarray
    y: np.ndarray
    pools: np.ndarray
    test: np.ndarray
    seed: tuple[int, ...]


def sample_complexities(
    problems: Sequence[Problem],
    sizes: Sequence[int],
    target: float,
    recipe: StackRecipe,
    device: torch.device,
    sizes_at_once: int,
) -> list[float]:
    """The size at which each problem, all of one shape, meets ``target``; ``inf`` if censored.

    Sizes are trained ``sizes_at_once`` to a stack, from the smallest up, until no larger one could
    change an answer.
    """
    X = torch.from_numpy(np.concatenate([problem.X for problem in problems])).to(device)
    y = torch.from_numpy(np.concatenate([problem.y for problem in problems])).to(device)
    repeats, stride = len(problems[0].pools), len(problems[0].y)
    curves = np.empty((len(problems), 0))
    for start in range(0, len(sizes), sizes_at_once):
        subsets, seeds, tests = [], [], []
        for index, problem in enumerate(problems):
            for size in sizes[start : start + sizes_at_once]:
                for repeat, pool in enumerate(problem.pools):
                    subsets.append(index * stride + pool[:size])
                    seeds.append((*problem.seed, repeat, size))
                    tests.append(index * stride + problem.test)
        stack = train_stack(X, y, subsets, seeds, 2, recipe)
        scores = accuracies(stack, X, y, np.stack(tests)).reshape(len(problems), -1, repeats)
        curves = np.hstack([curves, scores.mean(axis=2)])
        # A failure at the next size is the worst that could still happen.
        worst = [crossing(sizes[: len(curve) + 1], [*curve, 0.0], target) for curve in curves]
        if all(map(math.isfinite, worst)):
            return worst
    return [crossing(sizes, curve.tolist(), target) for curve in curves]
