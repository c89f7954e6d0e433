"""What a learning curve trains: a small network, or the user's scikit-learn estimator."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from entanglement.data import Dataset

if TYPE_CHECKING:  # a worker that fits an estimator is spared the import of torch
    import torch

    from entanglement.data import Units
    from entanglement.training.trainer import StackRecipe

EPOCHS = 8
MIN_STEPS = 300


@dataclass(frozen=True)
class Splits:
    """``tests[repeat]`` are test rows; every prefix of ``pools[repeat]`` is a training set.

    ``y`` holds class codes, or numbers as floats. A split in time has its test rows' ``periods``.
    """

    X: np.ndarray
    y: np.ndarray
    tests: Sequence[np.ndarray] | np.ndarray
    pools: np.ndarray
    seed: int
    periods: Units | None = None

    def interval(
        self, score: Callable[[np.ndarray], float], size: int, metric: str
    ) -> tuple[float, float] | None:
        """Repeats in time share their test rows, so only the periods show how those rows vary."""
        if self.periods is None or size < self.pools.shape[1]:
            return None
        from entanglement.data import score_interval

        return score_interval(score, self.periods, metric)


@dataclass(frozen=True)
class Scores:
    """A score for each repeat, or why there is none; and what the model warned of.

    ``was_cut_short`` says that the model stopped at its limit of iterations.
    """

    values: list[float] = field(default_factory=list)
    failure: str | None = None
    warnings: tuple[str, ...] = ()
    interval: tuple[float, float] | None = None
    was_cut_short: bool = False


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

    def recipe(self, size: int) -> StackRecipe:
        from entanglement.training.trainer import StackRecipe

        recipe = StackRecipe.for_samples(self.shape, MIN_STEPS)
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

        from entanglement.training.trainer import stack_outputs, train_stack

        has_numbers, subsets = splits.y.dtype.kind == "f", splits.pools[repeats, :size]
        centre, spread = splits.y.mean(), splits.y.std() or 1.0
        targets = ((splits.y - centre) / spread).astype(np.float32) if has_numbers else splits.y
        X, y = (torch.from_numpy(values).to(self.device) for values in (splits.X, targets))
        seeds = [(splits.seed, repeat, size) for repeat in repeats]
        outputs = 1 if has_numbers else splits.y.max() + 1
        stack = train_stack(X, y, list(subsets), seeds, outputs, self.recipe(size))
        tests = [splits.tests[repeat] for repeat in repeats]
        padded = np.array([np.resize(test, max(map(len, tests))) for test in tests])
        logits = stack_outputs(stack, X, padded).double().cpu()
        answers = (centre + spread * logits[:, 0] if has_numbers else logits.softmax(1).mT).numpy()

        def score(network: int, places: np.ndarray) -> float:
            answer, truth = answers[network][places], splits.y[tests[network][places]]
            if self.scorer is None:
                return float(np.mean(answer.argmax(axis=1) == truth))
            return self.scorer.of_answers(answer, truth)

        metric = "accuracy" if self.scorer is None else self.scorer.name
        values = [score(network, np.arange(len(test))) for network, test in enumerate(tests)]
        return Scores(values, interval=splits.interval(partial(score, 0), size, metric))
