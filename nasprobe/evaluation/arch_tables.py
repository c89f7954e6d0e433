"""Architectures that a file lists, alone or in a table with their trained results."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from entanglement.common import InputError
from entanglement.data import PREVIEW_LINES, Table, bare_number, read_table
from nasprobe.inputs.tasks import TASKS
from nasprobe.registry import SPACES, import_model
from nasprobe.spaces.space import Space, get_space

STRING_COLUMNS = ("arch", "architecture", "arch_str", "genotype")
ARCH_COLUMNS = (*STRING_COLUMNS, "index", "ops", "edges")
HEADER = re.compile(rf"(^|[,;\t])[\s\"]*({'|'.join(ARCH_COLUMNS)})[\s\"]*($|[,;\t])", re.IGNORECASE)
BINARY_TABLES = (".xlsx", ".xls", ".ods", ".parquet")
TABLE_SUFFIXES = (".csv", ".tsv", *BINARY_TABLES)
NB101_CELL = re.compile(r"i[13m]*o:", re.IGNORECASE)
NB201_CELL = re.compile(r"~\d|conv_\dx\d|skip_connect|avg_pool")
FACTORY = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*(\(.*\))?")
LOWER_IS_BETTER = re.compile(r"loss|err|perplexity|ppl|mse|mae", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Truth:
    """Architectures and their trained accuracies on one task.

    Attributes:
        archs: Each architecture as it was written: a space's string, an index, or a factory.
        accuracies: In the same order. Any metric where higher is better.
        split: What the accuracy is, in plain words.
        source: Where it was read from.
        warnings: What the user should know about how the source was read.
        lines: Each architecture's line, if the source is a text file.
        indices: The column ``index``, if it was there and the architectures came from another.
        is_accuracy: False if the column was named by the user, or has the name of another metric.
    """

    archs: tuple[str, ...] = field(repr=False)
    accuracies: np.ndarray = field(repr=False)
    split: str
    source: str
    warnings: tuple[str, ...] = ()
    lines: tuple[int, ...] = field(default=(), repr=False)
    indices: tuple[int | None, ...] = field(default=(), repr=False)
    is_accuracy: bool = True

    def networks(
        self, space: Space, rows: Sequence[int] | None = None
    ) -> tuple[list[str | nn.Module], list[str]]:
        """What a scorer takes for each of ``rows``, and all the warnings.

        A row that the space refuses, and that is written ``package.module:factory``, is imported
        and called. Every row is parsed, so that a bad one is an error whichever are asked for.
        """
        archs, parse = self.archs, partial(_parsed, space)
        parsed = [_at(self.place(row), parse, arch) for row, arch in enumerate(archs)]
        wanted = range(len(parsed)) if rows is None else rows
        networks = [parsed[row] or _at(self.place(row), import_model, archs[row]) for row in wanted]
        return networks, [*self.warnings, *self._repeats(parsed), *self._conflicts(space, parsed)]

    @property
    def likely_space(self) -> str:
        """The first built-in space that takes the first row, or else the nearest benchmark."""
        for name in SPACES:
            with suppress(InputError):
                get_space(name).parse(self.archs[0])
                return name
        return "nb101" if NB101_CELL.match(self.archs[0]) else "nb201"

    def in_percent(self) -> Truth:
        """Accuracies are given in percent. Any other metric stays as it is."""
        values = self.accuracies
        outside = np.flatnonzero((values < 0) | (values > 100))
        if not self.is_accuracy or 2 * len(outside) > len(values):
            return replace(self, is_accuracy=False)
        if len(outside):
            note = f"{self.place(outside[0])}: {values[outside[0]]:g} is no percentage."
            warnings = *self.warnings, f"{note} Is it a slip?"
            return replace(self, is_accuracy=False, warnings=warnings)
        if values.max() <= 1:
            note = f"No accuracy in {self.source} is above 1, so they were read as fractions."
            return replace(self, accuracies=100 * values, warnings=(*self.warnings, note))
        return self

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}" if self.lines else self.source

    def _repeats(self, parsed: list[str | None]) -> list[str]:
        counts = Counter(arch or text for arch, text in zip(parsed, self.archs, strict=True))
        if not (repeated := [arch for arch, count in counts.items() if count > 1]):
            return []
        return [
            f"{self.source} lists {len(repeated):,} architecture(s) more than once, such as "
            f"{repeated[0]}. Every row counts."
        ]

    def _conflicts(self, space: Space, parsed: list[str | None]) -> list[str]:
        pairs = zip(parsed, self.indices, strict=False)
        conflicts = [
            (row, given, official)
            for row, (arch, given) in enumerate(pairs)
            if arch and given is not None
            if (official := space.official_index(arch)) not in (None, given)
        ]
        if not conflicts:
            return []
        row, given, official = conflicts[0]
        return [
            f"The column 'index' conflicts with the architectures in {len(conflicts):,} row(s), "
            f"and was not used. In {self.place(row)}, it is {given}, but the architecture's "
            f"official index is {official}."
        ]


def read_archs(path: Path, parse: Callable[[str], str]) -> list[str]:
    """Every architecture in the file, through ``parse``. An error names the line."""
    if path.suffix.lower() == ".json":
        raise InputError(f"Can't read {path}: give one architecture a line, or a .csv table.")
    is_binary = path.suffix.lower() in BINARY_TABLES
    listed = [] if is_binary else _lines(path)
    if is_binary or any(HEADER.search(text) for _, text in listed[:PREVIEW_LINES]):
        table = read_table(path, ARCH_COLUMNS)
        listed = list(zip(table.lines, _archs_in(table)[0], strict=True))
    if not listed:
        raise InputError(f"{path} lists no architecture. Write one on each line.")
    return [_at(f"{path}, line {line}", parse, text) for line, text in listed]


def _at(place: str, read: Callable[[str], Any], text: str) -> Any:
    """``read(text)``, with an error that names the place."""
    try:
        return read(text)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def _parsed(space: Space, text: str) -> str | None:
    """``None`` for a factory."""
    try:
        return space.parse(text)
    except InputError:
        if FACTORY.fullmatch(text):
            return None
        raise


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    texts = (line.partition("#")[0].strip().strip("\"',") for line in lines)
    return [(number, text) for number, text in enumerate(texts, start=1) if text]


def read_results(source: Path | pd.DataFrame, task: str, metric: str | None) -> Truth:
    """Read every row: one that can't be read is an error, so that no cell is dropped."""
    names = (task, "accuracy") if metric is None else (metric,)
    if isinstance(source, Path):
        table = read_table(source, (*names, *ARCH_COLUMNS))
    else:
        table = Table.of_frame("the table", source)
    if table.cells.empty:
        raise InputError(f"{table.name} is empty: it needs a row for each trained network.")
    named, warnings = _column(table, *names), list(table.warnings)
    archs, used = _archs_in(table, [] if named is None else [named])
    index = _column(table, "index")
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
        indices=tuple(map(_whole_number, indices)),
        is_accuracy=metric is None and named is not None,
    )


def _only_metric(table: Table, taken: list[int | None]) -> int | None:
    """The one column of numbers that is left, unless it belongs to another task."""
    left = [
        column
        for column, name in enumerate(table.columns)
        if name and column not in taken and not _is_text(table, column)
    ]
    is_of_task = any(_column(table, task) in left for task in TASKS)
    return left[0] if len(left) == 1 and not is_of_task else None


def _column(table: Table, *names: str) -> int | None:
    """The first of ``names`` that the table has, in any letter case."""
    for name in names:
        places = [n for n, other in enumerate(table.columns) if other.casefold() == name.casefold()]
        if len(places) > 1:
            raise InputError(f"{table.name} has more than one column {name!r}. Keep one of them.")
        if places:
            return places[0]
    return None


def _is_text(table: Table, column: int) -> bool:
    """Whether most of the column's first cells are neither numbers nor blank."""
    cells = table.text(column, blanks=True)[:PREVIEW_LINES]
    return 2 * sum(bool(cell) and bare_number(cell) is None for cell in cells) > len(cells)


def _archs_in(table: Table, taken: Collection[int] = ()) -> tuple[list[str], list[int]]:
    """Each row's architecture, and the columns that it came from. Strings win over an index."""
    if (arch := _column(table, *STRING_COLUMNS)) is not None:
        return list(table.text(arch)), [arch]
    ops, edges = _column(table, "ops"), _column(table, "edges")
    if ops is not None and edges is not None:
        graphs = zip(table.text(ops), map(_edges, table.text(edges)), strict=True)
        return [":".join(graph) for graph in graphs], [ops, edges]
    texts = [n for n in range(len(table.columns)) if n not in taken and _is_text(table, n)]
    known = [n for n in texts if _is_known(table.text(n, blanks=True)[0])]
    index = _column(table, "index")
    if index is not None and not known:
        numbers = [_whole_number(cell) for cell in table.text(index)]
        table.refuse(index, [number is None for number in numbers], ". An index is digits only.")
        return list(map(str, numbers)), [index]
    if len(columns := known or texts) == 1:
        return list(table.text(columns[0])), columns
    raise InputError(
        f"{table.name} needs a column 'arch', a column 'index', or the columns 'ops' and 'edges'. "
        f"Its columns are: {', '.join(table.columns)}."
    )


def _is_known(text: str) -> bool:
    return bool(NB201_CELL.search(text) or NB101_CELL.match(text) or FACTORY.fullmatch(text))


def _edges(text: str) -> str:
    # A spreadsheet saves the lone edge 01 as the number 1.
    return ",".join(edge.zfill(2) for edge in re.split(r"[\s,]+", text))


def _whole_number(cell: str) -> int | None:
    # pandas may write 12 as 12.0, whereas 12.000 may be twelve thousand.
    match = re.fullmatch(r"(\d+)([.,]00?)?", cell)
    return int(match[1]) if match else None
