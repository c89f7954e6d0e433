"""Finding the table in a CSV or TSV file as people and spreadsheets save it. pandas reads it."""

import csv
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import IO, Any

import pandas as pd

from entanglement.common.errors import InputError
from entanglement.data.cells import NUMBER, THOUSANDS
from entanglement.data.headers import PREVIEW_LINES, Row, find_header

# Commas come last: in a file that has either of the others, they may be decimal commas.
DELIMITERS = "\t;,"
TOTALS = ("total", "totals", "grand total")


class _StrayQuote(InputError):
    """A quote has swallowed the end of its line."""


class Delimited:
    """The layout of the text that ``opener`` gives: its columns, and the line of each row."""

    def __init__(self, name: str, opener: Callable[[], IO[str]], known: Collection[str]) -> None:
        self.name, self._opener = name, opener
        with opener() as stream:
            uncommented = (line for line in stream if not line.startswith("#"))
            preview = list(itertools.islice(uncommented, PREVIEW_LINES))
        self.delimiter = max(DELIMITERS, key=lambda mark: _regular_lines(preview, mark))
        self.decimal = _decimal_mark(preview) if self.delimiter == ";" else "."
        self._dialect: dict[str, Any] = {"delimiter": self.delimiter, "skipinitialspace": True}
        try:
            self._survey(known)
        except _StrayQuote as error:
            if self.delimiter != "\t":
                raise
            self._dialect["quoting"] = csv.QUOTE_NONE  # as in most tab-separated files of text
            self._survey(known)
            self.warnings.append(
                f"{error.args[0].partition('. ')[0]}, so quotes were read as text."
            )

    def read(self, as_text: Collection[int]) -> pd.DataFrame:
        """The cells, by line and column number. Columns of plain numbers come as numbers."""
        cells = self._parse(as_text)
        # Among these are columns whose type changed from one of pandas' chunks to the next.
        mixed = {n for n, kind in cells.dtypes.items() if kind == "object"}
        return cells if mixed <= set(as_text) else self._parse({*as_text, *mixed})

    def _parse(self, as_text: Collection[int]) -> pd.DataFrame:
        with self._opener() as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            # pandas 3.1 retires the option, without which earlier ones misread the last digit.
            warnings.filterwarnings("ignore", ".*float_precision")
            for _ in range(self._start - 1):
                stream.readline()
            cells = pd.read_csv(
                stream,
                skip_blank_lines=False,
                names=range(self._widest),
                converters=dict.fromkeys(as_text, str),  # dtype= is slow on thousands of columns
                index_col=False,
                keep_default_na=False,
                na_values=[""],
                float_precision="round_trip",
                decimal=self.decimal,
                **self._dialect,
            )
        if len(self._lines) < len(cells):
            cells = cells.iloc[list(self._lines)]
        return cells.iloc[:, : len(self.columns)].set_axis(list(self._lines.values()))

    def _survey(self, known: Collection[str]) -> None:
        """Go through every row once, since pandas would skip or join faulty ones in silence."""
        self._widest = 0
        filled = (row for row in self._rows() if row.cells)
        self.columns, self._start, self.warnings = find_header(self.name, filled, known)
        self._lines: dict[int, int] = {}
        totals: list[int] = []
        width, rows = len(self.columns), (row for row in self._rows() if row.line >= self._start)
        for record, (line, cells) in enumerate(rows):
            if len(cells) > width:
                raise InputError(
                    f"{self.name}, line {line} has {len(cells)} cells, but the header has {width}. "
                    f"Name every column, and quote any cell that holds {self.delimiter!r}."
                )
            if cells:
                self._lines[record] = line
                totals += [record] * (next(filter(None, cells)).strip(": ").casefold() in TOTALS)
        has_totals = len(self._lines) > 1 and totals == [max(self._lines)]
        self.totals_line = self._lines.pop(*totals) if has_totals else None
        if has_totals:
            self.warnings.append(f"{self.name}: skipped the totals on line {self.totals_line}.")

    def _rows(self) -> Iterator[Row]:
        """Each record, without the empty cells at its end."""
        with self._opener() as stream:
            lines, copies = itertools.tee(stream)
            reader, done = csv.reader(itertools.chain(lines, ["\n"]), **self._dialect), 0
            try:
                for cells in reader:
                    spanned = list(itertools.islice(copies, reader.line_num - done))
                    if reader.line_num - done > 1:
                        self._check_quotes(spanned, len(cells))
                    self._widest = max(self._widest, len(cells))
                    while cells and not cells[-1].strip().strip("`"):
                        cells.pop()
                    yield Row(done + 1, cells)
                    done = reader.line_num
            except csv.Error as error:
                if reader.line_num - done == 1:
                    raise InputError(
                        f"Can't read {self.name}, line {done + 1}: {error}. Save it as .parquet."
                    ) from error
                raise _StrayQuote(
                    f"{self.name}, line {done + 1} opens a quote that is not closed. "
                    "Close it or delete it."
                ) from error

    def _check_quotes(self, lines: list[str], width: int) -> None:
        """A cell may span lines, if its quotes are in order and those lines are not rows."""
        list(csv.reader(lines, strict=True, **self._dialect))
        marks = [line.count(self.delimiter) for line in lines]
        if set(marks) == {width - 1} and sum(marks) >= 4:
            raise csv.Error


def _decimal_mark(lines: Sequence[str]) -> str:
    """The mark that some cell between semicolons proves. With none, such numbers stay text."""
    cells = [cell.strip() for line in lines for cell in line.split(";")]
    proof = "".join(c for c in cells if NUMBER.fullmatch(c) and not THOUSANDS.fullmatch(c))
    return next((mark for mark in ",." if mark in proof), "\a")


def _regular_lines(lines: Sequence[str], delimiter: str) -> int:
    """How many lines ``delimiter`` cuts into the same number of cells.

    ``csv.Sniffer`` finds no delimiter below a title or a ``sep=;`` line: 2 of the tests' 14 forms.
    """
    marks = Counter(re.sub(r'"[^"]*"', "", line).count(delimiter) for line in lines)
    return max((count for width, count in marks.items() if width), default=0)
