"""From tables (text files, Parquet files and DataFrames) to a ``Dataset``."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common.errors import InputError
from entanglement.common.files import FORMULA_STARTS
from entanglement.data.arrays import from_arrays
from entanglement.data.dataset import Dataset
from entanglement.data.delimited import NUMBER, open_table
from entanglement.data.limits import check_size

USUAL_LABELS = ("label", "labels", "class", "target")
UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")
SHORTEST_ROW_COUNTER = 10


def read_csv(path: Path, label: object, need_labels: bool) -> Dataset:
    with open_table(path, USUAL_LABELS if label is None else [str(label)]) as table:
        target = label_column(str(path), table.columns, label, need_labels)
        features = _feature_columns(str(path), table.columns, target)
        vectors, labels = [], []
        for row in table:
            vectors.append(table.numbers(row, features))
            if target is not None:
                labels.append(table.text(row, target))
    y = None if target is None else _typed_labels(labels)
    data = from_arrays(str(path), np.array(vectors), y, need_labels=need_labels)
    return _described(replace(data, warnings=tuple(table.warnings)), table.columns, features)


def read_parquet(path: Path, label: object, need_labels: bool) -> Dataset:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_size(str(path), (file.metadata.num_rows, file.metadata.num_columns))
            frame = file.read().to_pandas()
    except pyarrow.ArrowException as error:
        raise InputError(f"Can't read {path} as Parquet ({error}). Save it again.") from error
    return from_frame(str(path), frame, None, label, need_labels)


def from_frame(name: str, frame: Any, y: Any, label: object, need_labels: bool) -> Dataset:
    """A DataFrame's columns are the features, less the label's. Its index is not a feature."""
    check_size(name, frame.shape)
    if label is not None and label in frame.index.names and label not in frame.columns:
        frame = frame.reset_index(label)
    names = [str(column) for column in frame.columns]
    target = label_column(name, names, label, need_labels) if y is None else None
    if target is not None:
        y = frame.iloc[:, target]
    features = _feature_columns(name, names, target)
    columns = [_frame_column(name, frame.iloc[:, column]) for column in features]
    data = from_arrays(name, np.column_stack(columns), y, need_labels=need_labels)
    if target is None and y is not None:
        given = data.labels[data.y]
        warnings = [
            f"{name}: the column {names[n]!r} equals the labels, and gives them away. Drop it."
            for n, column in zip(features, columns, strict=True)
            if np.array_equal(column, given)
        ]
        data = replace(data, warnings=tuple(warnings))
    return _described(data, names, features)


def label_column(name: str, columns: Sequence[str], label: object, required: bool) -> int | None:
    """The position of the column named or numbered ``label``; by default, of a usual name."""
    text = str(label).strip()
    wanted = USUAL_LABELS if label is None else (text.casefold(),)
    found = [n for n, column in enumerate(columns) if label is not None and column == text]
    found = found or [n for n, column in enumerate(columns) if column.casefold() in wanted]
    if len(found) == 1:
        return found[0]
    if not found and re.fullmatch(r"-?\d+", text) and -len(columns) <= int(text) < len(columns):
        return int(text) % len(columns)
    if label is None and not required:
        return None
    shown = columns if len(columns) <= 20 else [*columns[:10], "...", *columns[-10:]]
    problem = f"{name} has {'more than one' if found else 'no'} column {text!r}."
    raise InputError(
        f"{f'Which column of {name} holds the classes?' if label is None else problem} "
        f"Give --label its name, or its number from 0 (-1 is the last). "
        f"The columns are: {', '.join(shown)}."
    )


def _feature_columns(name: str, columns: Sequence[str], target: int | None) -> list[int]:
    features = [n for n, text in enumerate(columns) if n != target and not UNNAMED.fullmatch(text)]
    if not features:
        raise InputError(
            f"{name} has no column of features. Separate columns by commas, semicolons or tabs."
        )
    return features


def _frame_column(name: str, column: Any) -> np.ndarray:
    """A column as finite floats; a column of equal-length vectors gives one column for each."""
    import pandas as pd

    if len(column) and np.ndim(column.iloc[0]) == 1:
        return from_arrays(
            f"{name}, column {column.name!r}", list(column), None, need_labels=False
        ).X
    numbers = column
    if column.dtype.kind not in "biuf":
        numbers = pd.to_numeric(column.astype(str), errors="coerce")
    dtype = np.float32 if numbers.dtype == np.float32 else np.float64
    values = numbers.to_numpy(dtype=dtype, na_value=np.nan)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        raise InputError(
            f"{name}, row {row} (counting from 0), column {column.name!r} holds "
            f"{str(column.iloc[row])[:40]!r}, which is not a finite number. "
            "Correct it, or drop the row or the column."
        )
    return values


def _typed_labels(cells: Sequence[str]) -> np.ndarray:
    """Numbers, unless that would lose something, as it would with 007, or 1.1 beside 1.10."""
    cells = [unicodedata.normalize("NFC", cell) for cell in cells]
    spellings = set(cells)
    if all(NUMBER.fullmatch(cell) and not re.match(r"0\d|\d{16}", cell) for cell in spellings):
        values = np.array([cell.replace(",", ".") for cell in cells], dtype=np.float64)
        if (values % 1 == 0).all() and (np.abs(values) < 2**53).all():
            return values.astype(np.int64)
        if len(set(values)) == len(spellings):
            return values
    # Our own CSV files put an apostrophe before text that a spreadsheet would run.
    escapes = tuple(f"'{start}" for start in FORMULA_STARTS)
    return np.array([cell[1:] if cell.startswith(escapes) else cell for cell in cells])


def _described(data: Dataset, columns: Sequence[str], features: Sequence[int]) -> Dataset:
    """Add the columns' names, and warnings about what a table may hold by accident."""
    names = tuple(columns[column] for column in features)
    warnings = list(data.warnings)
    if any(UNNAMED.fullmatch(column) for column in columns):
        warnings.append(f"{data.name}: left out the columns with no name, such as a pandas index.")
    if len(data.X) >= SHORTEST_ROW_COUNTER and (np.diff(data.X[:, 0]) == 1).all():
        warnings.append(
            f"{data.name}: the column {names[0]!r} counts the rows. If it is not a feature, "
            "delete it: in a table sorted by class it gives the class away."
        )
    if alike := _lookalikes(data.classes):
        warnings.append(f"{data.name}: {alike} look alike, but count as different classes.")
    is_one_each = len(names) == data.X.shape[1]
    return replace(data, feature_names=names if is_one_each else None, warnings=tuple(warnings))


def _lookalikes(classes: Sequence[str]) -> str | None:
    seen: dict[str, str] = {}
    for name in classes:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip(". "), name)
        if first != name:
            return f"{first!r} and {name!r}"
    return None
