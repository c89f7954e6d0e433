"""The intrinsic dimension of a data set and of each of its classes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from entanglement.data import Dataset, distinct_rows, name_list
from entanglement.measures import class_samples, estimate_dimensions
from entanglement.measures.dimension import MAX_ROWS, MIN_ROWS
from entanglement.measures.sampling import copy_groups, first_of_group
from entanglement.measuring.plan import MAX_PAIR_VALUES
from entanglement.measuring.result import Detail

Estimates = dict[str, float | None]

ROWS_PER_CLASS = 500
MIND_CAP = 200  # scikit-dimension's ceiling of 10 is below that of most images
MAX_PER_FEATURE = 2  # noise takes a sound estimate a little past the number of features


@dataclass(frozen=True)
class Dimensions:
    whole: Estimates
    by_class: dict[str, Estimates]
    warnings: list[str]


def measure_dimensions(
    dataset: Dataset, codes: Sequence[int], estimators: Sequence[str], seed: int
) -> Dimensions:
    """The estimates for the classes ``codes`` together, and the first one for each."""
    if not estimators:
        return Dimensions({}, {}, [])
    limit = min(MAX_ROWS, max(MIN_ROWS, MAX_PAIR_VALUES // dataset.X[0].size))
    groups = copy_groups(dataset.X)

    is_named = np.isin(dataset.y, codes)
    distinct = np.flatnonzero(first_of_group(2 * groups + is_named))
    everything = distinct[class_samples(is_named[distinct], [True], limit, seed)[True]]
    whole, failures = _estimates(dataset.scaled(everything), estimators, seed)
    warnings = [
        f"No intrinsic dimension by {', '.join(names)}: {problem}."
        for problem, names in failures.items()
    ]

    # A row that two classes share counts in both.
    distinct = np.flatnonzero(first_of_group(groups * len(dataset.classes) + dataset.y))
    samples = class_samples(dataset.y[distinct], codes, min(limit, ROWS_PER_CLASS), seed)
    by_class, failed_classes = {}, defaultdict(list)
    for code, rows in samples.items():
        name = dataset.classes[code]
        by_class[name], failures = _estimates(dataset.scaled(distinct[rows]), estimators[:1], seed)
        for problem in failures:
            failed_classes[problem].append(name)
    for problem, names in failed_classes.items():
        warnings.append(Detail(f"No intrinsic dimension for {name_list(names)}: {problem}."))
    if rounded := len(distinct_rows(dataset.X)) - len(np.unique(groups)):
        warnings.append(
            f"{rounded:,} sample(s) are copies of others but for rounding. They count as repeats, "
            "which the intrinsic dimension leaves out."
        )
    return Dimensions(whole, by_class, warnings)


def _estimates(
    X: np.ndarray, estimators: Sequence[str], seed: int
) -> tuple[Estimates, dict[str, list[str]]]:
    """The estimates on distinct samples, and the estimators that gave none, by the reason."""
    estimates: Estimates = dict.fromkeys(estimators)
    if len(X) < MIN_ROWS:
        return estimates, {f"there are fewer than {MIN_ROWS} distinct samples": list(estimators)}
    failures = defaultdict(list)
    for name, value in estimate_dimensions(X, estimators, seed, mind_cap=MIND_CAP).items():
        if math.isnan(value):
            problem = "no finite value came out, as happens with few samples in many dimensions"
            failures[problem].append(name)
        elif value > MAX_PER_FEATURE * np.count_nonzero(np.ptp(X, axis=0)):
            problem = "the value was far above the number of features, as with whole numbers"
            failures[problem].append(name)
        else:
            estimates[name] = value
    return estimates, failures
