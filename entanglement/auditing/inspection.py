"""One look at a data set, which ``audit`` reports and ``prune`` chooses by."""

from dataclasses import dataclass, replace

import numpy as np

from entanglement.auditing import doubts, votes
from entanglement.common import InputError
from entanglement.data import Dataset, SplitRecord, choose_split, duplicates

MAX_ROWS, MAX_VOTES = 1_000_000, 20_000_000

# Our choices. They are recorded with every result.
METHOD = {
    "components": duplicates.COMPONENTS,
    "landmarks": votes.LANDMARKS,
    "doubtful_above": doubts.DOUBTFUL,
    "duplicate_within": duplicates.NEAR,
}


@dataclass(frozen=True)
class Inspection:
    """Each sample's principal components, the first row that it repeats, and its label's doubt.

    ``dataset`` is as it was judged, without the column that the ``split`` goes by.
    """

    dataset: Dataset
    split: SplitRecord
    points: np.ndarray
    groups: np.ndarray
    doubts: doubts.Doubts


def inspect(dataset: Dataset, seed: int, jobs: int) -> Inspection:
    points = duplicates.principal_components(dataset, seed)
    groups = duplicates.duplicate_groups(dataset, seed=seed, points=points)
    # A date stays a feature unless it is asked for: without it, an old rule looks like a mistake.
    keys = tuple(k for k in dataset.split_keys if k.role == "group" or k.standing == "asked")
    judged, splitter, split = choose_split(replace(dataset, split_keys=keys), seed, groups)
    if judged.X.shape != dataset.X.shape:
        points = duplicates.principal_components(judged, seed)
    if split.time:
        split = replace(split, reason=f"Each label is judged by other periods of {split.time!r}.")
    verdicts = doubts.doubt_labels(judged, points, splitter, seed=seed, jobs=jobs)
    return Inspection(judged, split, points, groups, verdicts)


def can_audit(dataset: Dataset) -> bool:
    return len(dataset.y) <= min(MAX_ROWS, MAX_VOTES / len(np.unique(dataset.y)))


def check_size(dataset: Dataset) -> None:
    if not can_audit(dataset):
        raise InputError(
            f"{dataset.name} has {len(dataset.y):,} samples of {len(np.unique(dataset.y)):,} "
            f"classes. The limits are {MAX_ROWS:,} samples, and {MAX_VOTES:,} for samples times "
            "classes. Check the label column, or pass a part of the data."
        )
