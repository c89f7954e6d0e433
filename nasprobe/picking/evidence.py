"""What is measured of the data, for choosing a model and for the page."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from entanglement import (
    Audit,
    InputError,
    LearningCurve,
    Measurement,
    Pair,
    audit,
    can_audit,
    learning_curve,
    measure,
)
from entanglement.common import Compute
from entanglement.data import Dataset, choose_rows, choose_split, load_dataset
from entanglement.measures import estimate_dimensions

MAX_SAMPLES, MAX_CLASSES, MAX_PIXELS = 20_000, 100, 32
MEASURED_SAMPLES, PER_CLASS = 5000, (50, 1000)
CURVE_REPEATS, CURVE_SAMPLES, CURVE_PIXELS = 2, 2000, 24
# Under a clock: what is measured at most, and what a core gets through in a second.
HURRIED_CLASSES, HURRIED_PER_CLASS = 12, 200
AUDITED_A_SECOND, CURVE_SAMPLES_A_SECOND, LEAST_CURVE_SECONDS = 2000, 100, 6
NOTABLE_GAIN, OVERLAPPING_ERROR = 0.015, 0.3
FITTED_SAMPLES, FOLDS, TREES, TREE_FEATURES = 1500, 3, 20, 32
CHANCE_R2, ENOUGH_R2, NOTABLE_R2 = 0.02, 0.98, 0.01


@dataclass(frozen=True)
class NumericFit:
    """How much of a numeric target ridge regression and a small forest explain, held out.

    Both are NaN for classes of which no pair could be measured.
    """

    n_samples: int
    n_features: int
    intrinsic_dimension: dict[str, float | None]
    linear_r2: float = math.nan
    nonlinear_r2: float = math.nan
    advice: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evidence:
    """``dataset`` is as it was measured: large images are shrunk, and a large set is sampled.

    ``linear_error`` goes from 0 to 0.5, which is chance.
    """

    dataset: Dataset
    hardness: Measurement | NumericFit
    linear_error: float = 0.5
    is_at_chance: bool = False
    is_linear: bool = False
    hardest_pair: Pair | None = None
    audit: Audit | None = None
    curve: LearningCurve | None = None
    warnings: tuple[str, ...] = ()

    @property
    def dimensions(self) -> dict[str, float | None]:
        return self.hardness.intrinsic_dimension

    @property
    def is_overlapping(self) -> bool:
        """Then a hard sample can't be told from a wrong label."""
        return bool(self.hardest_pair and self.hardest_pair.nonlinear_error > OVERLAPPING_ERROR)

    @property
    def curve_size(self) -> int:
        return self.curve.points[-1].size if self.curve else 0

    @property
    def gain_from_data(self) -> float:
        """What the last doubling of the curve gained on every split, if that is notable."""
        if not self.curve or len(self.curve.points) < 2 or self.is_at_chance:
            return 0
        if self.curve_size < len(self.dataset.y) / 2:  # it ends too early to tell
            return 0
        gains = np.diff([point.accuracies for point in self.curve.points[-2:]], axis=0)
        return float(gains.mean()) if gains.min() > 0 and gains.mean() > NOTABLE_GAIN else 0


def gather(
    data: Dataset, seconds_left: Callable[[], float], in_full: bool, compute: Compute
) -> Evidence:
    """Measure how hard it is. ``in_full`` adds the labels and the curve, as far as time allows."""
    seed, options = compute.seed, vars(compute)
    data = _shrunk(data.take(choose_rows(len(data.y), MAX_SAMPLES, seed)), MAX_PIXELS)
    # The held-out splits may have taken all but a few groups or moments.
    keys = (key for key in data.split_keys if len(set(key.values)) > FOLDS)
    data = replace(data, split_keys=tuple(keys))
    is_hurried = seconds_left() < math.inf
    evidence = (
        _of_numbers(data, seed) if data.has_numbers else _of_classes(data, is_hurried, options)
    )
    may_audit = in_full and not data.has_numbers and can_audit(data)
    if may_audit and len(data.y) < AUDITED_A_SECOND * seconds_left() * compute.jobs:
        evidence = replace(evidence, audit=audit(data, **options))
    if in_full and (work := seconds_left() * compute.jobs) > LEAST_CURVE_SECONDS:
        least = 0 if data.has_numbers else 4 * len(data.classes)
        size = int(max(min(CURVE_SAMPLES, CURVE_SAMPLES_A_SECOND * work), least))
        try:
            small = _shrunk(data, CURVE_PIXELS)
            curve = learning_curve(small, repeats=CURVE_REPEATS, max_size=size, **options)
        except InputError as error:
            return replace(evidence, warnings=(*evidence.warnings, f"No learning curve: {error}"))
        return replace(evidence, curve=curve)
    return evidence


def _of_classes(data: Dataset, is_hurried: bool, options: dict[str, Any]) -> Evidence:
    most = HURRIED_CLASSES if is_hurried else MAX_CLASSES
    largest = np.argsort(-np.bincount(data.y), kind="stable")[:most]
    sizes: dict[str, Any] = {"per_class": HURRIED_PER_CLASS, "estimators": "mle"}
    if not is_hurried:
        sizes = {"per_class": int(np.clip(MEASURED_SAMPLES // len(largest), *PER_CLASS))}
    kept = data.take(np.isin(data.y, largest))
    try:
        measured = measure(kept, measures=("lsvc", "dimension"), **sizes, **options)
    except InputError as error:  # a class may be too rare to measure, and still be worth a model
        unknown = NumericFit(len(data.y), data.X[0].size, {"mle": None})
        return Evidence(data, unknown, warnings=(str(error),))
    return Evidence(
        data,
        measured,
        linear_error=measured.pairs[0].entanglement,
        is_at_chance=measured.is_at_chance,
        is_linear=all(pair.reading == "separable" for pair in measured.pairs),
        hardest_pair=measured.pairs[0],
        warnings=measured.data_warnings,
    )


def _of_numbers(data: Dataset, seed: int) -> Evidence:
    rows = choose_rows(len(data.y), FITTED_SAMPLES, seed)
    some, splitter, _ = choose_split(data.take(rows), seed)
    X, y = some.scaled().reshape(len(some.y), -1).astype(float), some.values
    folds = splitter.folds(FOLDS, seed=seed)

    def held_out_r2(model: Any) -> float:
        predicted = [model.fit(X[train], y[train]).predict(X[test]) for train, test in folds]
        return r2_score(np.concatenate([y[test] for _, test in folds]), np.concatenate(predicted))

    forest = ExtraTreesRegressor(
        TREES, min_samples_leaf=3, max_features=min(X.shape[1], TREE_FEATURES), random_state=seed
    )
    linear, nonlinear = held_out_r2(RidgeCV(10.0 ** np.arange(-3, 6))), held_out_r2(forest)
    dimension = estimate_dimensions(X, ["mle"], seed)["mle"]
    return Evidence(
        data,
        NumericFit(*X.shape, {"mle": dimension if dimension > 0 else None}, linear, nonlinear),
        linear_error=float(1 - np.fmax(linear, 0)) / 2,
        is_at_chance=max(linear, nonlinear) < CHANCE_R2,
        is_linear=linear >= min(ENOUGH_R2, nonlinear - NOTABLE_R2),
    )


def _shrunk(data: Dataset, side: int) -> Dataset:
    is_large = data.is_images and min(data.X.shape[1:3]) > side
    return load_dataset(data, image_size=side) if is_large else data
