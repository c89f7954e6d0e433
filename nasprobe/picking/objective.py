"""The metric of a run, the training that follows from it, and a model's marks under it."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import precision_recall_fscore_support
from torch import Tensor, nn
from torch.nn import functional

from entanglement.common import InputError
from entanglement.data import Dataset, Units, score_interval, wilson_interval
from entanglement.measures import METRIC_ERRORS, Predicted, find_scorer
from nasprobe.picking.models import Labelled, outputs_of

SMOOTHING = 0.05
# A class dominates with this share of the samples, or with this many times the rarest's.
DOMINANT_SHARE, DOMINANT_RATIO = 0.8, 10
FEWEST_LEARNT = 3  # a class of fewer training samples is more likely a slip
# A class's weight is its share to one of these powers, negated.
BALANCES = 0, 0.5, 1
SIMULATED, SIMULATED_GAP = 200_000, 1.5
COMPARED_BLOCKS = 20
BEYOND_CHANCE = 2  # standard errors
UNDEFINED = -1e300  # ranks below any score
ROUNDING = 1e-4  # of the variance, which a perfect regression may leave


class _Classes(ClassifierMixin, BaseEstimator):
    """Its input is the probabilities. Scorers want a column for each class that is ``present``."""

    def __init__(self, labels: np.ndarray, present: np.ndarray) -> None:
        self.labels, self.present = labels, present[np.argsort(labels[present])]
        self.classes_ = labels[self.present]

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.labels[X.argmax(1)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        shares = X[:, self.present] + 1e-300
        return shares / shares.sum(1, keepdims=True)

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        logits = np.log(self.predict_proba(X))
        return logits[:, 1] - logits[:, 0] if len(self.present) == 2 else logits


@dataclass(frozen=True, eq=False)
class Objective:
    """A scikit-learn scorer, with what it needs of the training data.

    Attributes:
        labels: What the scorer knows each class by, and then a class that training lacks.
        usual: Each class's share of the training data, or the target's mean.
        spread: The target's standard deviation, if it is numbers.
        balance: How far training evens out the classes, from 0 to 1.
        positive: The class that a metric such as ``f1`` is of, where the user has not said.
    """

    name: str
    scorer: Any
    labels: np.ndarray
    usual: np.ndarray
    spread: float | None = None
    balance: float = 0
    positive: str | None = None

    @property
    def has_numbers(self) -> bool:
        return self.spread is not None

    @property
    def outputs(self) -> int:
        return len(self.usual)

    @property
    def weights(self) -> np.ndarray | None:
        """Of each class in training. They average 1 over the samples."""
        weights = self.usual**-self.balance
        return weights / (weights @ self.usual) if self.balance else None

    @property
    def output_units(self) -> tuple[Tensor, ...]:
        """The scale and the shift from a network's own outputs to the target's units."""
        if self.spread is None:
            return ()
        return torch.tensor([self.spread]).float(), torch.tensor(self.usual).float()

    def training_loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        if self.spread is not None:
            return ((outputs[:, 0] - y) / self.spread).square().mean()
        if (weights := self.weights) is None:
            return functional.cross_entropy(outputs, y, label_smoothing=SMOOTHING)
        # torch's own weights would also weight the smoothing, towards the rare classes.
        losses = functional.cross_entropy(outputs, y, label_smoothing=SMOOTHING, reduction="none")
        return (losses * outputs.new_tensor(weights)[y]).mean()

    def score(self, answers: np.ndarray, y: np.ndarray) -> float:
        """Of probabilities or numbers. It is NaN where the metric is undefined on these samples."""
        try:
            return self.checked_score(answers, y)
        except METRIC_ERRORS:
            return math.nan

    def checked_score(self, answers: np.ndarray, y: np.ndarray) -> float:
        with warnings.catch_warnings(action="ignore"):  # such as of a class that is never named
            if self.has_numbers:
                return float(self.scorer(Predicted(), answers, y))
            labels = self.labels if y.min() < 0 else self.labels[:-1]
            model = _Classes(labels, np.unique(y if self.outputs > 2 else [0, 1, y.min()]))
            padded = np.pad(answers, [(0, 0), (0, len(labels) - self.outputs)])
            return float(self.scorer(model, padded, labels[y]))

    def marks(self, model: nn.Module, data: Labelled) -> "Marks":
        outputs = outputs_of(model, data.X).double()
        answers = outputs[:, 0] if self.has_numbers else outputs.softmax(1).nan_to_num(0)
        return Marks(self, answers.numpy(), data.y.cpu().numpy())

    def constant_marks(self, data: Labelled) -> "Marks":
        """Those of always giving the mean, or the largest class."""
        answers = np.tile(self.usual, (len(data.y), 1))
        return Marks(self, answers[:, 0] if self.has_numbers else answers, data.y.numpy())


@dataclass(frozen=True, eq=False)
class Marks:
    """A model's ``answers`` on some samples, which are probabilities or numbers."""

    objective: Objective
    answers: np.ndarray
    y: np.ndarray

    @cached_property
    def score(self) -> float:
        return self.score_on(slice(None))

    @cached_property
    def losses(self) -> np.ndarray:
        """Each sample's squared error: steadier than a metric of decisions, on a small split."""
        objective, y = self.objective, self.y
        if objective.spread is not None:
            return np.square((self.answers - y) / objective.spread)
        brier = np.square(self.answers - (y[:, None] == np.arange(objective.outputs))).sum(1)
        return brier if (weights := objective.weights) is None else brier * weights[y]

    @property
    def accuracy(self) -> float | None:
        is_right = None if self.objective.has_numbers else self.answers.argmax(1) == self.y
        return None if is_right is None else float(is_right.mean())

    @property
    def is_perfect(self) -> bool:
        return self.losses.mean() < ROUNDING if self.objective.has_numbers else self.accuracy == 1

    @property
    def merit(self) -> tuple[float, float]:
        """Higher is better. On a small split, equal scores are common."""
        score, loss = np.fmax([self.score, -self.losses.mean()], UNDEFINED).tolist()
        return score, loss

    def score_on(self, rows: Any) -> float:
        return self.objective.score(self.answers[rows], self.y[rows])

    def interval(self, units: Units) -> tuple[float, float]:
        is_binary = self.objective.outputs == 2 and not self.objective.name.endswith("accuracy")
        if is_binary and min(np.sum(self.y == 0), np.sum(self.y == 1)) == 1:
            units = Units(np.zeros_like(self.y))  # one sample shows nothing of its class's spread
        low, high = score_interval(self.score_on, units, self.objective.name)
        if self.objective.name in ("balanced_accuracy", "recall_macro"):
            # A rare class that is always or never found shows no spread. Wilson's interval has it.
            is_right, classes = self.answers.argmax(1) == self.y, np.unique(self.y)
            hits = [is_right[self.y == code] for code in classes]
            gaps = [np.subtract(wilson_interval(h.mean(), len(h)), h.mean()) for h in hits]
            below, above = np.linalg.norm(gaps, axis=0) / len(classes)
            low, high = min(low, self.score - below), max(high, self.score + above)
        return float(low), float(high)

    def per_class(self, classes: tuple[str, ...]) -> dict[str, dict[str, Any]]:
        """NaN where the samples lack a class, or the model never names it."""
        if not classes:
            return {}
        precisions, recalls, _, counts = precision_recall_fscore_support(
            self.y, self.answers.argmax(1), labels=range(len(classes)), zero_division=np.nan
        )
        return {
            name: {"recall": float(recall), "precision": float(precision), "samples": int(count)}
            for name, recall, precision, count in zip(
                classes, recalls, precisions, counts, strict=True
            )
        }

    def score_lead(self, other: "Marks") -> float:
        """Over another model on the same samples, in standard errors."""

        def gap(rows: Any) -> float:
            return self.score_on(rows) - other.score_on(rows)

        if not (whole := self.merit[0] - other.merit[0]):
            return 0
        if math.isnan(self.score - other.score):
            return math.copysign(math.inf, whole)
        blocks = Units(np.arange(len(self.y)) % COMPARED_BLOCKS)
        low, high = score_interval(gap, blocks, confidence=0.68)
        return float(whole / ((high - low) / 2 + 1e-12))

    def lead(self, other: "Marks") -> float:
        """The same, but where the metric can't tell the two apart, the loss has half the say."""
        by_score, gains = self.score_lead(other), other.losses - self.losses
        # A gain that is steady, but comes to less than half a mistake in all, counts for little.
        error = np.hypot(gains.std() / len(gains) ** 0.5, 0.5 / len(gains))
        by_loss = np.nan_to_num(gains.mean() / error)
        return by_score if abs(by_score) > BEYOND_CHANCE else float(by_score + by_loss) / 2

    def shifted(self, shift: np.ndarray) -> "Marks":
        return replace(self, answers=softmax(np.log(self.answers + 1e-300) + shift, axis=1))

    @property
    def judges_decisions(self) -> bool:
        """Whether the metric sees only the likeliest class, and not the probabilities."""
        decisions = np.eye(self.objective.outputs)[self.answers.argmax(1)]
        return self.objective.score(decisions, self.y) == self.score

    def best_shift(self) -> np.ndarray | None:
        """What to add to the logits, if the metric clearly wants another decision rule."""
        if self.objective.has_numbers or self.objective.name == "accuracy":
            return None
        rarity = -np.log(self.objective.usual / self.objective.usual.max())
        shifts = [step * rarity for step in (0.25, -0.25, 0.5, -0.5, 0.75, -0.75, 1, -1)]
        marks = list(map(self.shifted, shifts))
        best = max(range(len(shifts)), key=lambda place: marks[place].merit[0])
        return shifts[best] if marks[best].score_lead(self) > 1 else None


def objective_for(metric: Any, data: Dataset) -> Objective:
    """``metric`` is a scorer, its name, a metric function, ``module:name`` of either, or None."""
    if data.has_numbers:
        values = data.values
        name, scorer = find_scorer("r2" if metric is None else metric, is_binary=False)
        mean, spread = np.array([values.mean()]), float(values.std()) or 1.0
        objective = Objective(name, scorer, np.empty(0), mean, spread)
        hint = "r2 or neg_mean_absolute_error, or give --target-kind classes"
        _check(objective, (values + mean) / 2, values, "numbers", hint)
        return objective

    counts = np.bincount(data.y, minlength=len(data.classes))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"The split leaves only one class of {data.name} to train on. Add samples, or choose "
            "another --group or --time."
        )
    rarest = counts[counts >= FEWEST_LEARNT].min(initial=counts.max())
    dominates = rarest < counts.max() >= min(DOMINANT_SHARE * len(data.y), DOMINANT_RATIO * rarest)
    default = "balanced_accuracy" if dominates else "accuracy"
    name, scorer = find_scorer(default if metric is None else metric, is_binary=len(counts) == 2)
    shares = (learnt := counts.clip(FEWEST_LEARNT)) / learnt.sum()
    objective = Objective(name, scorer, _with_unknown(data.labels), shares)
    answers, y = _simulated(shares)
    if len(counts) == 2 and math.isnan(objective.score(answers, y)):
        # It looks for the label 1, as f1 does. That is the second class, or else the rare one.
        positive = int(counts.argmin()) if dominates else 1
        labels = np.array([1 - positive, positive, -1])
        objective = replace(objective, labels=labels, positive=data.classes[positive])
    _check(objective, answers, y, f"{len(counts)} classes", "balanced_accuracy or f1_macro")
    if name == "accuracy" or counts.max() == counts.min():
        return objective

    # The scorer itself tells what it rewards: it marks a calibrated model under each balance.
    rules = (answers / shares**balance for balance in BALANCES)
    scores = [objective.score(rule / rule.sum(1, keepdims=True), y) for rule in rules]
    scores = np.nan_to_num(scores, nan=-np.inf).round(4).tolist()
    return replace(objective, balance=BALANCES[np.argmax(scores)])


def _with_unknown(labels: np.ndarray) -> np.ndarray:
    """Scorers take fractions for measurements, so those and other odd labels go by their codes."""
    if labels.dtype.kind == "U":
        return np.append(labels, max(labels.tolist()) + "?")
    are_whole = labels.dtype.kind in "biuf" and not (labels % 1).any()
    known = labels.astype(np.int64) if are_whole else np.arange(len(labels))
    return np.append(known, known.max() + 1)


def _simulated(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true probabilities of overlapping classes with these shares, and each sample's class."""
    codes, count = np.arange(len(shares)), SIMULATED // max(len(shares), 10)
    y = codes.repeat(np.ceil(count * shares).astype(int))
    noise = np.random.default_rng(0).normal(size=(len(y), len(shares)))
    logits = SIMULATED_GAP * (noise + SIMULATED_GAP * (y[:, None] == codes)) + np.log(shares)
    return softmax(logits, axis=1), y


def _check(objective: Objective, answers: np.ndarray, y: np.ndarray, what: str, hint: str) -> None:
    """Refuse, before any training, a metric that can't take this target or that is a loss."""
    shuffled = np.random.default_rng(0).permutation(answers)
    try:
        good, bad = (objective.checked_score(part, y) for part in (answers, shuffled))
    except METRIC_ERRORS as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Can't score {what} by {objective.name}: {cause}. Try {hint}.") from error
    if good < bad:
        raise InputError(
            f"{objective.name} is lower for a better model, and a metric must be higher. Give a "
            "scorer such as neg_log_loss, or make_scorer(..., greater_is_better=False)."
        )
