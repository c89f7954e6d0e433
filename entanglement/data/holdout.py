"""The one way to split a data set, and the record of how it was split.

>>> from entanglement.data import load_dataset
>>> X, patient = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) // 5
>>> split = split_data(load_dataset(X, X[:, 0] > 0, group=patient))
>>> split.record.kind, len(split.train.y), len(split.validation.y), len(split.test.y)
('group', 140, 20, 40)
>>> hits = (split.test.X[:, 0] > 0.2) == split.test.y
>>> low, high = split.interval(lambda rows: hits[rows].mean(), "accuracy")

For cross-validation, or any other division of the rows:

>>> data, splitter, record = choose_split(load_dataset(X, X[:, 0], time=np.arange(200)))
>>> [(len(train), len(test)) for train, test in splitter.folds(3)]
[(50, 50), (100, 50), (150, 50)]
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from entanglement.common import InputError
from entanglement.data.dataset import Dataset
from entanglement.data.dependence import earliest_if_unknown, group_codes, needed_key
from entanglement.data.duplicates import duplicate_groups, shared_rows
from entanglement.data.encoding import SPLIT_BY
from entanglement.data.intervals import Units, score_interval
from entanglement.data.labels import name_list
from entanglement.data.split_keys import SplitKey
from entanglement.data.splitter import TEST_SHARE, Splitter

MAX_TEST = 5000
VALIDATION_SHARE, MAX_VALIDATION = 0.15, 1500
MIN_DISTINCT = 20
UNKNOWN_CLASS = -1


@dataclass(frozen=True)
class SplitRecord:
    """How the test data was chosen, and why.

    Attributes:
        kind: "random", "group", "time", "group and time", or "given".
        reason: The same in a sentence or two, with any overlap of given test data.
        group, time: The column that the split goes by; "group" or "time" for values without a name.
        automatic: Whether that column was chosen by comparing it with a random split.
        overlap: How many of the given test samples repeat a training sample.
    """

    kind: str
    reason: str
    group: str | None = None
    time: str | None = None
    automatic: bool = False
    overlap: int = 0


@dataclass(frozen=True)
class Split:
    """Three parts, which all lack the columns that the split goes by: use ``train.encoding``.

    A class that only the given test data has is `UNKNOWN_CLASS` in ``test.y``.
    """

    train: Dataset
    validation: Dataset
    test: Dataset
    record: SplitRecord
    test_units: Units
    validation_units: Units
    warnings: tuple[str, ...]

    def interval(
        self, score: Callable[[np.ndarray], float], metric: str = ""
    ) -> tuple[float, float]:
        """The 95% interval of a test score: see `score_interval`."""
        return score_interval(score, self.test_units, metric)


def choose_split(
    data: Dataset, seed: int = 0, copies: np.ndarray | None = None
) -> tuple[Dataset, Splitter, SplitRecord]:
    """Split by what `load_dataset` was asked for, or else by a column that proves to matter.

    The data set comes back without that column. ``copies`` are its `duplicate_groups`, if at hand.
    """
    copies = duplicate_groups(data, seed=seed) if copies is None else copies
    keys = {key.role: key for key in data.split_keys if key.standing == "asked"}
    needed = None if keys else needed_key(data, copies, seed)
    why = ", as asked" if keys else ""
    if needed:
        key, _, cause = needed
        keys, why = {key.role: key}, f", because {cause} (--{key.role} none turns this off)"
        data = data.without(key.name, note=SPLIT_BY[key.role])
    group, time = keys.get("group"), keys.get("time")
    latest = time and f"the latest rows by {time.name!r}"
    unseen = group and f"groups in {group.name!r} that training never sees"
    what = ", of ".join(filter(None, (latest, unseen))) or "rows drawn at random"
    record = SplitRecord(
        kind=" and ".join(sorted(keys)) or "random",
        reason=f"The held-out samples are {what}{why}.",
        group=group.name if group else None,
        time=time.name if time else None,
        automatic=needed is not None,
    )
    data = replace(data, split_keys=tuple(key._replace(standing="asked") for key in keys.values()))
    _check_keys(data)
    return data, _splitter(data, copies, data.split_keys), record


def split_data(data: Dataset, test: Dataset | None = None, seed: int = 0) -> Split:
    """Hold out validation data and, unless it is given, test data.

    Load ``test`` with ``like=data``. It is used whole, and the record says what it shares.
    """
    data, splitter, record = choose_split(data, seed)
    _check_size(data, splitter.copies)
    rows, warnings = np.arange(len(data.y)), list[str]()
    if test is None:
        rows, held = splitter.hold_out(rows, TEST_SHARE, MAX_TEST, seed)
        test, units = data.take(held), splitter.units(held)
    else:
        test = test.without(*filter(None, (record.group, record.time)))
        test, units, record, warnings = _given(data, test, record, seed)
    try:
        train, validation = splitter.hold_out(rows, VALIDATION_SHARE, MAX_VALIDATION, seed)
    except InputError:
        splitter = Splitter(splitter.strata, splitter.copies)
        train, validation = splitter.hold_out(rows, VALIDATION_SHARE, MAX_VALIDATION, seed)
        warnings.append("One group or time is left to train on, so validation rows are random.")
    if record.kind != "given" and (lost := len(data.y) - len(rows) - len(test.y)):
        warnings.append(
            f"Left out {lost:,} sample(s) that would put a group or a copy on both sides in time."
        )
    if not data.has_numbers and len(unseen := np.setdiff1d(data.y, data.y[train])):
        names = name_list([data.classes[code] for code in unseen])
        warnings.append(f"The split leaves no training sample of the classes {names}.")
    parts = data.take(train), data.take(validation), test
    return Split(*parts, record, units, splitter.units(validation), tuple(warnings))


def _splitter(data: Dataset, copies: np.ndarray, keys: tuple[SplitKey, ...]) -> Splitter:
    values = {key.role: key.values for key in keys}
    groups = _joined(group_codes(values["group"]), copies) if "group" in values else None
    times = earliest_if_unknown(values["time"]) if "time" in values else None
    return Splitter(np.zeros_like(data.y) if data.has_numbers else data.y, copies, groups, times)


def _joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Groups that share a copy count as one, unless that chains most of them together."""
    links = coo_array((np.ones(len(groups)), (groups, groups[copies])), (groups.max() + 1,) * 2)
    count, joined = connected_components(links, directed=False)
    return joined[groups] if 2 * count > groups.max() + 1 else groups


def _check_keys(data: Dataset) -> None:
    for role, name, values, _ in data.split_keys:
        known = values[values != ""] if role == "group" else values[~np.isnan(values)]
        if (count := len(set(known))) < 2:
            raise InputError(
                f"{data.name}: {name!r} has {count} different value(s), and a split by {role} "
                f"needs at least two. Give another --{role}."
            )


def _check_size(data: Dataset, copies: np.ndarray) -> None:
    distinct, classes = len(np.unique(copies)), len(np.unique(data.y))
    if classes == 1:
        what = "value to predict" if data.has_numbers else "class"
        raise InputError(f"{data.name} has only one {what}. A model needs two: check the labels.")
    if distinct < max(MIN_DISTINCT, 0 if data.has_numbers else 2 * classes):
        of_classes = "" if data.has_numbers else f" of {classes:,} classes"
        raise InputError(
            f"{data.name} has {distinct:,} distinct samples{of_classes}. Training and testing need "
            f"at least {MIN_DISTINCT}{', and two for each class' * bool(of_classes)}. Check the "
            "label column, or add samples."
        )


def _given(
    data: Dataset, test: Dataset, record: SplitRecord, seed: int
) -> tuple[Dataset, Units, SplitRecord, list[str]]:
    """The user's test data under the data's class codes, and what it shares with the data."""
    _, shared, copies = shared_rows(data, test, seed)
    ours = {(key.role, key.name): key.values for key in data.split_keys}
    keys = tuple(key for key in test.split_keys if (key.role, key.name) in ours)
    overlaps = [(len(shared), "repeat a training sample")]
    for role, name, values, _ in keys:
        if role == "group":
            seen = set(ours[role, name]) - {""}
            count = sum(value in seen for value in values)
            overlaps.append((count, f"are of a group in {name!r} that is also trained on"))
        else:
            count = int(np.sum(values < np.nanmax(ours[role, name])))
            overlaps.append((count, f"come before the last training sample by {name!r}"))
    warnings = [
        f"{count:,} of the {len(test.y):,} test samples {how}, which may flatter the score."
        for count, how in overlaps
        if count
    ]
    reason = " ".join(["The test data was given, and is used whole.", *warnings])
    record = replace(record, kind="given", reason=reason, overlap=len(shared))
    units = _splitter(test, copies, keys).units(np.arange(len(test.y)))
    if data.has_numbers:
        return test, units, record, warnings
    known = {name: code for code, name in enumerate(data.classes)}
    if unknown := [name for name in test.classes if name not in known]:
        warnings.append(
            f"Only the test split has the classes {name_list(unknown)}: they count as errors."
        )
    codes = np.array([known.get(name, UNKNOWN_CLASS) for name in test.classes])
    recoded = replace(test, y=codes[test.y], classes=data.classes, labels=data.labels)
    return recoded, units, record, warnings
