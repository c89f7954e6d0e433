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
from entanglement.measuring.records import Detail

Codes = tuple[int, int]

FULL_SIZE_PAIRS = 45  # ten classes; more pairs share the same work among them
MIN_DEFAULT_PER_CLASS = 50
MAX_PAIRS = 20_000
MAX_PAIR_VALUES = 40_000_000
UNEVEN_RATIO = 2
NOTABLE_REPEATS = 0.05


@dataclass(frozen=True)
class Plan:
    """The pairs that can be measured, the rows drawn from each class, and their copy groups.

    There is a ``splitter`` if the split goes by groups or by time.
    """

    pairs: list[Codes]
    samples: dict[int, np.ndarray]
    groups: np.ndarray
    per_class: int
    warnings: list[str]
    splitter: Splitter | None = None

    def rows(self, pair: Codes) -> np.ndarray:
        return balanced_rows(self.samples[pair[0]], self.samples[pair[1]])


def pair_names(classes: Any) -> list[list[Any]]:
    """Two names, several pairs of names or ``None``, as a list of pairs."""
    given = list(classes) if _is_collection(classes) else [] if classes is None else [classes]
    return [list(names) for names in given] if all(map(_is_collection, given)) else [given]


def named_pairs(dataset: Dataset, classes: Any) -> list[Codes] | None:
    """The codes of the pairs that ``classes`` names; ``None`` if it names none."""
    pairs = []
    for names in pair_names(classes):
        codes = [dataset.class_index(name) for name in names]
        if len(codes) != 2 or codes[0] == codes[1]:
            raise InputError(f"A class pair needs two different names, not {list(names)}.")
        if (codes[1], codes[0]) not in pairs:
            pairs.append((codes[0], codes[1]))
    return list(dict.fromkeys(pairs)) or None


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def classes_of(dataset: Dataset, pairs: list[Codes] | None) -> list[int]:
    """The classes of ``pairs`` or, without any, every class that has samples."""
    return np.unique(dataset.y if pairs is None else pairs).tolist()


def plan_pairs(
    dataset: Dataset,
    pairs: list[Codes] | None,
    per_class: int | None,
    seed: int,
    splitter: Splitter | None = None,
) -> Plan:
    """Plan ``pairs``, by default all, leaving out classes that are too small to cross-validate."""
    codes = classes_of(dataset, pairs)
    count = math.comb(len(codes), 2) if pairs is None else len(pairs)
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
    _check_size(2 * sorted(map(len, drawn.values()))[-2], features)

    everything, groups = np.concatenate([*drawn.values()]), np.full(len(dataset.y), -1)
    groups[everything] = _copies(dataset.X[everything])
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
    return Plan(usable, samples, groups, per_class, warnings, splitter)


def _copies(X: np.ndarray) -> np.ndarray:
    """A number for each row, which its copies share, but not rows that equal it by chance."""
    groups = copy_groups(X)
    return np.where(equal_by_chance(X, groups), len(X) + np.arange(len(X)), groups)


def _default_per_class(pairs: int, features: int) -> int:
    """A pair's cost grows with the square of its rows, so this keeps the total about level."""
    by_time = int(PER_CLASS * math.sqrt(FULL_SIZE_PAIRS / pairs))
    by_memory = MAX_PAIR_VALUES // (2 * features)
    return max(MIN_DEFAULT_PER_CLASS, min(PER_CLASS, by_time, by_memory))


def _check_size(rows: int, features: int) -> None:
    if rows * features > MAX_PAIR_VALUES:
        raise InputError(
            f"A pair would hold {rows:,} samples of {features:,} features, and the limit is "
            f"{MAX_PAIR_VALUES:,} values. Lower --per-class or --image-size, or use fewer features."
        )
