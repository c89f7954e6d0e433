"""Writing a pruned set: as arrays, or in the form that its source has."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entanglement.common import path_text, write_csv
from entanglement.data import Dataset
from entanglement.pruning.records import Pruning

TEXT_TABLES = (".csv", ".tsv")
SUFFIXES = (".npz", *TEXT_TABLES, ".parquet", ".txt")


def suffixes_for(source: Any, dataset: Dataset) -> list[str]:
    """The kinds of file that can hold some of the samples of ``dataset``."""
    own = [suffix] if (suffix := _suffix(source)) in TEXT_TABLES else []
    if dataset.table and not dataset.table.file:
        own.append(".parquet")
    if dataset.files is not None:
        own.append(".txt")
    return list(dict.fromkeys([*own, ".csv", ".npz"]))


def write_arrays(path: Path, result: Pruning) -> None:
    # An array of objects would be stored as a pickle.
    y = result.y.astype(str) if result.y.dtype.hasobject else result.y
    with path.open("wb") as stream:
        np.savez(stream, X=result.X, y=y, source_rows=result.source_rows, is_copy=result.is_copy)


def write_subset(path: Path, source: Any, subset: Dataset, rows: np.ndarray) -> None:
    """Write a table's own rows, or a list of files or of row numbers."""
    suffix, labels = path.suffix.lower(), subset.labels[subset.y]
    if (
        subset.table
        and (file := subset.table.file)
        and suffix in TEXT_TABLES
        and suffix == _suffix(source)
    ):
        kept = (file.rows[row].text for row in subset.source_rows)
        path.write_bytes("".join([file.head, *kept]).encode())
    elif (table := subset.table_rows()) is not None:
        table = table if subset.encoding.label else table.assign(label=labels)
        _write_table(path, table)
    elif subset.files is None:
        write_csv(path, [{"row": row, "label": y} for row, y in zip(rows, labels, strict=True)])
    elif suffix == ".txt":
        path.write_bytes(b"".join(os.fsencode(file) + b"\n" for file in subset.files))
    else:
        files = zip(map(path_text, subset.files), labels, strict=True)
        write_csv(path, [{"file": file, "label": label} for file, label in files])


def _suffix(source: Any) -> str:
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else ""


def _write_table(path: Path, table: pd.DataFrame) -> None:
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    names = table.columns.astype(str)
    table.columns = names.where(~names.duplicated(), [f"{a}.{n}" for n, a in enumerate(names)])
    if path.suffix.lower() == ".parquet":
        table.to_parquet(path)
    else:
        write_csv(path, table.astype(object).where(table.notna(), None).to_dict("records"))
