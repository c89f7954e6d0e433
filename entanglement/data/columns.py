"""What a table's column holds: features, and perhaps a group or a time.

A column goes down `READERS`, each of which takes it or passes. A new type of column is a reader in
that list, a branch of `_values` that gives its numbers, and its name in `Kind`.

- Blanks are empty cells, ``NA``, ``N/A``, ``NaN``, ``null``, ``None``, ``?``, ``.`` and ``-``. In
  numbers they become the median, and in a column of two values the midpoint.
- Numbers may carry a currency sign, a percent sign, or a unit that the whole column shares.
- Categories that differ only in letter case or in a final full stop are one.
- Identifiers have ten values or more. They are short texts that mostly differ, or whole numbers
  that count up, repeat less often than chance allows, or have a name such as ``id``.
- Medians and categories come from the whole table, without a look at the labels.
"""

import itertools
import re
from collections import Counter
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from entanglement.common import InputError
from entanglement.data.dataset import (
    DROPPED,
    GROUP_NAME,
    IDENTIFIER,
    TIME_NAME,
    Column,
    Kind,
    Role,
    SplitKey,
    from_arrays,
)
from entanglement.data.parsing import BLANKS, bare_number, matches, spelling
from entanglement.data.table import Table

# By judgement: rarer categories would be standardised into outliers, and more would swamp the rest.
MOST_CATEGORIES = 30
FEWEST_IDENTIFIERS = 10
DAY = np.timedelta64(1, "D")
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|idx|uuid))$|[a-z]I[dD]$")
COUNTER_NAME = re.compile(r"(?i)(^|[\W_])(index|key|row|number|no|nr)\.?$")
WITH_UNIT = re.compile(r"[-+]?[\d.,]*\d\s?([^\W\d]{1,8}(/\w{1,4})?|\u00b0[CF]?)")
BROKEN_NUMBER = re.compile(r"[-+]?inf(inity)?|#(div/0!|value!|ref!|name\?|num!)")
DAYS = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y")
NAMED_DAYS = ("%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y")
TIMES = ("", "-%H:%M", "-%H:%M:%S", "-%I:%M-%p", "-%I:%M:%S-%p")
DATE_FORMATS = [day + time for day in DAYS + NAMED_DAYS for time in TIMES]
DATE_SEPARATORS = r"[-/.,\s]+"
DURATION = re.compile(r"(-?\d+ days?,? ?)?([-+]?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?)?")
BIRTH_NAME = re.compile(r"(?i)birth|born|^dob$")
# A column with fewer values than these is a category or a measurement, unless its name says more.
FEWEST_NAMED, FEWEST_TEXTS, FEWEST_NUMBERS, FEWEST_TIMES = 4, 10, 20, 4
MOST_DISTINCT_SHARE = 0.8


class Cells:
    """One column of a table. Its free text is kept only if a model ``embeds`` it."""

    def __init__(self, table: Table, position: int, name: str, embeds: bool) -> None:
        self.table, self.position, self.name, self.embeds = table, position, name, embeds
        self.series, self.refuse = table.series[position], partial(table.refuse, position)
        self.are_numeric = self.series.dtype.kind in "iuf"

    @cached_property
    def texts(self) -> np.ndarray:
        """With every spelling of a blank as the empty string."""
        codes, texts = pd.factorize(self.table.text(self.position, blanks=True))
        # pandas turns a column of codes into floats when one of them is missing.
        texts = ["" if t.casefold() in BLANKS else re.sub(r"^(\d+)\.0$", r"\1", t) for t in texts]
        return np.array(texts, dtype=object)[codes]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.texts[self.texts != ""])

    def left_out(self, reason: str) -> Column:
        return Column(self.name, "left out", f"left out: {reason}")


def _vectors(cells: Cells) -> Column | None:
    first = cells.series.iloc[cells.series.notna().argmax()] if cells.series.dtype == "O" else ""
    if np.ndim(first) == 1 and np.asarray(first).dtype.kind in "biuf":
        return Column(cells.name, "vector", f"a vector of {len(first):,} numbers", width=len(first))
    is_nested = np.ndim(first) or isinstance(first, dict)
    return cells.left_out("neither numbers nor text") if is_nested else None


def _truths(cells: Cells) -> Column | None:
    are_truths = not cells.are_numeric and set(map(str.lower, cells.counts)) == {"false", "true"}
    return _two_values(cells, "False", "True") if are_truths else None


def _numbers(cells: Cells) -> Column | None:
    are_numbers = cells.are_numeric or _are_numbers(cells.counts)
    return _measured(cells, "number", "a number") if are_numbers else None


def _durations(cells: Cells) -> Column | None:
    # Beside 1:02:00, the cell 59:30 may be hours or minutes.
    is_mixed = {1, 2} <= {text.count(":") for text in cells.counts}
    are_durations = all(map(DURATION.fullmatch, cells.counts)) and not is_mixed
    return _measured(cells, "duration", "a duration, in days") if are_durations else None


def _with_a_unit(cells: Cells) -> Column | None:
    unit, *others = {match and match[1] for match in map(WITH_UNIT.fullmatch, cells.counts)}
    return _measured(cells, "number", "a number", unit=unit) if unit and not others else None


def _dates(cells: Cells) -> Column | None:
    texts = np.array(list(cells.counts), dtype=object)
    formats = {"ISO8601" for text in texts[:3] if re.match(r"\d{4}-\d\d-\d\d", text)}
    for text, form in () if formats else itertools.product(texts[:3], DATE_FORMATS):
        with suppress(ValueError):
            datetime.strptime(re.sub(DATE_SEPARATORS, "-", text), form)
            formats.add(form)
    days = {form: _days(texts, form) for form in formats}
    shares = {form: np.isfinite(days[form]).mean() for form in formats}
    best = [form for form in sorted(formats) if 0.5 < shares[form] == max(shares.values())]
    if len(best) > 1:
        is_unclear = pd.Series(cells.texts).isin(texts[np.abs(days[best[0]] - days[best[1]]) > 0])
        problem = ", where the day or the month may come first. Write dates as in 2024-01-31"
        cells.refuse(is_unclear, f"{problem}, or --drop the column.")
    note = "a date, as days since 1970"
    return _measured(cells, "date", note, date_format=best[0]) if best else None


def _unique_texts(cells: Cells) -> Column | None:
    """Free text, and identifiers."""
    distinct, words = len(cells.counts), np.mean([len(text.split()) for text in cells.counts])
    is_varied = 2 * distinct > cells.counts.total()
    is_prose = words >= 3 and (is_varied or distinct > MOST_CATEGORIES)
    if cells.embeds and (is_prose or (is_varied and words > 1) or len(cells.table.columns) <= 2):
        return Column(cells.name, "text", "text, embedded")
    if is_varied and distinct >= FEWEST_IDENTIFIERS:
        return cells.left_out("free text, which --embed can read" if is_prose else "an identifier")
    is_named = ID_NAME.search(cells.name) and distinct > MOST_CATEGORIES
    return cells.left_out("an identifier") if is_named else None


def _categories(cells: Cells) -> Column:
    usual: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for text, count in Counter(cells.texts).most_common():
        counts[usual.setdefault(spelling(text), text)] += count
    kept = sorted(sorted(counts, key=lambda t: (-counts[t], t))[:MOST_CATEGORIES], key=spelling)
    if len(kept) <= 2:
        return _two_values(cells, *kept) if kept[1:] else cells.left_out("one value throughout")
    note = f"a category of {len(counts):,} values{', blank among them' * ('' in counts)}: "
    note += "a feature for each" + f" of the {len(kept)} commonest" * (len(kept) < len(counts))
    return Column(cells.name, "category", note, categories=tuple(kept))


READERS = _vectors, _truths, _numbers, _durations, _with_a_unit, _dates, _unique_texts, _categories


def fit(cells: Cells) -> Column:
    """How the first of the `READERS` that takes a column reads it."""
    return next(how for reader in READERS if (how := reader(cells)))


def encode(cells: Cells, how: Column) -> np.ndarray:
    """The features of a column that `fit` has seen, or of its like in new data."""
    if how.kind == "vector":
        name = f"{cells.table.name}, column {how.name!r}"
        return from_arrays(name, list(cells.series), None, need_labels=False).X
    if how.kind != "category":
        return np.where(np.isnan(values := _values(cells, how)), how.fill, values)
    codes, texts = pd.factorize(cells.texts)
    known = how.categories if how.zero is None else (*how.categories, how.zero)
    places = np.array(matches(texts, known))[codes, None]
    is_unclear = (places == -2) & cells.are_numeric
    cells.refuse(is_unclear, ", which fits two codes. Read the column as text.")
    is_neither = (places < 0) & (how.zero is not None)
    return np.where(is_neither, 0.5, places == np.arange(len(how.categories))).astype(np.float32)


def moments(cells: Cells) -> np.ndarray:
    """Dates, durations or numbers as floats that keep their order, with NaN for a blank."""
    if cells.are_numeric or _are_numbers(cells.counts):
        return cells.table.numbers(cells.position, BLANKS)
    if how := _durations(cells) or _dates(cells):
        return _values(cells, how)
    days = _days(cells.texts, "ISO8601")  # months, such as 2024-01
    cells.refuse(np.isnan(days) & (cells.texts != ""), ", which is no date or number to sort by.")
    return days


def _two_values(cells: Cells, zero: str, one: str) -> Column:
    note = f"a category: 1 for {one!r}, 0 for {zero or 'a blank'!r}"
    return Column(cells.name, "category", note, categories=(one,), zero=zero)


def _measured(cells: Cells, kind: Kind, note: str, **form: Any) -> Column:
    values = _values(cells, Column(cells.name, kind, note, **form))
    known = np.sort(values[~np.isnan(values)])  # np.median is slow on many short columns
    if not len(known):
        return cells.left_out("empty")
    if kind == "number" and _are_serial(cells.name, known):
        return cells.left_out("an identifier")
    # The median of two values is one of them, which a blank must not pass for.
    are_two = np.count_nonzero(np.diff(known)) == 1
    middle = known[[0, -1] if are_two else [len(known) // 2, (len(known) - 1) // 2]]
    if blanks := len(values) - len(known):
        note += f"; {blanks:,} blank(s) filled with the {'midpoint' if are_two else 'median'}"
    return Column(cells.name, kind, note, float(middle.sum() / 2), **form)


def _values(cells: Cells, how: Column) -> np.ndarray:
    """Numbers, dates or durations as floats, with NaN for a blank."""
    if how.kind == "number":
        return cells.table.numbers(cells.position, BLANKS, how.unit)
    if how.kind == "date":
        values = _days(cells.texts, how.date_format)
        gaps = np.isnan(values)  # a frame's own dates come in ISO form, whatever the file had
        values[gaps] = _days(cells.texts[gaps], "ISO8601")
    else:
        texts = pd.Series(cells.texts).str.replace(r"^(-?\d+:\d\d)$", r"\1:00", regex=True)
        spans = pd.to_timedelta(texts.where(texts.str.fullmatch(DURATION.pattern)), errors="coerce")
        values = (spans / DAY).to_numpy(float)
    remedy = "Write it as in 2024-01-31" if how.kind == "date" else "Correct it"
    cells.refuse(
        np.isnan(values) & (cells.texts != ""),
        f", which is no {how.kind} of the expected form. {remedy}.",
    )
    return values


def _days(texts: np.ndarray, date_format: str) -> np.ndarray:
    cells = pd.Series(texts, dtype=object)
    if date_format != "ISO8601":
        cells = cells.str.replace(DATE_SEPARATORS, "-", regex=True)
    dates = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    return ((dates - pd.Timestamp(0, tz="UTC")) / DAY).to_numpy(float, copy=True)


def _are_numbers(counts: Counter[str]) -> bool:
    """Whether these are numbers, perhaps with slips, and not codes like 1, 2 and 3+ or tickets."""
    odd = {text.casefold() for text in counts if not bare_number(text)}
    numbers = [text for text in counts if text.casefold() not in odd]
    if all(map(BROKEN_NUMBER.fullmatch, odd)):
        return True
    share = sum(counts[text] for text in numbers) / counts.total()
    are_codes = all(text.isdecimal() for text in numbers)
    is_padded = any(re.match(r"0\d", text) for text in numbers)
    if are_codes and (is_padded or len(numbers) <= 10) and len(numbers) < share * counts.total():
        return False
    return share > 0.5 and (share > 0.95 or len(odd) <= 3 or not are_codes)


def _are_serial(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers repeat too seldom to be measurements."""
    if len(values) < FEWEST_IDENTIFIERS or (values != values.round()).any():
        return False
    count, distinct, span = len(values), len(pd.unique(values)), np.ptp(values) + 1
    is_run = span <= 1.1 * distinct
    if ID_NAME.search(name) or (COUNTER_NAME.search(name) and (is_run or distinct == count)):
        return distinct >= max(FEWEST_IDENTIFIERS, count / 3)
    # By chance, `count` picks from `span` values all differ with the odds exp(-count^2 / 2 span).
    return (is_run and distinct >= 0.9 * count) or (distinct == count and count**2 > 20 * span)


def asked_key(role: Role, cells: Cells) -> SplitKey:
    values = cells.texts if role == "group" else moments(cells)
    return SplitKey(role, cells.name, values, "asked")


def possible_key(cells: Cells, how: Column) -> SplitKey | None:
    """The key that a column could be, which the user did not ask for."""
    if how.note == DROPPED:  # dropping a patient's id does not make the visits independent
        try:
            how = fit(cells)
        except InputError:  # it may have been dropped because it can't be read
            return None
    if how.kind == "date" or (cells.are_numeric and TIME_NAME.search(how.name)):
        times = moments(cells)
        is_time = len(np.unique(times)) >= FEWEST_TIMES and not BIRTH_NAME.search(how.name)
        return SplitKey("time", how.name, times, "named") if is_time else None
    if how.kind not in ("number", "category") and how.note != IDENTIFIER:
        return None
    is_named = how.note == IDENTIFIER or ID_NAME.search(how.name) or GROUP_NAME.search(how.name)
    fewest = FEWEST_NAMED if is_named else FEWEST_NUMBERS if how.kind == "number" else FEWEST_TEXTS
    distinct = cells.series.dropna().unique()
    if not fewest <= len(distinct) <= MOST_DISTINCT_SHARE * cells.series.count():
        return None
    if how.kind == "number" and (how.unit or (moments(cells) % 1 > 0).any()):
        return None
    return SplitKey("group", how.name, cells.texts, "named" if is_named else "possible")


def key_of_values(role: Role, name: str, values: Any, count: int) -> SplitKey:
    """From a value for each of ``count`` samples, which are read as a table's column would be."""
    values = values.detach().cpu() if hasattr(values, "detach") else values
    values = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{name} has the shape {values.shape}, and there are {count:,} samples. Give a "
            "column's name, or one value for each sample."
        )
    values = values.astype(str) if values.dtype.kind == "S" else values
    frame = pd.DataFrame({name: values.ravel()}).infer_objects()
    return asked_key(role, Cells(Table.of_frame("arrays", frame), 0, name, embeds=False))
