"""Accuracies from a CSV or TSV table."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from entanglement.common.errors import InputError
from entanglement.data.delimited import Row, Table, open_table
from nasprobe.truth.record import Truth


def read_table(path: Path, task: str) -> Truth:
    """Read every row: one that can't be read is an error, so that no cell is dropped."""
    with open_table(path, (task, "accuracy", "arch", "index", "ops")) as table:
        column = _column(table, task)
        column = _column(table, "accuracy") if column is None else column
        if column is None:
            raise InputError(
                f"{path} has no column {task!r} or 'accuracy'. Rename a column, or choose "
                f"another --task. Its columns are: {', '.join(table.columns)}."
            )
        arch = _arch_reader(table)
        archs, values = zip(
            *((arch(row), _accuracy(table, row, column)) for row in table), strict=True
        )

    accuracies, warnings = np.array(values), table.warnings
    if accuracies.max() <= 1:
        accuracies *= 100
        warnings.append(f"No accuracy in {path} is above 1, so they were read as fractions.")
    if repeated := [text for text, count in Counter(archs).items() if count > 1]:
        warnings.append(
            f"{path} lists {len(repeated):,} architecture(s) more than once, such as "
            f"{repeated[0]}. Every row counts."
        )
    return Truth(archs, accuracies, f"column {table.columns[column]!r}", str(path), tuple(warnings))


def _column(table: Table, name: str) -> int | None:
    found = [n for n, column in enumerate(table.columns) if column.casefold() == name.casefold()]
    if len(found) > 1:
        raise InputError(f"{table.path} has more than one column {name!r}. Keep one of them.")
    return found[0] if found else None


def _arch_reader(table: Table) -> Callable[[Row], str]:
    if (arch := _column(table, "arch")) is not None:
        return lambda row: table.text(row, arch)
    ops, edges = _column(table, "ops"), _column(table, "edges")
    if ops is not None and edges is not None:
        return lambda row: f"{table.text(row, ops)}:{_edges(table.text(row, edges))}"
    if (index := _column(table, "index")) is not None:
        return lambda row: _index(table, row, index)
    raise InputError(
        f"{table.path} needs a column 'arch', a column 'index', or the columns 'ops' and 'edges'. "
        f"Its columns are: {', '.join(table.columns)}."
    )


def _edges(text: str) -> str:
    # A spreadsheet saves the lone edge 01 as the number 1.
    return ",".join(edge.zfill(2) for edge in re.split(r"[\s,]+", text))


def _index(table: Table, row: Row, column: int) -> str:
    # pandas may write 12 as 12.0, whereas 12.000 may be twelve thousand.
    if whole := re.fullmatch(r"(\d+)([.,]00?)?", table.text(row, column)):
        return str(int(whole[1]))
    raise InputError(
        f"{table.place(row, column)} holds {row.cells[column]!r}. An index is digits only."
    )


def _accuracy(table: Table, row: Row, column: int) -> float:
    row.cells[column] = row.cells[column].removesuffix("%").rstrip()
    (value,) = table.numbers(row, [column])
    if not 0 <= value <= 100:
        raise InputError(
            f"{table.place(row, column)} holds {row.cells[column]!r}. "
            "An accuracy is a percentage, from 0 to 100."
        )
    return value
