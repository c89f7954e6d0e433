"""The intrinsic dimension of a data set and of each of its classes."""

import math
from collections.abc import Sequence

import numpy as np

from entanglement.common.console import progress
from entanglement.data import Dataset
from entanglement.data.splits import distinct_rows
from entanglement.dimension import MAX_ROWS, MIN_ROWS, estimate_dimensions
from entanglement.measuring.plan import MAX_PAIR_VALUES, name_list
from entanglement.separation.sampling import class_samples

Estimates = dict[str, float | None]

ROWS_PER_CLASS = 500
MIND_CAP = 200  # scikit-dimension's ceiling of 10 is below that of most images


def measure_dimensions(
    dataset: Dataset, codes: Sequence[int], estimators: Sequence[str], seed: int
) -> tuple[Estimates, dict[str, Estimates], list[str]]:
    """The estimates for the classes ``codes`` together, the first one for each, and warnings."""
    features = dataset.X[0].size
    limit = min(MAX_ROWS, max(MIN_ROWS, MAX_PAIR_VALUES // features))

    def estimate(rows: np.ndarray, names: Sequence[str]) -> Estimates:
        values = estimate_dimensions(dataset.scaled(rows), names, seed, mind_cap=MIND_CAP)
        return {name: None if math.isnan(value) else value for name, value in values.items()}

    distinct = distinct_rows(dataset.X)
    y = dataset.y[distinct]
    everything = distinct[class_samples(np.isin(y, codes), [True], limit, seed)[True]]
    whole: Estimates = {}
    for name in progress(estimators, "Dimension", len(estimators)):
        whole |= estimate(everything, [name])
    samples = class_samples(y, codes, min(limit, ROWS_PER_CLASS), seed)
    by_class = {
        dataset.classes[code]: estimate(distinct[samples[code]], estimators[:1])
        for code in progress(codes, "Dimension of each class", len(codes))
    }

    def why(rows: int) -> str:
        if rows < MIN_ROWS:
            return f"there are fewer than {MIN_ROWS} distinct samples"
        return "no finite value came out, as happens with few samples in many dimensions"

    warnings = []
    if failed := [name for name, value in whole.items() if value is None]:
        warnings.append(f"No intrinsic dimension by {', '.join(failed)}: {why(len(everything))}.")
    failures: dict[str, list[str]] = {}
    for code, (name, values) in zip(codes, by_class.items(), strict=True):
        if None in values.values():
            failures.setdefault(why(len(samples[code])), []).append(name)
    for reason, names in failures.items():
        warnings.append(f"No intrinsic dimension for {name_list(names)}: {reason}.")
    return whole, by_class, warnings
