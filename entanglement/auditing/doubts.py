"""How likely each label is to be wrong, and which class is likelier."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from entanglement.auditing.noise import Beliefs, Shortlist, true_classes
from entanglement.auditing.votes import (
    LeaveOneOutRidge,
    as_logits,
    forest_votes,
    kernel_features,
    linear_features,
)
from entanglement.common.console import progress_bar
from entanglement.data import Dataset
from entanglement.data.components import LEADING
from entanglement.data.labels import name_list

DOUBTFUL = 0.5
MANY_DOUBTFUL = 0.15
SMALLEST_CLASS = 5
KERNEL_PENALTY, LINEAR_PENALTY = 1.0, 2.0
FOREST_COLUMNS = 200
# More copies than this are a common kind of sample, and each of them counts.
ACCIDENTAL_COPIES = 4
# In nats. With less, the samples say nothing of their labels.
LEAST_EVIDENCE = 5.0


@dataclass(frozen=True)
class Doubts:
    """For each sample: the probability that its label is wrong, and its likeliest other class."""

    doubt: np.ndarray
    rival: np.ndarray
    warnings: tuple[str, ...]

    @property
    def doubtful(self) -> np.ndarray:
        return self.doubt > DOUBTFUL


def doubt_labels(
    dataset: Dataset, points: np.ndarray, groups: np.ndarray, *, seed: int, jobs: int
) -> Doubts:
    """Judge every label from the other samples, given their components and duplicate groups."""
    witness = _witnesses(dataset.y, groups)
    rows = np.unique(witness)
    sizes = np.bincount(dataset.y[rows], minlength=len(dataset.classes))
    rows = rows[sizes[dataset.y[rows]] >= SMALLEST_CLASS]
    y, codes = pd.factorize(dataset.y[rows])  # in order of appearance, so that names sway nothing
    doubt, rival, warnings = np.zeros(len(dataset.y)), dataset.y.copy(), []
    if small := [dataset.classes[code] for code in np.flatnonzero(sizes) if code not in codes]:
        warnings.append(
            f"The labels of classes with fewer than {SMALLEST_CLASS} distinct samples were not "
            f"judged: {name_list(small)}."
        )
    if len(codes) < 2:
        warnings.append("No label was judged: that needs two classes. Check the label column.")
        return Doubts(doubt, rival, tuple(warnings))

    is_narrow = not dataset.is_images and dataset.X.shape[1] <= FOREST_COLUMNS
    with progress_bar("Judging the labels", bar_format="{desc}..."):
        fixed_votes = [forest_votes(dataset.scaled(rows), y, seed, jobs)] if is_narrow else []
        doubt[rows], likeliest, is_informed = _judged(points[rows], y, fixed_votes, seed)
    rival[rows] = codes[likeliest]
    if not is_informed:
        warnings.append(
            "The labels are at chance: the samples say nothing about them, so a wrong label can't "
            "be told from a right one. Check the label column; for images or text, try --embed."
        )
    if (share := np.mean(doubt[witness] > DOUBTFUL)) > MANY_DOUBTFUL:
        warnings.append(
            f"{share:.0%} of the labels are doubtful. Either many are wrong, or the features tell "
            "the classes apart too poorly to judge. Look at some; for photographs, try --embed."
        )
    return Doubts(doubt[witness], rival[witness], tuple(warnings))


def _witnesses(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The row that speaks for each row, so that copies can't vouch for their own label."""
    _, firsts, kind = np.unique(groups * (y.max() + 1) + y, return_index=True, return_inverse=True)
    is_accident = np.bincount(groups)[groups] <= ACCIDENTAL_COPIES
    return np.where(is_accident, firsts[kind], np.arange(len(y)))


def _judged(
    points: np.ndarray, y: np.ndarray, fixed_votes: list[np.ndarray], seed: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each label's doubt and its likeliest rival, and whether the votes say anything."""
    # Halfway to equal classes: a rare class is heard, and one wrong label in it is not too loud.
    weights = np.bincount(y)[y] ** -0.5
    weights /= weights.mean()
    kernel = kernel_features(points[:, :LEADING], weights, seed)
    voters = [
        LeaveOneOutRidge(kernel, weights, KERNEL_PENALTY),
        LeaveOneOutRidge(linear_features(points), weights, LINEAR_PENALTY),
    ]

    def shares(trust: np.ndarray) -> list[np.ndarray]:
        targets = csr_array((trust, (np.arange(len(y)), y)))
        return [*(voter.predict(targets) for voter in voters), *fixed_votes]

    def believed(by_class: list[np.ndarray]) -> Beliefs:
        return true_classes(as_logits(list(map(shortlist.taken_from, by_class))), y, shortlist)

    first = shares(np.ones(len(y)))
    shortlist = Shortlist.of(functools.reduce(np.add, first), y, seed)
    beliefs, evidence = believed(first)
    del first
    is_given = shortlist.classes == y[:, None]
    if evidence > LEAST_EVIDENCE:
        # Once more, with each vote worth as much as its label is believed. That is better where
        # classes are apart and worse where they overlap, so the two rounds count equally.
        beliefs = (beliefs + believed(shares((beliefs * is_given).sum(axis=1))).probabilities) / 2
    others = beliefs * ~is_given
    likeliest = (others / shortlist.counts.clip(1)).argmax(axis=1)
    rivals = shortlist.classes[np.arange(len(y)), likeliest]
    return others.sum(axis=1), rivals, evidence > LEAST_EVIDENCE
