"""The user's scikit-learn estimator and metric."""

import inspect
import pkgutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metaestimators import available_if

from entanglement.common.errors import InputError
from entanglement.data import Dataset
from entanglement.samples.learners import Scores, Splits

METRIC_HINT = "Try accuracy, balanced_accuracy, f1_macro or roc_auc_ovr; for numbers, r2."
METRIC_ERRORS = AttributeError, LookupError, TypeError, ValueError

Scorer = Callable[[Any, np.ndarray, np.ndarray], float]


class _Answered(ClassifierMixin, BaseEstimator):
    """Lets a scorer read predictions that are already made: its input is their probabilities."""

    def __init__(self, classes: int) -> None:
        self.classes, self.classes_ = classes, np.arange(classes)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X.argmax(axis=1)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X[:, 1] - X[:, 0] if self.classes == 2 else X


class Predicted(RegressorMixin, BaseEstimator):
    """The same for numbers: its input is the predictions."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


class _Relabelled(ClassifierMixin, BaseEstimator):
    """A model that was fitted to codes, as if it had been fitted to ``labels[codes]``."""

    def __init__(self, model: Any, labels: np.ndarray) -> None:
        self.model, self.labels = model, labels
        known = labels[getattr(model, "classes_", slice(None))]
        self.classes_, self._columns = np.unique(known, return_index=True)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.labels[np.asarray(self.model.predict(X), int).ravel()]

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(X)[:, self._columns]

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: np.ndarray) -> np.ndarray:
        margins = self.model.decision_function(X)
        if margins.ndim == 1:
            return -margins if self._columns[0] else margins
        return margins[:, self._columns]


@dataclass(frozen=True, eq=False)
class _OnLabels:
    """A scorer that is written for the user's labels, for a model that knows only their codes."""

    scorer: Scorer
    labels: np.ndarray

    def __call__(self, model: Any, X: np.ndarray, y: np.ndarray) -> float:
        return self.scorer(_Relabelled(model, self.labels), X, self.labels[y])

    def __repr__(self) -> str:
        return repr(self.scorer)


def _on_labels(scorer: Scorer, labels: np.ndarray) -> Scorer:
    """It keeps the codes if it can't take the labels, as ``f1_score`` can't take words."""
    codes = np.arange(len(labels))
    if np.array_equal(labels, codes):
        return scorer
    relabelled = _OnLabels(scorer, labels)
    try:
        with warnings.catch_warnings(action="ignore"):
            perfect = relabelled(_Answered(len(codes)), np.eye(len(codes)), codes)
    except METRIC_ERRORS:
        return scorer
    return relabelled if np.isfinite(perfect) else scorer


@dataclass(frozen=True)
class Metric:
    """A score that is 1 at best, so that what it falls short by can be carried on as an error."""

    name: str
    scorer: Scorer

    def __call__(self, model: Any, X: np.ndarray, y: np.ndarray) -> float:
        try:
            value = float(self.scorer(model, X, y))
        except METRIC_ERRORS as error:
            raise InputError(f"Can't score by {self.name}: {error} {METRIC_HINT}") from error
        if y.dtype.kind == "f" and value < -1:  # one wild fit would swamp the mean R²
            return -1.0
        if not -1 <= value <= 1 + 1e-9:
            raise InputError(
                f"{self.name} gave {value:g}, but a metric must be 1 at best. {METRIC_HINT}"
            )
        return value

    def of_answers(self, answers: np.ndarray, y: np.ndarray) -> float:
        """The score of predicted numbers, or of each class's probability."""
        model = Predicted() if answers.ndim == 1 else _Answered(answers.shape[1])
        with warnings.catch_warnings(action="ignore"):  # of classes that a tiny fit never names
            return self(model, answers, y)


def resolve_metric(metric: Any, labels: np.ndarray | None = None) -> Metric:
    """A metric that is 1 at best. ``labels`` holds the user's label for each code."""
    name, scorer = find_scorer(metric, is_binary=labels is not None and len(labels) == 2)
    is_negated = "greater_is_better=False" in name
    if is_negated or name.startswith("neg_") or name.endswith(("_loss", "_error")):
        raise InputError(f"{name} is a loss, but a metric must be 1 at best. {METRIC_HINT}")
    is_by_name = isinstance(metric, str) and ":" not in metric  # the second class is the positive
    return Metric(name, scorer if labels is None or is_by_name else _on_labels(scorer, labels))


def find_scorer(metric: Any, is_binary: bool) -> tuple[str, Scorer]:
    """With its name, from a scorer, its name, a metric function, or ``module:name`` of either."""
    named = getattr(metric, "func", metric)  # of a partial
    name = metric if isinstance(metric, str) else getattr(named, "__name__", repr(metric))
    if isinstance(metric, str) and ":" in metric:
        metric = _imported(metric)
    elif isinstance(metric, str) and metric.lower() in get_scorer_names():
        metric = get_scorer(name := metric.lower())
    if not callable(metric):
        raise InputError(f"Unknown metric {name!r}. {METRIC_HINT}")
    return name, _as_scorer(metric, is_binary)


def _as_scorer(metric: Callable, is_binary: bool) -> Scorer:
    """A function's second argument says what it takes, by scikit-learn's own naming."""
    parameters = inspect.signature(metric).parameters.values()
    positional = [each for each in parameters if each.kind < each.VAR_POSITIONAL]
    if len(positional) < 2 or sum(each.default is each.empty for each in positional) > 2:
        return metric
    taken = positional[1].name
    if "prob" in taken:
        return make_scorer(metric, response_method="predict_proba")
    if "score" in taken or "decision" in taken:
        methods = "decision_function", "predict_proba"
        return make_scorer(metric, response_method=methods if is_binary else methods[::-1])
    return make_scorer(metric)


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
    found = _imported(model) if isinstance(model, str) else model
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
            estimator.set_params(**{name: _on_labels(scorer, labels)})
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


def _imported(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"Can't import {name!r} ({error}). Write module:name, as in "
            "sklearn.ensemble:RandomForestClassifier."
        ) from error
