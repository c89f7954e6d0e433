"""Whether a random split would flatter a model, judged by a small forest."""

from typing import NamedTuple

import numpy as np
from scipy.stats import t
from sklearn.ensemble import ExtraTreesRegressor

from entanglement.data.dataset import Dataset
from entanglement.data.encoding import IDENTIFIER
from entanglement.data.limits import choose_rows
from entanglement.data.split_keys import SplitKey
from entanglement.data.splitter import Splitter

MOST_ROWS, FEWEST_ROWS, MOST_KEYS, MOST_OUTPUTS, NARROW = 3000, 40, 4, 16, 30
FOLDS, TREES = 4, 20
# The chance of a false alarm for one key, and the least gap that matters.
FALSE_ALARM = {"named": 0.01, "possible": 0.001}
LEAST_GAP = {"named": 0.01, "possible": 0.05}


class Comparison(NamedTuple):
    """The shares of the target's variance that the forest misses, at random and split by a key."""

    key: SplitKey
    at_random: float
    by_key: float
    is_worse: bool


def needed_key(data: Dataset, copies: np.ndarray, seed: int) -> tuple[SplitKey, str] | None:
    """The key on whose split the forest does worst, if that is beyond chance, and the reason."""
    if len(data.y) < FEWEST_ROWS or not data.split_keys:
        return None
    targets = _targets(data, seed)
    keys = sorted(data.split_keys, key=lambda key: -_suspicion(key, targets))
    keys = [key for key in keys if key.role == "time"][:2] + [
        key for key in keys if key.role == "group"
    ][:MOST_KEYS]
    comparisons = [_compared(data, key, targets, copies, seed) for key in keys]
    worse = [comparison for comparison in comparisons if comparison.is_worse]

    # A patient's age splits much as the patient does, so a column named like a key counts double.
    def gap(comparison: Comparison) -> float:
        weight = 1 + (comparison.key.standing == "named")
        return weight * (comparison.by_key - comparison.at_random)

    if worst := max(worse, key=gap, default=None):
        return worst.key, (
            f"a random split would flatter a model: a small forest's error is {worst.by_key:.2f} "
            f"on these and {worst.at_random:.2f} on random rows, where guessing gives 1"
        )
    # A model can't use an identifier that was left out, but an interval must still count by it.
    for key in keys:
        is_unused = key.role == "group" and data.columns.get(key.name, "").startswith(IDENTIFIER)
        if is_unused and key.name in data.leaks:
            return key, "the rows of a group tend to share their label"
    return None


def group_codes(values: np.ndarray) -> np.ndarray:
    """A number for each group. A row whose group is unknown is a group of its own."""
    numbers: dict[object, int] = {}
    codes = (numbers.setdefault(value or row, len(numbers)) for row, value in enumerate(values))
    return np.fromiter(codes, np.int64)


def earliest_if_unknown(times: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(times), np.nanmin(times, initial=np.inf), times)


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
    codes = group_codes(key.values)
    sizes, centred = np.bincount(codes), targets - targets.mean(axis=0)
    between = sum(np.sum(np.bincount(codes, column) ** 2 / sizes) for column in centred.T)
    within = 1 - between / (np.square(centred).sum() or 1)
    return 2 * (key.standing == "named") - within * len(codes) / max(1, len(codes) - len(sizes))


def _compared(
    data: Dataset, key: SplitKey, targets: np.ndarray, copies: np.ndarray, seed: int
) -> Comparison:
    rows = choose_rows(len(data.y), MOST_ROWS, seed)
    strata = np.zeros_like(data.y) if data.has_numbers else data.y
    if key.role == "time":
        by_key = Splitter(strata, copies, times=earliest_if_unknown(key.values))
        if len(np.unique(key.values[rows])) < 2:
            return Comparison(key, 0, 0, False)
        folds = [by_key.split_in_time(rows, 1 / FOLDS)]
    else:
        groups = group_codes(key.values)
        if groups.max() > MOST_ROWS / 10:  # a sample of the rows would leave one of each group
            order = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
            rows = np.sort(np.argsort(order, kind="stable")[:MOST_ROWS])
        by_key = Splitter(strata, copies, groups)
        folds = by_key.folds(FOLDS, rows, seed)
    random_folds = Splitter(strata, copies).folds(FOLDS, rows, seed)
    if not all(len(train) and len(test) for train, test in folds + random_folds):
        return Comparison(key, 0, 0, False)

    # Any useful category is missed where it is new. So a column that only might be a group must
    # show in the other features, or else give the label away.
    every, is_named = np.ones(data.X[0].size, bool), key.standing == "named"
    others = ~data.features_of(*([key.name] if is_named else _recodings(data, key, rows)))
    gives_away = key.name in data.leaks and not is_named
    X = data.X[rows].reshape(len(rows), -1)
    spread = float(targets[rows].var(axis=0).sum()) or 1.0

    def losses(pairs: list[tuple[np.ndarray, np.ndarray]], features: np.ndarray) -> np.ndarray:
        places = [(np.searchsorted(rows, a), np.searchsorted(rows, b)) for a, b in pairs]
        return _losses(X[:, features], targets[rows], places, seed) / spread

    at_random = losses(random_folds, every if is_named or gives_away else others)
    keyed = losses(folds, every if gives_away else others)
    # Each row's part in the difference of the two means.
    parts = np.nan_to_num(keyed - np.nanmean(keyed)) / np.isfinite(keyed).sum()
    parts -= (at_random - at_random.mean()) / len(rows)
    units = np.unique((copies if is_named else by_key.together)[rows], return_inverse=True)[1]
    error = np.linalg.norm(np.bincount(units, parts))
    least = max(LEAST_GAP[key.standing], error * t.isf(FALSE_ALARM[key.standing], units.max()))
    before, after = float(at_random.mean()), float(np.nanmean(keyed))
    return Comparison(key, before, after, after - before > least)


def _recodings(data: Dataset, key: SplitKey, rows: np.ndarray) -> list[str]:
    """The columns that say the same as this one, such as a degree and its years of study."""
    codes = group_codes(key.values[rows]).tolist()
    others = (other for other in data.split_keys if other.role == "group")
    return [other.name for other in others if group_codes(other.values[rows]).tolist() == codes]


def _losses(
    X: np.ndarray, targets: np.ndarray, folds: list[tuple[np.ndarray, np.ndarray]], seed: int
) -> np.ndarray:
    """Each row's squared error where it is held out, and NaN where it never is."""
    X = X if X.shape[1] else np.zeros((len(X), 1))
    features = 0.5 if X.shape[1] <= NARROW else max(NARROW // 2, int(X.shape[1] ** 0.5))
    forest = ExtraTreesRegressor(
        TREES, min_samples_leaf=2, max_features=features, random_state=seed % 2**32, n_jobs=1
    )
    losses = np.full(len(X), np.nan)
    for train, test in folds:
        forest.fit(X[train], targets[train] if targets.shape[1] > 1 else targets[train, 0])
        predicted = forest.predict(X[test]).reshape(len(test), -1)
        losses[test] = np.square(predicted - targets[test]).sum(axis=1)
    return losses
