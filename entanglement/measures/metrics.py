"""The metric that a user names: a scikit-learn scorer, or a function of their own."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer
from sklearn.utils.metaestimators import available_if

from entanglement.common import InputError, import_object

METRIC_HINT = "Try accuracy, balanced_accuracy, f1_macro or roc_auc_ovr; for numbers, r2."
METRIC_ERRORS = AttributeError, LookupError, TypeError, ValueError

ScoreFunction = Callable[[Any, np.ndarray, np.ndarray], float]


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

    scorer: ScoreFunction
    labels: np.ndarray

    def __call__(self, model: Any, X: np.ndarray, y: np.ndarray) -> float:
        return self.scorer(_Relabelled(model, self.labels), X, self.labels[y])

    def __repr__(self) -> str:
        return repr(self.scorer)


def on_labels(scorer: ScoreFunction, labels: np.ndarray) -> ScoreFunction:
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
    scorer: ScoreFunction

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
    return Metric(name, scorer if labels is None or is_by_name else on_labels(scorer, labels))


def find_scorer(metric: Any, is_binary: bool) -> tuple[str, ScoreFunction]:
    """With its name, from a scorer, its name, a metric function, or ``module:name`` of either."""
    named = getattr(metric, "func", metric)  # of a partial
    name = metric if isinstance(metric, str) else getattr(named, "__name__", repr(metric))
    if isinstance(metric, str) and ":" in metric:
        metric = import_object(metric)
    elif isinstance(metric, str) and metric.lower() in get_scorer_names():
        metric = get_scorer(name := metric.lower())
    if not callable(metric):
        raise InputError(f"Unknown metric {name!r}. {METRIC_HINT}")
    return name, _as_scorer(metric, is_binary)


def _as_scorer(metric: Callable, is_binary: bool) -> ScoreFunction:
    """A function's second argument says what it takes, by scikit-learn's own naming."""
    parameters = inspect.signature(metric).parameters.values()
    positional = [arg for arg in parameters if arg.kind < arg.VAR_POSITIONAL]
    if len(positional) < 2 or sum(arg.default is arg.empty for arg in positional) > 2:
        return metric
    taken = positional[1].name
    if "prob" in taken:
        return make_scorer(metric, response_method="predict_proba")
    if "score" in taken or "decision" in taken:
        methods = "decision_function", "predict_proba"
        return make_scorer(metric, response_method=methods if is_binary else methods[::-1])
    return make_scorer(metric)
