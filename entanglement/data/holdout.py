"""Held-out data: what a split goes by, whether a random one would flatter a model, and its parts.

>>> from entanglement.data import load_dataset
>>> X, patient = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) // 5
>>> split = split_data(load_dataset(X, X[:, 0] > 0, group=patient))
>>> split.record.kind, len(split.train.y), len(split.validation.y), len(split.test.y)
('group', 140, 20, 40)
>>> data, splitter, record = choose_split(load_dataset(X, X[:, 0], time=np.arange(200)))
>>> [(len(train), len(test)) for train, test in splitter.folds(3)]
[(50, 50), (100, 50), (150, 50)]
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import t
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV

from entanglement.common import InputError
from entanglement.data.arrays import choose_rows, name_list
from entanglement.data.dataset import IDENTIFIER, SPLIT_BY, Dataset, SplitKey
from entanglement.data.duplicates import duplicate_groups, shared_rows
from entanglement.data.intervals import Units
from entanglement.data.splitter import TEST_SHARE, Rows, Splitter

MAX_TEST = 5000
VALIDATION_SHARE, MAX_VALIDATION = 0.15, 1500
MIN_DISTINCT = 20
UNKNOWN_CLASS = -1
MOST_ROWS, FEWEST_ROWS, MOST_GROUPS, MOST_OUTPUTS, NARROW = 3000, 40, 4, 16, 30
FOLDS, TREES, CROSSED = 4, 20, 1.1
PENALTIES = (1, 10, 100, 1000)
# The chance of a false alarm in one comparison, and the least gap that matters.
FALSE_ALARM = {"named": 0.005, "possible": 0.001}
LEAST_GAP = {"named": 0.01, "possible": 0.05}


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
    warnings: tuple[str, ...]


def choose_split(
    data: Dataset, seed: int = 0, copies: np.ndarray | None = None
) -> tuple[Dataset, Splitter, SplitRecord]:
    """Split by what `load_dataset` was asked for, or else by a column that proves to matter.

    The data set comes back without that column. ``copies`` are its `duplicate_groups`, if at hand.
    """
    copies = duplicate_groups(data, seed=seed) if copies is None else copies
    keys = {key.role: key for key in data.split_keys if key.standing == "asked"}
    needed = None if keys else _needed_key(data, copies, seed)
    why = ""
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
        splitter = _splitter(data, splitter.copies)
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
    return Split(*parts, record, units, tuple(warnings))


def _splitter(data: Dataset, copies: np.ndarray, keys: tuple[SplitKey, ...] = ()) -> Splitter:
    numbers = {key.role: key.numbers() for key in keys}
    groups = _joined(numbers["group"], copies) if "group" in numbers else None
    strata = np.zeros_like(data.y) if data.has_numbers else data.y
    return Splitter(strata, copies, groups, numbers.get("time"))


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


class _Gap(NamedTuple):
    """How much more of the target's variance the forest misses on a key's split, and in words."""

    key: SplitKey
    gap: float
    reason: str


def _needed_key(data: Dataset, copies: np.ndarray, seed: int) -> _Gap | None:
    """The key on whose split the forest does worst, if that is beyond chance."""
    if len(data.y) < FEWEST_ROWS or not data.split_keys:
        return None
    targets = _targets(data, seed)
    keys = sorted(data.split_keys, key=lambda key: -_suspicion(key, targets))
    times, groups = ([key for key in keys if key.role == role] for role in ("time", "group"))
    trials = (_Trial(data, key, targets, copies, seed) for key in times[:2] + groups[:MOST_GROUPS])
    evidence = list(filter(None, (trial.evidence() for trial in trials)))
    if evidence:
        # A patient's age splits much as the patient does, so a key's name counts for something.
        return max(evidence, key=lambda one: one.gap * (1 + (one.key.standing == "named")))
    # A model can't use an identifier that was left out, but an interval must still count by it.
    for key in groups:
        if data.columns.get(key.name, "").startswith(IDENTIFIER) and key.name in data.leaks:
            return _Gap(key, 0, "the rows of a group tend to share their label")
    return None


def _targets(data: Dataset, seed: int) -> np.ndarray:
    """Columns whose squared error is the loss: numbers, or classes as one-hot or random codes."""
    if data.has_numbers:
        return np.clip(data.values, *np.quantile(data.values, [0.005, 0.995]))[:, None]
    if len(data.classes) <= MOST_OUTPUTS:
        return np.eye(len(data.classes), dtype=np.float32)[data.y]
    shape = len(data.classes), MOST_OUTPUTS
    return np.random.default_rng(seed).standard_normal(shape, np.float32)[data.y]


def _suspicion(key: SplitKey, targets: np.ndarray) -> float:
    """Named keys first, and then by the adjusted share of the variance that lies between groups."""
    if key.role == "time":
        return 0
    codes = key.numbers()
    sizes, centred = np.bincount(codes), targets - targets.mean(axis=0)
    between = sum(np.sum(np.bincount(codes, column) ** 2 / sizes) for column in centred.T)
    within = 1 - between / (np.square(centred).sum() or 1)
    return 2 * (key.standing == "named") - within * len(codes) / max(1, len(codes) - len(sizes))


class _Trial:
    """One key, on a sample of the rows. A loss is a squared error over the target's variance."""

    def __init__(
        self, data: Dataset, key: SplitKey, targets: np.ndarray, copies: np.ndarray, seed: int
    ) -> None:
        rows, groups, times = choose_rows(len(data.y), MOST_ROWS, seed), None, None
        if key.role == "time":
            times = key.numbers()
        elif (groups := key.numbers()).max() > MOST_ROWS / 10:
            # Whole groups, since a sample of the rows would leave one row of each.
            turns = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
            rows = np.sort(np.argsort(turns, kind="stable")[:MOST_ROWS])
        at_random = _splitter(data, copies)
        self.by_key = replace(at_random, groups=groups, times=times).take(rows)
        self.at_random = at_random.take(rows)
        self.data, self.key, self.seed = data.take(rows), key, seed
        self.targets = targets[rows] / (targets[rows].var(axis=0).sum() ** 0.5 or 1)

    def evidence(self) -> _Gap | None:
        drift = self._drift() if self.key.role == "time" else None
        return drift or self._flattery()

    def _flattery(self) -> _Gap | None:
        """Whether the forest does worse on the key's split than on a random one."""
        key, own = self.key, self.data.features_of(self.key.name)
        every, is_named = np.ones_like(own), key.standing == "named"
        if is_named:  # a new value of a category is unknown anyway, and a new number is not
            before, after = every, ~own if own.sum() == 1 else every
        elif key.name in self.data.leaks:
            before = after = every
        else:  # any useful category is missed where it is new, so a group must show in the rest
            before = after = ~self.data.features_of(*self._recodings())
        if key.role == "time":
            folds = [self.by_key.split_in_time(np.arange(len(self.targets)), 1 / FOLDS)]
        else:
            folds = self.by_key.folds(FOLDS, seed=self.seed)
        at_random = self._losses(self.at_random.folds(FOLDS, seed=self.seed), before)
        keyed = self._losses(folds, after)
        units = self.at_random.together if is_named else self.by_key.together
        return self._beyond_chance(keyed, at_random, units, "these", "random rows")

    def _drift(self) -> _Gap | None:
        """Whether a forest from one half of the time does worse on the other half than on its own.

        That shows a slow drift long before the latest rows alone do.
        """
        halves = self.by_key.split_in_time(np.arange(len(self.targets)), 0.5)
        parts = [test for half in halves for _, test in self.at_random.folds(2, half, self.seed)]
        if len(parts) < 4:
            return None
        keys = (key.name for key in self.data.split_keys if key.standing == "named")
        features, every = ~self.data.features_of(*keys), np.concatenate(parts)
        losses = np.array([self._losses([(part, every)], features, blends=True) for part in parts])
        within, across = np.full((2, len(self.targets)), np.nan)
        for place, part in enumerate(parts):
            within[part] = losses[place ^ 1, part]
            across[part] = (losses[place ^ 2, part] + losses[place ^ 3, part]) / 2
        units = self.at_random.together
        return self._beyond_chance(across, within, units, "another period", "its own period")

    def _beyond_chance(
        self, keyed: np.ndarray, usual: np.ndarray, units: np.ndarray, *where: str
    ) -> _Gap | None:
        if np.isnan(keyed).all() or np.isnan(usual).all():
            return None
        # Each row's part in the error of a mean.
        first, second = (
            np.nan_to_num(losses - np.nanmean(losses)) / np.isfinite(losses).sum()
            for losses in (keyed, usual)
        )
        units = np.unique(units, return_inverse=True)[1]
        # Two rows that mislead each other's forests count twice, which the rows' spread misses.
        error = CROSSED * np.linalg.norm(np.bincount(units, first - second))
        gap, standing = float(np.nanmean(keyed) - np.nanmean(usual)), self.key.standing
        if not gap > max(LEAST_GAP[standing], error * t.isf(FALSE_ALARM[standing], units.max())):
            return None
        reason = (
            f"a random split would flatter a model: a quick model's error is "
            f"{np.nanmean(keyed):.2f} on {where[0]} and {np.nanmean(usual):.2f} on {where[1]}, "
            "where guessing gives 1"
        )
        return _Gap(self.key, gap, reason)

    def _recodings(self) -> list[str]:
        """The key's column and those that say the same, such as a degree and its years of study."""
        groups = (key for key in self.data.split_keys if key.role == "group")
        codes = {key.name: key.numbers().tolist() for key in groups}
        return [name for name in codes if codes[name] == codes[self.key.name]]

    def _losses(
        self, folds: list[tuple[Rows, Rows]], features: np.ndarray, blends: bool = False
    ) -> np.ndarray:
        """Each row's loss where it is held out, and NaN where it never is.

        It ``blends`` in ridge regression, which steadies the forest on few rows.
        """
        X = self.data.scaled().reshape(len(self.targets), -1)[:, features]
        X, y = X if X.shape[1] else np.zeros((len(X), 1)), self.targets
        tried = 0.5 if X.shape[1] <= NARROW else max(NARROW // 2, int(X.shape[1] ** 0.5))
        forest = ExtraTreesRegressor(TREES, min_samples_leaf=2, max_features=tried, n_jobs=1)
        losses = np.full(len(X), np.nan)
        for train, test in folds:
            if len(train) and len(test):
                forest.set_params(random_state=(self.seed + int(train[0])) % 2**32)
                forest.fit(X[train], y[train] if y.shape[1] > 1 else y[train, 0])
                predicted = forest.predict(X[test]).reshape(len(test), -1)
                if blends and len(train) > 1:
                    linear = RidgeCV(PENALTIES).fit(X[train], y[train]).predict(X[test])
                    predicted = (predicted + linear.reshape(predicted.shape)) / 2
                losses[test] = np.square(predicted - y[test]).sum(axis=1)
        return losses
