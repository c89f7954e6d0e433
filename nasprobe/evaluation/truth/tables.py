"""Accuracies, or any other metric, from a table."""

import re
from pathlib import Path

import pandas as pd

from entanglement.common import InputError
from entanglement.data import Table, read_table
from nasprobe.evaluation.arch_files import (
    ARCH_COLUMNS,
    archs_in,
    find_column,
    is_text,
    whole_number,
)
from nasprobe.evaluation.truth.record import Truth
from nasprobe.inputs.tasks import TASKS

LOWER_IS_BETTER = re.compile(r"loss|err|perplexity|ppl|mse|mae", re.IGNORECASE)


def read_truth_table(source: Path | pd.DataFrame, task: str, metric: str | None) -> Truth:
    """Read every row: one that can't be read is an error, so that no cell is dropped."""
    names = (task, "accuracy") if metric is None else (metric,)
    if isinstance(source, Path):
        table = read_table(source, (*names, *ARCH_COLUMNS))
    else:
        table = Table.of_frame("the table", source)
    if table.cells.empty:
        raise InputError(f"{table.name} is empty: it needs a row for each trained network.")
    named, warnings = find_column(table, *names), list(table.warnings)
    archs, used = archs_in(table, [] if named is None else [named])
    index = find_column(table, "index")
    column = _only_metric(table, [*used, index]) if named is None and metric is None else named
    if column is None:
        raise InputError(
            f"{table.name} has no column {' or '.join(map(repr, names))}. Name the one that holds "
            f"the results with --metric. Its columns are: {', '.join(table.columns)}."
        )
    name, values = table.columns[column], table.numbers(column).astype(float)
    if LOWER_IS_BETTER.search(name) and values.min() >= 0:
        warnings.append(f"A higher {name!r} was read as better. If lower is, negate the column.")
    indices = [] if index is None or index in used else list(table.text(index, blanks=True))
    return Truth(
        tuple(archs),
        values,
        f"column {name!r}",
        table.name,
        tuple(warnings),
        lines=tuple(table.lines) if table.file else (),
        indices=tuple(map(whole_number, indices)),
        is_accuracy=metric is None and named is not None,
    )


def _only_metric(table: Table, taken: list[int | None]) -> int | None:
    """The one column of numbers that is left, unless it belongs to another task."""
    left = [
        column
        for column, name in enumerate(table.columns)
        if name and column not in taken and not is_text(table, column)
    ]
    is_of_task = any(find_column(table, task) in left for task in TASKS)
    return left[0] if len(left) == 1 and not is_of_task else None
