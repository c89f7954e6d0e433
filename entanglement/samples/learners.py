"""What a learning curve trains: a small network, or the user's scikit-learn estimator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from entanglement.data import Dataset

if TYPE_CHECKING:  # a worker that fits an estimator is spared the import of torch
    import torch

    from entanglement.training import Recipe

EPOCHS = 8
MIN_STEPS = 300


@dataclass(frozen=True)
class Splits:
    """``tests[repeat]`` are test rows; every prefix of ``pools[repeat]`` is a training set."""

    X: np.ndarray
    y: np.ndarray
    tests: np.ndarray
    pools: np.ndarray
    seed: int


@dataclass(frozen=True)
class Scores:
    """A score for each repeat, or why there is none; and what the model warned of."""

    values: list[float] = field(default_factory=list)
    failure: str | None = None
    warnings: tuple[str, ...] = ()


class Learner(Protocol):
    @property
    def trains_together(self) -> bool:
        """Whether the repeats of one size are best trained in one call."""

    def inputs(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray: ...

    def steps(self, size: int) -> int | None: ...

    def settings(self, largest: int) -> dict[str, Any]: ...

    def score(self, splits: Splits, size: int, repeats: Sequence[int]) -> Scores: ...


def score_fit(shared: tuple[Learner, Splits], fit: tuple[int, tuple[int, ...]]) -> Scores:
    learner, splits = shared
    return learner.score(splits, *fit)


@dataclass(frozen=True)
class NetworkLearner:
    """An MLP for vectors, or a CNN for images. With no ``scorer`` it is scored by accuracy."""

    shape: tuple[int, ...]
    device: torch.device
    scorer: Any = None

    @property
    def trains_together(self) -> bool:
        # A CPU gains nothing from stacking convolutions, and single ones share out better.
        return len(self.shape) == 1 or self.device.type != "cpu"

    def inputs(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return dataset.scaled(rows)

    def recipe(self, size: int) -> Recipe:
        from entanglement.training import Recipe

        recipe = Recipe.for_samples(self.shape, MIN_STEPS)
        steps = max(MIN_STEPS, math.ceil(EPOCHS * size / recipe.batch))
        return replace(recipe, steps=steps, batch=min(recipe.batch, size))

    def steps(self, size: int) -> int:
        return self.recipe(size).steps

    def settings(self, largest: int) -> dict[str, Any]:
        recipe = self.recipe(largest)
        return {
            "model": None,
            "network": "mlp" if len(self.shape) == 1 else "cnn",
            "width": recipe.width,
            "batch": recipe.batch,
            "learning_rate": recipe.learning_rate,
            "epochs": EPOCHS,
            "min_steps": MIN_STEPS,
        }

    def score(self, splits: Splits, size: int, repeats: Sequence[int]) -> Scores:
        import torch

        from entanglement.training import accuracies, probabilities, train_stack

        X, y = (torch.from_numpy(values).to(self.device) for values in (splits.X, splits.y))
        subsets, tests = splits.pools[repeats, :size], splits.tests[list(repeats)]
        seeds = [(splits.seed, repeat, size) for repeat in repeats]
        stack = train_stack(X, y, list(subsets), seeds, splits.y.max() + 1, self.recipe(size))
        if self.scorer is None:
            return Scores(accuracies(stack, X, y, tests).tolist())
        answers = zip(probabilities(stack, X, tests), splits.y[tests], strict=True)
        return Scores([self.scorer.of_probabilities(*answer) for answer in answers])
