"""Text as people write it: blanks, numbers and categories in a cell, and the rows of a CSV."""

import itertools
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from entanglement.common import FORMULA_STARTS, InputError

BLANKS = ("", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "none", "?", ".", "-", "\u2013")
TRUTH_VALUES = {"true": "1", "false": "0"}
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(([.,])\d{3})(\2\d{3})*")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*([.,]\d+)?")
_DECORATION = re.compile(r"\s*[%$\u20ac\u00a3\u00a5]\s*|(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_ACCOUNTANTS_MINUS = re.compile(r"^\(([\d.,]+)\)$|^([\d.,]+)-$")
PREVIEW_LINES, PREVIEW_CHARACTERS = 50, 1_000_000
QUOTED = re.compile(r'(?<![^,;\t\r\n]) *"(?>(?:[^"]+|"")*)"')  # a cell, by any delimiter
NO_QUOTES = "(?!)"
LINE_END = re.compile(r"\r\n?|\n")
TOTALS = re.compile(r"""(?i)[\s,;"]*(grand )?totals?[ :"]*[,;\t]""")


def clean(cell: str) -> str:
    """A cell without padding, and without the apostrophe that keeps a formula from running."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell[:1] == "'" and cell.startswith(FORMULA_STARTS, 1) else cell


def spelling(cell: str) -> str:
    """What ``Male``, ``male`` and ``MALE.`` have in common. One letter's case may be a code."""
    plain = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    return plain.rstrip(". ") if len(cell) > 1 else cell


def matches(cells: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each cell's place in ``known``: -1 if it is new, and -2 if it could be two of them."""

    def unpadded(cell: str) -> str:
        return TRUTH_VALUES.get(cell.lower()) or re.sub(r"^0+(?=\d[\d.]*$)", "", cell)

    def as_parsed(name: str) -> str:  # pandas and spreadsheets read 01 as 1, and 2.50 as 2.5
        is_number = NUMBER.fullmatch(name) and "," not in name
        return f"{float(name):.15g}" if is_number else unpadded(name)

    places = [-1] * len(cells)
    for of_cell, of_known in (unpadded, as_parsed), (spelling, spelling), (str, str):
        counts = Counter(keys := list(map(of_known, known)))
        closer = {key: n if counts[key] == 1 else -2 for n, key in enumerate(keys)}
        places = [closer.get(of_cell(cell), n) for cell, n in zip(cells, places, strict=True)]
    return places


def bare_number(cell: str) -> str | None:
    """The number in a cell, without currency, percent sign or spaces; ``None`` if it is text."""
    if NUMBER.fullmatch(cell):
        return cell
    bare = _DECORATION.sub("", unicodedata.normalize("NFKC", cell)).replace("\N{MINUS SIGN}", "-")
    bare = _ACCOUNTANTS_MINUS.sub(r"-\1\2", bare)
    is_number = NUMBER.fullmatch(bare) or _GROUPED.fullmatch(bare)
    return bare if is_number else TRUTH_VALUES.get(cell.lower())


class Row(NamedTuple):
    """A row as written: it has ``width`` cells, and those after the first ``filled`` are blank."""

    line: int
    text: str
    width: int
    filled: int


class Delimited:
    """The ``columns`` of a CSV text, its ``rows``, and the ``head`` that stands above them.

    The rows are counted out here, since pandas pads a short one and joins those that a stray
    quote spans, in silence. ``are_new`` says that they are new samples, so that blank ones count.
    """

    def __init__(
        self, name: str, text: str, known: Collection[str], are_new: bool, columns: list[str] | None
    ) -> None:
        """``columns`` is ``None`` for a user's text. Any other has commas, and may name them."""
        body = text.removeprefix("\ufeff")
        lines = LINE_END.split(QUOTED.sub("", body[:PREVIEW_CHARACTERS]))
        preview = [line for line in lines if line[:1] not in ("", "#")][:PREVIEW_LINES]
        # Commas come last: in a file that has either of the others, they may be decimal commas.
        marks = "\t;," if columns is None else ","
        self.delimiter = mark = max(marks, key=lambda mark: _regular_lines(preview, mark))
        # Between semicolons, numbers stay text unless some cell proves the decimal mark.
        cells = (cell.strip() for line in preview for cell in line.split(";"))
        proof = "".join(c for c in cells if NUMBER.fullmatch(c) and not THOUSANDS.fullmatch(c))
        self.decimal = next((m for m in ",." if m in proof), "\a") if mark == ";" else "."
        self.name, self.warnings = name, list[str]()
        self._quoted = QUOTED.pattern.replace(",;\\t", mark)
        try:
            rows = list(self._cut(body))
        except InputError as error:
            if mark != "\t":
                raise
            self._quoted = NO_QUOTES  # as in most tab-separated files of text
            self.warnings.append(f"{str(error).partition('. ')[0]}, so quotes were read as text.")
            rows = list(self._cut(body))
        self.columns, start = (columns, 0) if columns else self._header(rows, known)
        self.head = text[: len(text) - sum(len(row.text) for row in rows[start:])]
        self.rows = self._samples(rows[start:], len(self.columns), are_new)

    @property
    def has_quotes(self) -> bool:
        """Whether quotes enclose cells, or are text like any other."""
        return self._quoted != NO_QUOTES

    def _cut(self, text: str) -> Iterator[Row]:
        mark, quoted, line = self.delimiter, re.compile(self._quoted), 1
        with_quotes = rf"(?>(?:{self._quoted}|[^\r\n{mark}]+|{mark})*)"
        for match in re.finditer(rf'(?!\Z)(?:[^"\r\n]*+|{with_quotes})(?:\r\n?|\n|\Z)', text):
            row = match[0]
            outline = quoted.sub("\1", row) if '"' in row else row
            width, lines = outline.count(mark) + 1, LINE_END.split(row.rstrip("\r\n"))
            # A cell may span lines, if it ends at its quote and those lines are not rows.
            are_rows = {part.count(mark) for part in lines} == {width - 1} and row.count(mark) >= 4
            swallows = len(lines) > 1 and (are_rows or re.search(rf"\x01[^{mark}\s]", outline))
            is_open = '"' in outline and re.search(rf'(^|{mark}) *"', outline)
            if swallows or (is_open and self.has_quotes):
                problem = f"{self.name}, line {line} opens a quote that is not closed"
                raise InputError(f"{problem}. Close it or delete it.")
            end = len(row.rstrip(f'{mark} \t\r\n"`'))
            yield Row(line, row, width, end and max(width - row.count(mark, end), 1))
            line += len(lines)

    def _samples(self, rows: list[Row], width: int, are_new: bool) -> list[Row]:
        rows = [row for row in rows if row.filled or (are_new and row.width >= width)]
        has_totals = len(rows) > 1 and [row for row in rows if TOTALS.match(row.text)] == rows[-1:]
        if has_totals and not (are_new and sum(map(bool, self._cells(rows[-1]))) == width):
            self.warnings.append(f"{self.name}: skipped the totals on line {rows.pop().line}.")
        # Where every row ends in a delimiter, a short one still reaches the header's width.
        usual = max(width, statistics.median_low([row.width for row in rows] or [0]))
        for line, _, cells, filled in rows:
            if filled > width or (0 < filled < width and cells < usual):
                raise InputError(
                    f"{self.name}, line {line} has {filled if cells >= width else cells} cells, "
                    f"but the table has {width} columns. Give each row a cell for each column, "
                    f"even a blank one, and quote any cell that holds {self.delimiter!r}."
                )
        return rows

    def _cells(self, row: Row) -> list[str]:
        pattern = rf"(?:^|{self.delimiter})({self._quoted})?([^{self.delimiter}]*)"
        cells = re.findall(pattern, row.text)[: row.filled]
        return [(inner.strip()[1:-1].replace('""', '"') + rest).strip() for inner, rest in cells]

    def _header(self, rows: list[Row], known_names: Collection[str]) -> tuple[list[str], int]:
        """The names of the columns, and how many rows come before the samples."""
        places = [n for n, row in enumerate(rows) if row.filled]
        if not places:
            raise InputError(f"{self.name} is empty: it needs a header line and rows below it.")
        is_comment = (rows[n].text.lstrip().startswith("#") for n in places)
        comments = sum(itertools.takewhile(bool, is_comment)) % len(places)  # all of them are data
        lines = [self._cells(rows[n]) for n in places[: comments + PREVIEW_LINES]]
        width = statistics.median_high(map(len, lines[comments:]))
        known = {name.casefold() for name in known_names}

        def are_names(n: int) -> bool:
            return _are_names(lines[n], [*lines[n + 1 :], [""] * len(lines[n])], known)

        # A title is narrower or emptier than the table.
        spans = [len(cells) >= width and 2 * sum(map(bool, cells)) >= width for cells in lines]
        start = spans.index(True, comments) if any(spans[comments:]) else comments
        if start and not are_names(start) and len(lines[start - 1]) >= width:
            # A header that starts with "#", as NumPy writes it, or that names only some columns.
            start -= start == comments or are_names(start - 1)
        if not are_names(start) and not are_names(comments):
            self.warnings.append(f"{self.name} has no header, so its columns are numbered from 0.")
            return list(map(str, range(max(width, len(lines[comments]))))), places[comments]
        names, line = lines[start], rows[places[start]].line
        if not are_names(start):
            raise InputError(
                f"{self.name}, line {line} has {len(names)} cells, but no line above it names that "
                "many columns. Name every column, and quote any cell that holds the delimiter."
            )
        if start > comments:
            self.warnings.append(f"{self.name}: skipped the text above line {line}.")
        if all(map(NUMBER.fullmatch, names)):
            self.warnings.append(f"{self.name}: the numbers on line {line} were read as a header.")
        return [names[0].removeprefix("# "), *names[1:]], places[start] + 1


def _regular_lines(lines: Sequence[str], delimiter: str) -> int:
    """How many lines it cuts alike. ``csv.Sniffer`` fails below a title or a ``sep=;`` line."""
    marks = Counter(line.count(delimiter) for line in lines)
    return max((count for width, count in marks.items() if width), default=0)


def _are_names(cells: Sequence[str], below: Sequence[list[str]], known: Collection[str]) -> bool:
    numeric, over_numbers, recurring = [], 0, 0
    for cell, column in zip(cells, itertools.zip_longest(*below, fillvalue=""), strict=False):
        filled = [text for text in column if text.casefold() not in BLANKS]
        if NUMBER.fullmatch(cell):
            texts = (text if NUMBER.fullmatch(text) else "nan" for text in (cell, *column))
            numeric.append([float(text.replace(",", ".")) for text in texts])
        elif cell.casefold() in known and cell not in filled:
            return True
        elif cell.casefold() not in BLANKS:
            over_numbers += 2 * sum(bool(NUMBER.fullmatch(text)) for text in filled) > len(filled)
            recurring += cell in filled
    if not numeric:
        return bool(over_numbers) or not recurring
    values = np.array(numeric).T
    if over_numbers:
        return over_numbers >= len(numeric) or _is_ordered(values[0])
    return not recurring and _is_scale(values[0], values[1:])


def _is_scale(numbers: np.ndarray, below: np.ndarray) -> bool:
    """Whether numbers name their columns, as 0, 1, 2 or wavelengths do, with or without a label."""
    for part in (slice(None), slice(1, None), slice(-1)):
        first, rest = numbers[part], below[np.isfinite(below[:, part]).all(axis=1), part]
        if len(first) >= 2 and len(rest) >= 10 and _is_ordered(first):
            is_far = np.abs(first - np.median(rest, axis=0)) > 3 * np.ptp(rest, axis=0)
            is_even = len(first) > 3 and np.allclose(np.diff(first, 2), 0) and (rest % 1).any()
            is_unlike = (len(first) >= 10 or is_even) and not any(map(_is_ordered, rest))
            if is_far.mean() > 0.5 or is_unlike:
                return True
    return len(numbers) > 2 and np.array_equal(numbers, np.arange(len(numbers)))


def _is_ordered(numbers: np.ndarray) -> bool:
    return bool((np.diff(numbers) > 0).all() or (np.diff(numbers) < 0).all())
