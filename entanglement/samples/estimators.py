"""The user's scikit-learn estimator."""

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import (
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from entanglement.common import InputError
from entanglement.data import Dataset
from entanglement.measures.metrics import Metric, import_named, on_labels, resolve_metric
from entanglement.samples.learners import Scores, Splits


@dataclass(frozen=True)
class EstimatorLearner:
    """Fits a fresh copy of ``estimator`` each time, on flat samples in the user's own units."""

    estimator: Any
    metric: Metric
    baseline: str | None = None
    trains_together: bool = False
    config: dict[str, Any] = field(default_factory=get_config)  # a fresh worker has its own

    def inputs(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return dataset.scaled(rows).reshape(len(rows), -1) if dataset.is_images else dataset.X[rows]

    def steps(self, size: int) -> None:
        return None

    def settings(self, largest: int) -> dict[str, Any]:
        if self.baseline:
            return {"model": None, "network": None, "baseline": self.baseline}
        return {"model": " ".join(repr(self.estimator).split()), "network": None}

    def score(self, splits: Splits, size: int, repeats: Sequence[int]) -> Scores:
        (repeat,) = repeats
        train, test = splits.pools[repeat, :size], splits.tests[repeat]
        seed = int(np.random.default_rng([splits.seed, repeat, size]).integers(2**31))
        model = clone(self.estimator)
        unseeded = [name for name, value in _parameters(model, "random_state") if value is None]
        model.set_params(**dict.fromkeys(unseeded, seed))

        def score(places: np.ndarray) -> float:
            return self.metric(model, splits.X[test[places]], splits.y[test[places]])

        recording = warnings.catch_warnings(record=True, action="always")
        with recording as caught, config_context(**self.config):
            try:
                model.fit(splits.X[train], splits.y[train])
                value = score(np.arange(len(test)))
            except (ValueError, TypeError, ArithmeticError, IndexError) as error:
                return Scores(failure=" ".join(str(error).split()))
            said = tuple(str(warning.message).split("\n")[0] for warning in caught)
            was_cut_short = any(issubclass(w.category, ConvergenceWarning) for w in caught)
            interval = splits.interval(score, size, self.metric.name)
        return Scores([value], None, said, interval, was_cut_short)


def resolve_estimator(model: Any, dataset: Dataset, codes: np.ndarray) -> Any:
    """A copy of an estimator, from itself, its class, a function, or ``module:name`` of any."""
    found = import_named(model) if isinstance(model, str) else model
    try:
        builds = isinstance(found, type) or inspect.isroutine(found)
        estimator = clone(found() if builds else found)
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


def regression_baselines(dataset: Dataset, metric: Any) -> dict[str, EstimatorLearner]:
    """The simple models beside which a regression's score is read, the mean first."""
    models = {
        "the mean": DummyRegressor(),
        "ridge regression": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 7))),
    }
    if not dataset.is_images:
        models["gradient boosting"] = HistGradientBoostingRegressor()
    scorer = resolve_metric(metric)
    return {name: EstimatorLearner(model, scorer, name) for name, model in models.items()}


def _parameters(estimator: Any, name: str) -> list[tuple[str, Any]]:
    """The parameters called ``name``, also in the steps of a pipeline."""
    return [item for item in estimator.get_params().items() if item[0].split("__")[-1] == name]
