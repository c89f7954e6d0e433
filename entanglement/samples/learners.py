"""What a learning curve trains: a small network, or the user's scikit-learn estimator.

Torch is imported late, since a fresh worker that fits an estimator has no need of it.
"""

import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from entanglement.common import InputError, import_object
from entanglement.data import Dataset, Units, score_interval
from entanglement.measures.metrics import Metric, on_labels

EPOCHS = 8
MIN_STEPS = 300


@dataclass(frozen=True)
class CurveData:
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
        self, score: Callable[[np.ndarray], float], size: int, repeat: int, metric: str
    ) -> tuple[float, float] | None:
        """Repeats in time share their test rows, so only the periods show how those rows vary.

        It is needed once, at the largest size.
        """
        is_needed = repeat == 0 and size == self.pools.shape[1]
        return score_interval(score, self.periods, metric) if self.periods and is_needed else None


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

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @staticmethod
    def joined(parts: list["Scores"]) -> "Scores":
        """Of repeats that were fitted apart. The first speaks for the rest of the fields."""
        return replace(
            parts[0],
            values=[value for part in parts for value in part.values],
            failure=next((part.failure for part in parts if part.failure), None),
            warnings=tuple(text for part in parts for text in part.warnings),
        )


@dataclass(frozen=True)
class NetworkLearner:
    """An MLP for vectors, or a CNN for images."""

    shape: tuple[int, ...]
    device: str
    metric: Metric

    @property
    def trains_together(self) -> bool:
        """A CPU gains nothing from stacking convolutions, and single ones share out better."""
        return len(self.shape) == 1 or self.device != "cpu"

    def inputs(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return dataset.scaled(rows)

    def recipe(self, size: int) -> Any:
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

    def score(self, data: CurveData, size: int, repeats: Sequence[int]) -> Scores:
        import torch

        from entanglement.training.trainer import stack_outputs, train_stack

        has_numbers, subsets = data.y.dtype.kind == "f", data.pools[repeats, :size]
        centre, spread = float(data.y.mean()), float(data.y.std()) or 1.0
        targets = ((data.y - centre) / spread).astype(np.float32) if has_numbers else data.y
        X, y = (torch.from_numpy(values).to(self.device) for values in (data.X, targets))
        seeds = [(data.seed, repeat, size) for repeat in repeats]
        classes = 1 if has_numbers else data.y.max() + 1
        stack = train_stack(X, y, list(subsets), seeds, classes, self.recipe(size))
        tests = [data.tests[repeat] for repeat in repeats]
        padded = np.array([np.resize(test, max(map(len, tests))) for test in tests])
        outputs = stack_outputs(stack, X, padded).double()
        answers = centre + spread * outputs[:, 0] if has_numbers else outputs.softmax(1).mT
        by_network = answers.cpu().numpy()

        def score(network: int, places: np.ndarray) -> float:
            truth = data.y[tests[network][places]]
            return self.metric.of_answers(by_network[network][places], truth)

        values = [score(network, np.arange(len(test))) for network, test in enumerate(tests)]
        interval = data.interval(partial(score, 0), size, repeats[0], self.metric.name)
        return Scores(values, interval=interval)


@dataclass(frozen=True)
class EstimatorLearner:
    """Fits a fresh copy of ``estimator`` each time, on flat samples in the user's own units."""

    estimator: Any
    metric: Metric
    baseline: str | None = None
    config: dict[str, Any] = field(default_factory=get_config)  # a fresh worker has its own
    trains_together = False

    def inputs(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return dataset.scaled(rows).reshape(len(rows), -1) if dataset.is_images else dataset.X[rows]

    def steps(self, size: int) -> None:
        return None

    def settings(self, largest: int) -> dict[str, Any]:
        if self.baseline:
            return {"model": None, "network": None, "baseline": self.baseline}
        return {"model": " ".join(repr(self.estimator).split()), "network": None}

    def score(self, data: CurveData, size: int, repeats: Sequence[int]) -> Scores:
        (repeat,) = repeats
        train, test = data.pools[repeat, :size], data.tests[repeat]
        seed = int(np.random.default_rng([data.seed, repeat, size]).integers(2**31))
        model = clone(self.estimator)
        unseeded = [name for name, value in _parameters(model, "random_state") if value is None]
        model.set_params(**dict.fromkeys(unseeded, seed))

        def score(places: np.ndarray) -> float:
            return self.metric(model, data.X[test[places]], data.y[test[places]])

        recording = warnings.catch_warnings(record=True, action="always")
        with recording as caught, config_context(**self.config):
            try:
                model.fit(data.X[train], data.y[train])
                value = score(np.arange(len(test)))
            except (ValueError, TypeError, ArithmeticError, IndexError) as error:
                return Scores(failure=" ".join(str(error).split()))
            said = tuple(str(warning.message).split("\n")[0] for warning in caught)
            was_cut_short = any(issubclass(w.category, ConvergenceWarning) for w in caught)
            interval = data.interval(score, size, repeat, self.metric.name)
        return Scores([value], None, said, interval, was_cut_short)


Learner = NetworkLearner | EstimatorLearner


def score_fit(shared: tuple[Learner, CurveData], fit: tuple[int, tuple[int, ...]]) -> Scores:
    learner, data = shared
    return learner.score(data, *fit)


def resolve_estimator(model: Any, dataset: Dataset, codes: np.ndarray) -> Any:
    """A copy of an estimator, from itself, its class, a function, or ``module:name`` of any."""
    maker = import_object(model) if isinstance(model, str) else model
    try:
        builds = isinstance(maker, type) or inspect.isroutine(maker)
        estimator = clone(maker() if builds else maker)
    except TypeError as error:
        raise InputError(
            f"Can't make a scikit-learn estimator of {model!r:.80}: {error} Give an estimator, "
            "its class, or a function of no arguments that returns one."
        ) from error
    is_other = is_classifier(estimator) if dataset.has_numbers else is_regressor(estimator)
    if is_other or not hasattr(estimator, "predict"):
        kind, other = ("regressor", "classes") if dataset.has_numbers else ("classifier", "numbers")
        raise InputError(
            f"{type(estimator).__name__} is no {kind}. Give one that is, or --target-kind {other}."
        )
    if dataset.has_numbers:
        return estimator
    # The estimator sees the classes as 0, 1, ..., so settings that name a label have to follow.
    places = {code: place for place, code in enumerate(codes.tolist())}
    for name, weights in _parameters(estimator, "class_weight"):
        if isinstance(weights, dict):
            by_code = {dataset.class_index(label): weight for label, weight in weights.items()}
            estimator.set_params(**{name: {places[c]: by_code.get(c, 1) for c in places}})
    labels = dataset.labels[codes]
    for name, label in _parameters(estimator, "pos_label") + _parameters(estimator, "constant"):
        if np.isscalar(label) and label in labels.tolist():
            estimator.set_params(**{name: labels.tolist().index(label)})
    for name, scorer in _parameters(estimator, "scoring"):
        if callable(scorer):
            estimator.set_params(**{name: on_labels(scorer, labels)})
    return estimator


def regression_baselines(dataset: Dataset, metric: Metric) -> dict[str, Learner]:
    """The simple models beside which a regression's score is read, the mean first."""
    models = {
        "the mean": DummyRegressor(),
        "ridge regression": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 7))),
    }
    if not dataset.is_images:
        models["gradient boosting"] = HistGradientBoostingRegressor()
    return {name: EstimatorLearner(model, metric, name) for name, model in models.items()}


def _parameters(estimator: Any, name: str) -> list[tuple[str, Any]]:
    """The parameters called ``name``, also in the steps of a pipeline."""
    return [item for item in estimator.get_params().items() if item[0].split("__")[-1] == name]
