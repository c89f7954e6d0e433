"""One look at a data set, which ``audit`` reports and ``prune`` chooses by."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from entanglement.auditing.noise import Beliefs, Shortlist, true_classes
from entanglement.auditing.votes import (
    LANDMARKS,
    Folds,
    LeaveOneOutRidge,
    as_logits,
    forest_votes,
    kernel_features,
    linear_features,
)
from entanglement.common import Compute, InputError, progress_bar
from entanglement.data import Dataset, SplitRecord, choose_split, name_list
from entanglement.data.duplicates import (
    COMPONENTS,
    LEADING,
    NEAR,
    duplicate_groups,
    principal_components,
)
from entanglement.data.splitter import Splitter

MAX_ROWS, MAX_VOTES = 1_000_000, 20_000_000
DOUBTFUL = 0.5
MANY_DOUBTFUL = 0.15
SMALLEST_CLASS = 5
KERNEL_PENALTY, LINEAR_PENALTY = 1.0, 2.0
FOREST_COLUMNS = 200
# More copies than this are a common kind of sample, and each of them counts.
ACCIDENTAL_COPIES = 4
# In nats. With less, the samples say nothing of their labels.
LEAST_EVIDENCE = 5.0
FOLDS = 5
# Where classes overlap by a Gini impurity g, right labels pass for wrong at a rate of up to about
# this times g squared. A picture or a text holds all that its labeller saw; a table may not.
MIMICRY, TABLE_MIMICRY = 0.55, 1.15
# A class is said to overlap too much if wrong labels would have to be this common to be flagged.
BLIND_RATE = 0.05

# Our choices. They are recorded with every result.
METHOD = {
    "components": COMPONENTS,
    "landmarks": LANDMARKS,
    "doubtful_above": DOUBTFUL,
    "duplicate_within": NEAR,
}


@dataclass(frozen=True)
class Inspection:
    """What is known of each sample.

    Attributes:
        dataset: As it was judged, without the column that the ``split`` goes by.
        points: The samples' principal components.
        groups: The first row that each repeats.
        doubt, rival: The probability that its label is wrong, and its likeliest other class.
    """

    dataset: Dataset
    split: SplitRecord
    points: np.ndarray
    groups: np.ndarray
    doubt: np.ndarray
    rival: np.ndarray
    warnings: list[str]

    @property
    def doubtful(self) -> np.ndarray:
        return self.doubt > DOUBTFUL

    def verdicts(self, labels: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        """Columns for a table of the samples, in these ``labels`` and with these row numbers."""
        firsts = rows[self.groups]
        return {
            "doubt": self.doubt,
            "doubtful": self.doubtful,
            "suggested": labels[np.where(self.doubtful, self.rival, self.dataset.y)],
            "duplicate_of": pd.arrays.IntegerArray(firsts, mask=firsts == rows),
        }


def inspect(dataset: Dataset, compute: Compute) -> Inspection:
    seed = compute.seed
    points = principal_components(dataset, seed)
    groups = duplicate_groups(dataset, seed=seed, points=points)
    # A date stays a feature unless it is asked for: without it, an old rule looks like a mistake.
    keys = tuple(k for k in dataset.split_keys if k.role == "group" or k.standing == "asked")
    judged, splitter, split = choose_split(replace(dataset, split_keys=keys), seed, groups)
    if judged.X.shape != dataset.X.shape:
        points = principal_components(judged, seed)
    if split.time:
        split = replace(split, reason=f"Each label is judged by other periods of {split.time!r}.")
    doubts = _doubt_labels(judged, points, splitter, seed, compute.jobs)
    return Inspection(judged, split, points, groups, *doubts)


def can_audit(dataset: Dataset) -> bool:
    return len(dataset.y) <= min(MAX_ROWS, MAX_VOTES / len(np.unique(dataset.y)))


def check_size(dataset: Dataset) -> None:
    if not can_audit(dataset):
        raise InputError(
            f"{dataset.name} has {len(dataset.y):,} samples of {len(np.unique(dataset.y)):,} "
            f"classes. The limits are {MAX_ROWS:,} samples, and {MAX_VOTES:,} for samples times "
            "classes. Check the label column, or pass a part of the data."
        )


def _doubt_labels(
    dataset: Dataset, points: np.ndarray, splitter: Splitter, seed: int, jobs: int
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Judge every label from the other samples, given their components and what to hold out."""
    witness = _witnesses(dataset.y, splitter.copies)
    rows = np.unique(witness)
    sizes = np.bincount(dataset.y[rows], minlength=len(dataset.classes))
    rows = rows[sizes[dataset.y[rows]] >= SMALLEST_CLASS]
    warnings = []
    if not splitter.is_random:
        pairs = np.unique([dataset.y[rows], splitter.apart[rows]], axis=1)
        is_lone = np.bincount(pairs[0], minlength=len(sizes)) == 1
        rows, sizes = rows[~is_lone[dataset.y[rows]]], sizes * ~is_lone
        if lone := name_list([dataset.classes[code] for code in np.flatnonzero(is_lone)]):
            warnings.append(f"Classes within one group or period were not judged: {lone}.")
    y, codes = pd.factorize(dataset.y[rows])  # in order of appearance, so that names sway nothing
    doubt, rival = np.zeros(len(dataset.y)), dataset.y.copy()
    if small := [dataset.classes[code] for code in np.flatnonzero(sizes) if code not in codes]:
        warnings.append(
            f"The labels of classes with fewer than {SMALLEST_CLASS} distinct samples were not "
            f"judged: {name_list(small)}."
        )
    if len(codes) < 2:
        warnings.append("No label was judged: that needs two classes. Check the label column.")
        return doubt, rival, warnings

    is_narrow = not dataset.is_images and dataset.X.shape[1] <= FOREST_COLUMNS
    folds = [] if splitter.is_random else Splitter(y, splitter.apart[rows]).folds(FOLDS, seed=seed)
    with progress_bar("Judging the labels", bar_format="{desc}..."):
        forest = [forest_votes(dataset.scaled(rows), y, folds, seed, jobs)] if is_narrow else []
        mimicry = TABLE_MIMICRY if is_narrow else MIMICRY
        judgement = _judged(points[rows], y, forest, folds, mimicry, seed)
    doubt[rows], rival[rows] = judgement.doubt, codes[judgement.rival]
    if not judgement.is_informed:
        warnings.append(
            "The labels are at chance: the samples say nothing about them, so a wrong label can't "
            "be told from a right one. Check the label column; for images or text, try --embed."
        )
    elif unclear := [dataset.classes[code] for code in np.sort(codes[judgement.is_unclear])]:
        which = "The classes" if len(unclear) == len(codes) else f"The classes {name_list(unclear)}"
        warnings.append(
            f"{which} overlap too much to tell a wrong label from a hard sample, so few of their "
            "labels are flagged. A higher doubt still marks a likelier mistake."
        )
    if (share := np.mean(doubt[witness] > DOUBTFUL)) > MANY_DOUBTFUL:
        warnings.append(
            f"{share:.0%} of the labels are doubtful. Either many are wrong, or the features tell "
            "the classes apart too poorly to judge. Look at some; for photographs, try --embed."
        )
    return doubt[witness], rival[witness], warnings


def _witnesses(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The row that speaks for each row, so that copies can't vouch for their own label."""
    _, firsts, kind = np.unique(groups * (y.max() + 1) + y, return_index=True, return_inverse=True)
    is_accident = np.bincount(groups)[groups] <= ACCIDENTAL_COPIES
    return np.where(is_accident, firsts[kind], np.arange(len(y)))


class Judgement(NamedTuple):
    """Each label's doubt and rival, each class's overlap, and whether the votes say anything."""

    doubt: np.ndarray
    rival: np.ndarray
    is_unclear: np.ndarray
    is_informed: bool


def _judged(
    points: np.ndarray,
    y: np.ndarray,
    fixed_votes: list[np.ndarray],
    folds: Folds,
    mimicry: float,
    seed: int,
) -> Judgement:
    # Halfway to equal classes: a rare class is heard, and one wrong label in it is not too loud.
    weights = np.bincount(y)[y] ** -0.5
    weights /= weights.mean()
    kernel = kernel_features(points[:, :LEADING], weights, seed)
    voters = [
        LeaveOneOutRidge(kernel, weights, KERNEL_PENALTY, folds),
        LeaveOneOutRidge(linear_features(points), weights, LINEAR_PENALTY, folds),
    ]

    def shares(trust: np.ndarray) -> list[np.ndarray]:
        targets = csr_array((trust, (np.arange(len(y)), y)))
        return [*(voter.predict(targets) for voter in voters), *fixed_votes]

    def believed(by_class: list[np.ndarray]) -> Beliefs:
        return true_classes(as_logits(list(map(shortlist.taken_from, by_class))), y, shortlist)

    first = shares(np.ones(len(y)))
    shortlist = Shortlist.of(functools.reduce(np.add, first), y, seed)
    beliefs, unlabelled, evidence = believed(first)
    del first
    is_given = shortlist.classes == y[:, None]
    if evidence > LEAST_EVIDENCE:
        # Once more, with each vote worth as much as its label is believed. That is better where
        # classes are apart and worse where they overlap, so the two rounds count equally.
        beliefs = (beliefs + believed(shares((beliefs * is_given).sum(axis=1))).probabilities) / 2
    others = beliefs * ~is_given
    likeliest = (others / shortlist.counts.clip(1)).argmax(axis=1)
    rivals = shortlist.classes[np.arange(len(y)), likeliest]
    real, is_unclear = _beyond_overlap(others, unlabelled, y, shortlist, mimicry)
    doubt = (others * np.sqrt(real[y, None] * real[shortlist.classes])).sum(axis=1)
    return Judgement(doubt, rivals, is_unclear, evidence > LEAST_EVIDENCE)


def _beyond_overlap(
    others: np.ndarray, unlabelled: np.ndarray, y: np.ndarray, shortlist: Shortlist, mimicry: float
) -> tuple[np.ndarray, np.ndarray]:
    """The share of each class's apparent mistakes that are real, and whether it is too unclear.

    The noise model takes every confident miss for a wrong label, although overlap alone gives some.
    Those that it could give are subtracted. Below a half the share tapers, which keeps the ranking.
    """

    def by_class(values: np.ndarray) -> np.ndarray:
        return np.bincount(shortlist.classes.ravel(), values.ravel())

    sizes = by_class(unlabelled).clip(1)
    apparent = (np.bincount(y, others.sum(axis=1)) + by_class(others)) / (2 * sizes)
    impurity = by_class(unlabelled * (1 - unlabelled / shortlist.counts.clip(1))) / sizes
    mimicked = np.maximum(mimicry * impurity**2, 1e-12)
    ratio = apparent / mimicked
    real = np.where(ratio > 2, 1 - 1 / ratio.clip(2), ratio / 4)
    return real, (real <= DOUBTFUL) & (2 * mimicked > BLIND_RATE)
