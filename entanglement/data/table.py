"""A table from any source: its cells as text or as numbers, and messages that name a cell.

- Text tables are UTF-8, with commas, semicolons or tabs. A byte-order mark, decimal commas, empty
  rows, a title or ``#`` comments above the header, and a last row of totals are all accepted.
- A file without a header has its columns numbered from 0. A first line of numbers is a header if
  it counts from 0, or if it rises or falls throughout and is unlike the rows below.
- Of a workbook, the first visible sheet that has the label's column is read. Sheets of fewer than
  20 rows, such as notes, give way to longer ones.
- The parts in a Parquet folder may differ in their columns. An index is no feature, but it may
  hold the labels.
- An ``.arff`` file may have strings and sparse rows. In UCI's ``.data`` and ``.test`` files, commas
  or spaces part the cells, and ``|`` starts a comment.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import numpy as np
import pandas as pd

from entanglement.common import InputError, path_text
from entanglement.data.arrays import check_size
from entanglement.data.parsing import BLANKS, LINE_END, THOUSANDS, Delimited, bare_number, clean

MAX_BYTES = 1_000_000_000
FEWEST_ROWS = 20  # a shorter sheet may be a cover or a summary
WORD = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\s,{}]+)"""


@dataclass(eq=False)
class Table:
    """Columns go by position. For a text ``file`` or a sheet, ``cells`` is indexed by line."""

    name: str
    columns: list[str]
    cells: pd.DataFrame
    warnings: list[str] = field(default_factory=list)
    file: Delimited | None = None

    @classmethod
    def of_frame(cls, name: str, frame: pd.DataFrame, known_names: Collection[str] = ()) -> "Table":
        """The index is no column, unless it has one of the ``known_names``."""
        check_size(name, frame.shape)
        wanted = {n.casefold() for n in known_names} - {str(n).casefold() for n in frame.columns}
        levels = [n for n in frame.index.names if n is not None and str(n).casefold() in wanted]
        frame = frame.reset_index(levels) if levels else frame
        return cls(name, [clean(str(column)) for column in frame.columns], frame)

    @property
    def lines(self) -> list[int]:
        return self.cells.index.tolist()

    @cached_property
    def series(self) -> list[pd.Series]:
        return [cells for _, cells in self.cells.items()]

    def as_written(self) -> pd.DataFrame:
        """The rows as the source has them: for a text file, every cell as text."""
        if self.file is None:
            return self.cells
        cells = _parsed(self.file, range(len(self.columns))).fillna("")
        return cells.set_axis(self.columns, axis=1).reset_index(drop=True)

    def refuse(self, column: int, bad: Any, problem: str) -> None:
        """Stop at the first row that ``bad`` marks, naming its cell."""
        if np.any(bad):
            row = int(np.argmax(bad))
            place = f"line {self.lines[row]}" if self.file else f"row {row} (counting from 0)"
            cell = self.text(column, blanks=True)[row]
            state = f"holds {cell[:40]!r}{problem}" if cell else "is blank. Fill it in or drop it."
            raise InputError(f"{self.name}, {place}, column {self.columns[column]!r} {state}")

    def text(self, column: int, blanks: bool = False) -> np.ndarray:
        """A column as strings. An empty cell is an error, unless ``blanks`` are allowed."""
        cells = self.series[column]
        codes, values = pd.factorize(cells.astype(str).where(cells.notna()))
        texts = np.array([*map(clean, values), ""], dtype=object)[codes]
        self.refuse(column, not blanks and texts == "", "")
        return texts

    def numbers(self, column: int, blanks: Collection[str] = (), unit: str = "") -> np.ndarray:
        """A column as finite floats, with NaN for the spellings in ``blanks``."""
        cells = self.series[column]
        if cells.dtype.kind in "biuf":
            values = cells.to_numpy("f4" if cells.dtype == "f4" else "f8", na_value=np.nan)
            if np.isfinite(values).all():
                return values
            excused = (np.isnan(values) & ("" in blanks)) | (np.isinf(values) & ("inf" in blanks))
        else:
            codes, texts = pd.factorize(self.text(column, blanks=True))
            values = np.array([self._number(column, text, unit) for text in texts])[codes]
            excused = np.array([text.casefold() in blanks for text in texts])[codes]
        bad = ~np.isfinite(values) & ~excused
        self.refuse(column, bad, ", which is not a finite number. Correct it, or delete the row.")
        return np.where(excused, np.nan, values)

    def _number(self, column: int, text: str, unit: str) -> float:
        bare = bare_number(text.removesuffix(unit).rstrip())
        if bare is None or ("." not in bare and "," not in bare):
            return float(bare or "nan")
        other = "," if self._decimal_mark == "." else "."
        # With no second mark after it, the comma of 1,234 beside 2.5 may be either.
        if other in bare and not re.search(rf"\{other}\d{{3}}[.,]", bare):
            remedy = "Use commas between cells, decimal points and no thousands separators."
            problem = f", whose decimal mark is unclear: it may be decimals or thousands. {remedy}"
            self.refuse(column, self.text(column, blanks=True) == text, problem)
        if THOUSANDS.fullmatch(bare) and bare.count(self._decimal_mark) > 1:
            return float(bare.replace(self._decimal_mark, ""))
        return float(bare.replace(other, "").replace(",", "."))

    @cached_property
    def _decimal_mark(self) -> str:
        """The one mark that some column of numbers proves, else the delimiter's usual one."""
        marks: set[str] = set()
        for column, cells in enumerate(self.series):
            if cells.dtype.kind == "f" and self.file and (cells % 1).any():
                marks.add(self.file.decimal)
            elif cells.dtype.kind == "O" and np.ndim(cells.iloc[0]) == 0:
                filled = {cell for cell in self.text(column, True) if cell.casefold() not in BLANKS}
                bare = [number for number in map(bare_number, filled) if number]
                if 2 * len(bare) > len(filled):
                    proofs = (number for number in bare if not THOUSANDS.fullmatch(number))
                    marks.update(mark for n in proofs for mark in re.findall("[.,]", n)[-1:])
        usual = "," if self.file and self.file.delimiter == ";" else "."
        return marks.pop() if len(marks) == 1 else usual


def read_table(
    path: Path,
    known_names: Collection[str] = (),
    as_text: Callable[[Sequence[str]], Collection[int]] | None = None,
    are_new: bool = False,
) -> Table:
    """Read a text table, a spreadsheet, a Parquet file or a folder of Parquet parts.

    A line with one of the ``known_names`` is a header. ``as_text`` picks from it the columns whose
    spelling matters: by default, all. Among rows that ``are_new`` samples, a blank one counts too.
    """
    name, suffix = path_text(path), path.suffix.lower()
    if path.is_dir() or suffix == ".parquet":
        return Table.of_frame(name, _read_parquet(path), known_names)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{name} is too large: {path.stat().st_size:,} bytes, where the limit for a text "
            f"table is {MAX_BYTES:,}. Pass a sample of it, or save it as .npz or .parquet."
        )
    is_sheet = suffix in (".xlsx", ".xls", ".ods")
    try:
        text, notes = _sheet(path, known_names) if is_sheet else (path.read_bytes().decode(), [])
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    names: list[str] | None = [] if is_sheet else None
    if suffix == ".arff":
        text, names = _from_arff(name, LINE_END.sub("\n", text))
    elif suffix in (".data", ".test"):  # UCI's, with comments after "|", and commas or spaces
        text = re.sub(r"(?m)^\|.*", "", LINE_END.sub("\n", text))
        first = re.sub('"[^"]*"', "", text.lstrip().partition("\n")[0])
        if not re.search("[,;]", first) and first.count("\t") <= first.count(" "):
            text = "\n".join(",".join(_words(line)) for line in text.split("\n"))
    file = Delimited(name, text, known_names, are_new, names)
    columns = list(map(clean, file.columns))
    cells = _parsed(file, as_text(columns) if as_text else range(len(columns)))
    return Table(name, columns, cells, notes + file.warnings, file)


def _parsed(file: Delimited, as_text: Collection[int]) -> pd.DataFrame:
    """The cells, by line and column number. Columns of plain numbers come as numbers."""
    numbers = range(len(file.columns))
    texts = [file.delimiter.join(map(str, numbers))]
    texts += [row.text.rstrip("\r\n") if row.filled else "" for row in file.rows]
    with catch_warnings():
        # pandas 3.1 retires the option, without which earlier ones misread the last digit.
        filterwarnings("ignore", ".*float_precision")
        cells = pd.read_csv(
            io.BytesIO(("\n".join(texts) + "\n").encode()),
            sep=file.delimiter,
            quoting=csv.QUOTE_MINIMAL if file.has_quotes else csv.QUOTE_NONE,
            decimal=file.decimal,
            usecols=numbers,
            converters=dict.fromkeys(as_text, str),  # dtype= is slow on thousands of columns
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,  # or each chunk of a column gets a type of its own
            float_precision="round_trip",
        )
    return cells.set_axis([row.line for row in file.rows])


def _sheet(path: Path, known_names: Collection[str]) -> tuple[str, list[str]]:
    """As CSV, the first visible sheet with a known column or, failing that, with a real table."""
    from python_calamine import CalamineError, SheetVisibleEnum

    known, visible = {name.casefold() for name in known_names}, SheetVisibleEnum.Visible

    def fitness(name: str) -> tuple[bool, ...]:
        filled = (sheets[name] != "").sum(axis=1)
        rows = sheets[name][(filled > 1) & (2 * filled > filled.max())]
        is_known = any(clean(str(cell)).casefold() in known for cell in rows[:1].to_numpy().flat)
        return is_known, len(rows) >= FEWEST_ROWS, len(rows) > 1

    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            shown = {s.name for s in book.book.sheets_metadata if s.visible == visible}
            names = [name for name in book.sheet_names if name in shown] or book.sheet_names
            sheets = pd.read_excel(book, names, header=None, dtype=object, keep_default_na=False)
    except CalamineError as error:
        raise InputError(f"Can't read {path} as a spreadsheet ({error}). Save it again.") from error
    best = max(names, key=fitness)
    notes = [f"{path}: only the sheet {best!r} was read."] if names[1:] else []
    return sheets[best].to_csv(header=False, index=False, lineterminator="\r\n"), notes


def _from_arff(name: str, text: str) -> tuple[str, list[str]]:
    """As CSV on the same lines, and the columns. SciPy's reader refuses strings and sparse rows."""
    head, *body = re.split(r"(?im)^[ \t]*@data\b", text, maxsplit=1)
    attributes = re.findall(rf"(?im)^\s*@attribute\s+({WORD})\s*(?:{{\s*({WORD}))?", head)
    if not (attributes and body):
        raise InputError(f"{name} is not an ARFF file: it needs @attribute lines, and then @data.")
    omitted = {str(n): _words(first or "0")[0] for n, (_, first) in enumerate(attributes)}
    rows = [""] * head.count("\n")
    for line in body[0].split("\n"):
        words = _words(line)
        if line.lstrip().startswith("{"):  # a sparse row gives positions and values in turn
            words = list((omitted | dict(zip(words[::2], words[1::2], strict=False))).values())
        rows.append(",".join(words))
    return "\n".join(rows), [_unquoted(column) for column, _ in attributes]


def _words(line: str) -> list[str]:
    """The values between commas or spaces, up to a comment, in the quoting of CSV."""
    words = filter(None, re.findall(rf"%.*|({WORD})", line))
    return ['"{}"'.format(_unquoted(w).replace('"', '""')) if w[0] in "'\"" else w for w in words]


def _unquoted(word: str) -> str:
    inner = word[1:-1] if word[0] == word[-1] in "'\"" else word
    return re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nrt" else escape[1], inner)


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.dataset

    try:
        parts = pyarrow.dataset.dataset(path, partitioning="hive")
        # Arrow would take the first part's columns for those of all.
        schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
        schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
        check_size(str(path), (parts.count_rows(), len(schema)))
        return pyarrow.dataset.dataset(path, schema, partitioning="hive").to_table().to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"Can't read {path} as Parquet ({error}). Save it again.") from error
