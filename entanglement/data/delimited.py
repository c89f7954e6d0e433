"""Reading CSV and TSV files as people and spreadsheets save them, one row at a time."""

import csv
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from entanglement.common.errors import InputError

MAX_BYTES = 1_000_000_000
PREVIEW_LINES = 50
# Commas come last: in a file that has either of the others, they may be decimal commas.
DELIMITERS = "\t;,"
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
TRUTH_VALUES = {"true": 1.0, "false": 0.0}


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table:
    """The named columns of a file, and its rows as text. Iterate over it once."""

    def __init__(self, path: Path, lines: Iterator[str], known_names: Collection[str]) -> None:
        self.path = path
        self.warnings: list[str] = []
        preview = list(itertools.islice(lines, PREVIEW_LINES))
        self._delimiter = max(DELIMITERS, key=lambda mark: _regular_lines(preview, mark))
        self._rows = _filled_rows(itertools.chain(preview, lines), self._delimiter)
        self.columns = self._read_header({name.casefold() for name in known_names})
        self._first_use: dict[str, str] = {}
        # The decimal mark that goes with the delimiter needs no proof; the other one does.
        self._decimal_marks = {"," if self._delimiter == ";" else "."}

    def __iter__(self) -> Iterator[Row]:
        """Each row that is not empty, with one stripped cell per column."""
        width = len(self.columns)
        for line, cells in self._rows:
            if len(cells) > width:
                raise InputError(
                    f"{self.path}, line {line} has {len(cells)} cells, but the header has {width}. "
                    f"Name every column, and quote any cell that holds {self._delimiter!r}."
                )
            yield Row(line, cells + [""] * (width - len(cells)))
        self._check_decimal_mark()

    def place(self, row: Row, column: int) -> str:
        return f"{self.path}, line {row.line}, column {self.columns[column]!r}"

    def text(self, row: Row, column: int) -> str:
        """A cell that must not be blank."""
        if not row.cells[column]:
            raise InputError(f"{self.place(row, column)} is blank. Fill it in or delete the row.")
        return row.cells[column]

    def numbers(self, row: Row, columns: Sequence[int]) -> np.ndarray:
        """Cells that must be finite numbers, with decimal points or decimal commas."""
        cells = [row.cells[column] for column in columns]
        joined = "".join(cells)
        for mark in ".,":
            if mark in joined:
                self._note_mark(mark, row, columns)
        if "," in joined:
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            values = np.array(cells, dtype=np.float64)
        except ValueError:
            values = np.array([_float_or_nan(cell) for cell in cells])
        if not np.isfinite(values).all():
            column = columns[int(np.isfinite(values).argmin())]
            raise InputError(
                f"{self.place(row, column)} holds {self.text(row, column)[:40]!r}, which is not "
                "a plain, finite number. Correct it, or delete the row or the column."
            )
        return values

    def _read_header(self, known_names: Collection[str]) -> list[str]:
        rows = list(itertools.islice(self._rows, PREVIEW_LINES))
        if len(rows) < 2:
            raise InputError(f"{self.path} is empty: it needs a header line and rows below it.")
        width = statistics.median_high(len(row.cells) for row in rows)
        start = next((n for n, row in enumerate(rows) if _spans_table(row.cells, width)), 0)
        line, header = rows[start]
        has_names = _are_names(header, known_names)
        if start and not has_names:
            raise InputError(
                f"{self.path}, line {line} has {len(header)} cells, but no line above it names "
                f"that many columns. Name every column, and quote any cell that holds "
                f"{self._delimiter!r}."
            )
        if start:
            self.warnings.append(f"{self.path}: skipped the text above the header on line {line}.")
        if not has_names:
            self.warnings.append(f"{self.path} has no header, so its columns are numbered from 0.")
        self._rows = itertools.chain(rows[start + has_names :], self._rows)
        return header if has_names else [str(number) for number in range(len(header))]

    def _note_mark(self, mark: str, row: Row, columns: Sequence[int]) -> None:
        if mark in self._first_use and mark in self._decimal_marks:
            return
        marked = {row.cells[n]: self.columns[n] for n in columns if mark in row.cells[n]}
        cell, column = next(iter(marked.items()))
        self._first_use.setdefault(mark, f"{cell!r} (line {row.line}, column {column!r})")
        if not all(map(THOUSANDS.fullmatch, marked)):
            self._decimal_marks.add(mark)

    def _check_decimal_mark(self) -> None:
        uses = " and ".join(self._first_use.values())
        remedy = "Save it with commas between cells, decimal points and no thousands separators."
        if len(self._first_use) > 1:
            raise InputError(f"{self.path} has both {uses}: its decimal mark is unclear. {remedy}")
        if self._first_use.keys() - self._decimal_marks:
            raise InputError(f"{self.path}: {uses} may show decimals or thousands. {remedy}")


@contextmanager
def open_table(path: Path, known_names: Collection[str] = ()) -> Iterator[Table]:
    """Open a UTF-8 table. A line with one of ``known_names`` is a header, even among numbers."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} is too large: {path.stat().st_size:,} bytes, where the limit for a text "
            f"table is {MAX_BYTES:,}. Pass a sample of it, or save it as .npz or .parquet."
        )
    try:
        with path.open(encoding="utf-8-sig", newline="") as lines:
            yield Table(path, lines, known_names)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise InputError(f"Can't read {path}: {error}. Look for an unclosed quote.") from error


def _regular_lines(lines: Sequence[str], delimiter: str) -> int:
    """How many lines ``delimiter`` cuts into the same number of cells."""
    marks = Counter(re.sub(r'"[^"]*"', "", line).count(delimiter) for line in lines)
    return max((count for width, count in marks.items() if width), default=0)


def _filled_rows(lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        cells = list(map(str.strip, record))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(reader.line_num, cells)


def _spans_table(cells: Sequence[str], width: int) -> bool:
    """Whether a line is too full to be a title."""
    return len(cells) >= width and 2 * sum(map(bool, cells)) >= width


def _are_names(cells: Sequence[str], known_names: Collection[str]) -> bool:
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    if any(cell.casefold() in known_names for cell in set(cells) - set(numbers)):
        return True
    is_pandas_default = len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))
    return is_pandas_default or 2 * len(numbers) < len(cells)


def _float_or_nan(cell: str) -> float:
    try:
        return float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return TRUTH_VALUES.get(cell.lower(), np.nan)
