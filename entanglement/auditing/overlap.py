"""The samples that a data set shares with its test set."""

import os
from typing import Any

from entanglement.auditing.inspection import MAX_ROWS
from entanglement.common import InputError, MissingSplit, canonical_name, user_path
from entanglement.data import Dataset, load_dataset


def load_test_set(
    against: Any, source: Any, dataset: Dataset, *, label: Any, split: str, **options: Any
) -> Dataset:
    """Read ``against`` as ``source`` was read into ``dataset``. It needs no labels.

    A named set, or the source itself once more, stands for its other split.
    """
    if isinstance(against, str | os.PathLike):
        is_path = isinstance(source, str | os.PathLike)
        is_source = is_path and user_path(source).resolve() == user_path(against).resolve()
        if is_source or canonical_name(str(against)):
            options["split"] = "test" if split.lower() == "train" else "train"
        if str(against).lower().endswith(".npy") and not str(label).lower().endswith(".npy"):
            options["label"] = label  # a column of labels must not be read as a feature
    try:
        test = load_dataset(against, like=dataset, need_labels=False, **options)
    except MissingSplit as error:
        raise InputError(
            f"{against} has no other split. Give --against the test set's own path."
        ) from error
    if test.table and test.table.file:  # an empty row needs a prediction, but is no test sample
        test = test.take([test.table.file.rows[row].filled > 0 for row in test.source_rows])
    if len(test.y) > MAX_ROWS:
        raise InputError(
            f"{test.name} has {len(test.y):,} samples, and the limit is {MAX_ROWS:,}. "
            "Pass a part of it."
        )
    return test
