"""Which class pairs are measured and on which rows, within the size limits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from entanglement.common import InputError
from entanglement.data import Dataset, name_list
from entanglement.data.duplicates import equal_by_chance
from entanglement.data.splitter import Splitter
from entanglement.measures import class_samples
from entanglement.measures.sampling import FOLDS, balanced_rows, copy_groups
from entanglement.measures.separation import PER_CLASS
from entanglement.measuring.result import Detail

Codes = tuple[int, int]

FULL_SIZE_PAIRS = 45  # ten classes; more pairs share the same work among them
MIN_DEFAULT_PER_CLASS = 50
MAX_PAIRS = 20_000
MAX_PAIR_VALUES = 40_000_000
UNEVEN_RATIO = 2
NOTABLE_REPEATS = 0.05


@dataclass(frozen=True)
class PairPlan:
    """The pairs that can be measured, the rows drawn from each class, and their copy groups.

    There is a ``splitter`` if the split goes by groups or by time.
    """

    dataset: Dataset
    pairs: list[Codes]
    samples: dict[int, np.ndarray]
    groups: np.ndarray
    per_class: int
    warnings: list[str]
    splitter: Splitter | None

    def rows(self, pair: Codes) -> np.ndarray:
        return balanced_rows(self.samples[pair[0]], self.samples[pair[1]])

    def names(self, pair: Codes) -> tuple[str, str]:
        return self.dataset.classes[pair[0]], self.dataset.classes[pair[1]]


def pair_names(classes: Any) -> list[list[Any]]:
    """Two names, several pairs of names or ``None``, as a list of pairs."""
    given = list(classes) if _is_collection(classes) else [] if classes is None else [classes]
    return [list(names) for names in given] if all(map(_is_collection, given)) else [given]


def pair_codes(dataset: Dataset, pairs: list[list[Any]]) -> list[Codes]:
    """The codes of some `pair_names`, each pair once."""
    distinct: dict[frozenset, Codes] = {}
    for names in pairs:
        codes = [dataset.class_index(name) for name in names]
        if len(codes) != 2 or codes[0] == codes[1]:
            raise InputError(f"A class pair needs two different names, not {names}.")
        distinct.setdefault(frozenset(codes), (codes[0], codes[1]))
    return list(distinct.values())


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def plan_pairs(
    dataset: Dataset,
    pairs: list[Codes],
    per_class: int | None,
    seed: int,
    splitter: Splitter | None = None,
) -> PairPlan:
    """Plan ``pairs`` or else all, leaving out classes that are too small to cross-validate."""
    codes = np.unique(pairs or dataset.y).tolist()
    count = len(pairs) or math.comb(len(codes), 2)
    if count == 0:
        raise InputError(
            f"{dataset.name} has only one class, {dataset.classes[codes[0]]!r}. "
            "Entanglement needs two: check the labels."
        )
    if count > MAX_PAIRS:
        raise InputError(
            f"{len(codes):,} classes make {count:,} pairs, and the limit is {MAX_PAIRS:,}. "
            "Check the label column, or name the pairs with --classes."
        )
    features = dataset.X[0].size
    per_class = per_class or _default_per_class(count, features)
    drawn = class_samples(dataset.y, codes, per_class, seed)
    largest = 2 * sorted(map(len, drawn.values()))[-2]
    if largest * features > MAX_PAIR_VALUES:
        raise InputError(
            f"A pair would hold {largest:,} samples of {features:,} features, and the limit is "
            f"{MAX_PAIR_VALUES:,} values. Lower --per-class or --image-size, or use fewer features."
        )

    everything, groups = np.concatenate([*drawn.values()]), np.full(len(dataset.y), -1)
    X = dataset.X[everything]
    copies = copy_groups(X)
    # A row that equals another by chance is a sample of its own.
    groups[everything] = np.where(equal_by_chance(X, copies), len(X) + np.arange(len(X)), copies)
    distinct = {code: len(np.unique(groups[rows])) for code, rows in drawn.items()}
    samples = {code: rows for code, rows in drawn.items() if distinct[code] >= FOLDS}
    usable = [pair for pair in pairs or combinations(codes, 2) if samples.keys() >= set(pair)]
    small = name_list([dataset.classes[code] for code in codes if code not in samples])
    too_small = f"fewer than {FOLDS} distinct samples: {small}."
    if not usable:
        raise InputError(
            f"No class pair can be measured. These classes have {too_small} "
            "Check the label column, or add samples."
        )
    warnings = [f"Skipped the classes with {too_small}"] if small else []
    repeats = 1 - sum(distinct.values()) / sum(map(len, drawn.values()))
    if repeats > NOTABLE_REPEATS:
        warnings.append(
            f"{repeats:.0%} of the samples repeat another. Equal samples are held out together, "
            "so the errors are those on samples never seen."
        )
    if splitter and splitter.groups is not None:
        lone = [code for code, rows in samples.items() if np.ptp(splitter.groups[rows]) == 0]
        if names := name_list([dataset.classes[code] for code in lone]):
            warnings.append(f"The classes {names} lie in one group each, so none can be learnt.")
    sizes = [2 * min(len(samples[code]) for code in pair) for pair in usable]
    if max(sizes) > UNEVEN_RATIO * min(sizes):
        uneven = Detail(
            f"Pairs rest on {min(sizes):,} to {max(sizes):,} samples, and fewer samples raise the "
            f"error. To compare them at one size, pass --per-class {min(sizes) // 2}."
        )
        warnings.append(uneven)
    return PairPlan(dataset, usable, samples, groups, per_class, warnings, splitter)


def _default_per_class(pairs: int, features: int) -> int:
    """A pair's cost grows with the square of its rows, so this keeps the total about level."""
    by_time = int(PER_CLASS * math.sqrt(FULL_SIZE_PAIRS / pairs))
    by_memory = MAX_PAIR_VALUES // (2 * features)
    return max(MIN_DEFAULT_PER_CLASS, min(PER_CLASS, by_time, by_memory))
