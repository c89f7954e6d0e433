"""Training, validation and test samples, with no duplicate on two sides."""

from dataclasses import dataclass, replace

import numpy as np

from entanglement.common.errors import InputError
from entanglement.data import Dataset
from entanglement.data.duplicates import duplicate_groups
from entanglement.data.labels import name_list
from entanglement.samples.curves import stratified_order
from nasprobe.picking.models import check_units

TEST_SHARE, MAX_TEST = 0.2, 5000
VALIDATION_SHARE, MAX_VALIDATION = 0.15, 1500
MIN_DISTINCT = 20
UNKNOWN_CLASS = -1


@dataclass(frozen=True)
class Split:
    """``n_tested`` counts each group of duplicates in ``test`` once."""

    train: Dataset
    validation: Dataset
    test: Dataset
    n_tested: int
    warnings: tuple[str, ...]


def split_data(data: Dataset, test: Dataset | None, seed: int) -> Split:
    """Hold out a validation split and, unless one is given, a test split."""
    both = data if test is None else _joined(data, test)
    groups, test_groups = np.split(duplicate_groups(both, seed=seed), [len(data.y)])
    firsts = np.unique(groups)
    # The order starts with one sample of each class, so training has them all.
    order = firsts[stratified_order(data.y[firsts], np.random.default_rng(seed))]
    spare = len(order) - len(np.unique(data.y[firsts]))
    if spare == len(order) - 1:
        raise InputError(f"{data.name} has only one class. A model needs two: check the labels.")
    if len(order) < MIN_DISTINCT or spare < len(order) / 2:
        raise InputError(
            f"{data.name} has {len(order):,} distinct samples of {len(order) - spare:,} classes. "
            f"Training and testing need at least {MIN_DISTINCT}, and two for each class. Check "
            "the label column, or add samples."
        )

    def rows(chosen: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(groups, chosen))

    warnings: list[str] = []
    if test is None:
        order, test_groups = np.split(order, [-min(int(TEST_SHARE * len(order)), MAX_TEST)])
        test = data.take(rows(test_groups))
    else:
        is_new = ~np.isin(test_groups, groups)
        test, warnings = _usable(data, test, is_new)
        test_groups = test_groups[is_new]
    held = min(int(VALIDATION_SHARE * len(order)), MAX_VALIDATION)
    train, validation = data.take(rows(order[:-held])), data.take(rows(order[-held:]))
    return Split(train, validation, test, len(np.unique(test_groups)), tuple(warnings))


def _joined(data: Dataset, test: Dataset) -> Dataset:
    check_units(test, data.X.max())
    X = np.concatenate([data.X, test.X])
    return Dataset(data.name, X, np.zeros(len(X), np.int64), data.classes, data.labels)


def _usable(data: Dataset, test: Dataset, is_new: np.ndarray) -> tuple[Dataset, list[str]]:
    """The test samples that repeat none of the data, under the data's class codes."""
    if not is_new.any():
        raise InputError(
            f"Every test sample of {test.name} is also a training sample. Give other test data."
        )
    warnings = []
    if shared := (~is_new).sum():
        warnings.append(f"Left out {shared:,} test sample(s) that repeat a training sample.")
    known = {name: code for code, name in enumerate(data.classes)}
    if unknown := [name for name in test.classes if name not in known]:
        warnings.append(
            f"Only the test split has the classes {name_list(unknown)}: they count as errors."
        )
    codes = np.array([known.get(name, UNKNOWN_CLASS) for name in test.classes])
    recoded = replace(test, y=codes[test.y], classes=data.classes, labels=data.labels)
    return recoded.take(is_new), warnings
