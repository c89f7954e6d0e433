"""One look at a data set, which ``audit`` reports and ``prune`` chooses by."""

from dataclasses import dataclass

import numpy as np

from entanglement.auditing import doubts, votes
from entanglement.common.errors import InputError
from entanglement.data import Dataset, components, duplicates

MAX_ROWS, MAX_VOTES = 1_000_000, 20_000_000

# Our choices. They are recorded with every result.
METHOD = {
    "components": components.COMPONENTS,
    "landmarks": votes.LANDMARKS,
    "doubtful_above": doubts.DOUBTFUL,
    "duplicate_within": duplicates.NEAR,
}


@dataclass(frozen=True)
class Inspection:
    """Each sample's principal components, the first row that it repeats, and its label's doubt."""

    points: np.ndarray
    groups: np.ndarray
    doubts: doubts.Doubts


def inspect(dataset: Dataset, seed: int, jobs: int) -> Inspection:
    points = components.principal_components(dataset, seed)
    groups = duplicates.duplicate_groups(dataset, seed=seed, points=points)
    judged = doubts.doubt_labels(dataset, points, groups, seed=seed, jobs=jobs)
    return Inspection(points, groups, judged)


def fits(dataset: Dataset) -> bool:
    return len(dataset.y) <= min(MAX_ROWS, MAX_VOTES / len(np.unique(dataset.y)))


def check_size(dataset: Dataset) -> None:
    if not fits(dataset):
        raise InputError(
            f"{dataset.name} has {len(dataset.y):,} samples of {len(np.unique(dataset.y)):,} "
            f"classes. The limits are {MAX_ROWS:,} samples, and {MAX_VOTES:,} for samples times "
            "classes. Check the label column, or pass a part of the data."
        )
