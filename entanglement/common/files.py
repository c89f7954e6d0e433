"""Writing results: atomically, as strict JSON, or as CSV that spreadsheets read as text."""

import csv
import dataclasses
import json
import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from entanglement.common.errors import InputError
from entanglement.common.paths import check_apart, user_path
from entanglement.common.scratch import scratch_folder, writing

RESULT_SUFFIXES = (".csv", ".json")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def checked_output(
    path: str | os.PathLike | None, suffixes: Collection[str], inputs: Collection[object] = ()
) -> Path | None:
    """Refuse, before any work is done, an output that can't be written or that is an input."""
    if path is None:
        return None
    path = user_path(path)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Can't write {path}: its name must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"Can't write {path}: it is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"Can't write {path}: the folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Can't write {path}: the folder {path.parent} is read-only.")
    check_apart(path, inputs)
    return path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces ``path`` only on success."""
    with writing(path), scratch_folder(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)


def plain(value: Any) -> Any:
    """Turn records, arrays and paths into JSON's types. A non-finite number becomes ``None``."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return [plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {item.name: plain(getattr(value, item.name)) for item in dataclasses.fields(value)}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return plain(value.tolist()) if hasattr(value, "tolist") else value


def to_json(value: Any) -> str:
    return json.dumps(plain(value), indent=2, allow_nan=False)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write ``rows`` under the union of their keys. Missing values are left empty."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as stream:
        # The writer quotes a carriage return only if its own lines end in one.
        writer = csv.writer(SimpleNamespace(write=lambda row: stream.write(row[:-2] + "\n")))
        writer.writerow(map(_spreadsheet_cell, columns))
        writer.writerows([_spreadsheet_cell(row.get(key)) for key in columns] for row in rows)


def write_result(path: Path | None, result: Any, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write ``rows`` to a .csv file, or the whole ``result`` to a .json one."""
    if path and path.suffix.lower() == ".csv":
        write_csv(path, list(rows))
    elif path:
        write_text(path, to_json(result) + "\n")


def _spreadsheet_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    value = plain(value)
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return value if NEGATIVE_NUMBER.fullmatch(value) else f"'{value}"
    return value
