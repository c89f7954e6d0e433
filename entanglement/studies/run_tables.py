"""Reading a table of runs, whether a study wrote it or a user did."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from entanglement.common import InputError, user_path
from entanglement.data import Table, read_table

FACTORS = ("entanglement", "intrinsic", "extrinsic")
RESPONSE = "sample_complexity"
CENSORED_CELLS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "censored")


def read_runs(source: Any) -> tuple[dict[str, np.ndarray], list[str]]:
    """The columns as floats, with NaN for a censored run, and the reader's warnings."""
    table = _table(source)
    return {
        name: table.numbers(place, CENSORED_CELLS if name == RESPONSE else ())
        for name, place in _find_columns(table.name, table.columns).items()
    }, table.warnings


def _table(source: Any) -> Table:
    if not isinstance(source, str | os.PathLike):
        try:
            return Table.of_frame("The table", pd.DataFrame(source))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Can't read a table from this {type(source).__name__} ({error}). Give a path, a "
                "DataFrame, a dict of columns or a list of rows."
            ) from error
    path = user_path(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name a table, such as `entangle study` writes.")
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise InputError(
            f"Can't read {path}: a table of runs is a .csv, .tsv, .xlsx or .parquet file."
        )
    return read_table(path, [*FACTORS, RESPONSE])


def _find_columns(name: str, columns: Sequence[str]) -> dict[str, int]:
    """The position of each column, the response last. Only the extrinsic one may be absent."""
    spellings = [re.sub(r"[\s-]+", "_", column.strip().casefold()) for column in columns]
    places = {}
    for wanted in (*FACTORS, RESPONSE):
        count = spellings.count(wanted)
        if count == 1:
            places[wanted] = spellings.index(wanted)
        elif count or wanted != "extrinsic":
            raise InputError(
                f"{name} has {'more than one' if count else 'no'} column {wanted!r}. It needs "
                f"entanglement, intrinsic and {RESPONSE}, and may have extrinsic. "
                f"Its columns are: {', '.join(columns[:20]) or 'none'}."
            )
    return places
