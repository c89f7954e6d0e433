"""Writing a pruned set: as arrays, or in the form that its source has."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entanglement.common import path_text, write_csv
from entanglement.data import Dataset
from entanglement.pruning.result import Pruning

TEXT_TABLES = (".csv", ".tsv")
SUFFIXES = (".npz", *TEXT_TABLES, ".parquet", ".txt")


def suffixes_for(source: Any, dataset: Dataset) -> list[str]:
    """The kinds of file that can hold some of the samples of ``dataset``."""
    own = [suffix] if (suffix := _text_suffix(source)) else []
    if dataset.table and not dataset.table.file:
        own.append(".parquet")
    if dataset.files is not None:
        own.append(".txt")
    return list(dict.fromkeys([*own, ".csv", ".npz"]))


def write_pruned(path: Path, result: Pruning, source: Any, dataset: Dataset) -> None:
    """Write the arrays, a table's own rows, or a list of files or of row numbers."""
    suffix = path.suffix.lower()
    if suffix == ".npz":
        # An array of objects would be stored as a pickle.
        y = result.y.astype(str) if result.y.dtype.hasobject else result.y
        with path.open("wb") as stream:
            np.savez(
                stream, X=result.X, y=y, source_rows=result.source_rows, is_copy=result.is_copy
            )
        return
    subset = dataset.take(result.samples.kept.to_numpy())
    if subset.table and (file := subset.table.file) and suffix == _text_suffix(source):
        kept = (file.rows[row].text for row in subset.source_rows)
        path.write_bytes("".join([file.head, *kept]).encode())
    elif (table := subset.table_rows()) is not None:
        _write_table(path, table if subset.encoding.label else table.assign(label=result.y))
    elif subset.files is not None and suffix == ".txt":
        path.write_bytes(b"".join(os.fsencode(file) + b"\n" for file in subset.files))
    else:
        key = "row" if subset.files is None else "file"
        names = result.source_rows if subset.files is None else map(path_text, subset.files)
        write_csv(path, [{key: name, "label": y} for name, y in zip(names, result.y, strict=True)])


def _text_suffix(source: Any) -> str | None:
    suffix = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None
    return suffix if suffix in TEXT_TABLES else None


def _write_table(path: Path, table: pd.DataFrame) -> None:
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    names = table.columns.astype(str)
    table.columns = names.where(~names.duplicated(), [f"{a}.{n}" for n, a in enumerate(names)])
    if path.suffix.lower() == ".parquet":
        table.to_parquet(path)
    else:
        write_csv(path, table.astype(object).where(table.notna(), None).to_dict("records"))
