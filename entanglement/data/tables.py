"""From a table to a ``Dataset``: its labels, its features, and the columns that leak."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entanglement.common.errors import InputError
from entanglement.data.arrays import as_array, from_arrays
from entanglement.data.cells import BLANKS, NUMBER, THOUSANDS, clean, spelling
from entanglement.data.columns import examine, features
from entanglement.data.dataset import Dataset
from entanglement.data.encoding import DROPPED, IDENTIFIER, Column, Encoding
from entanglement.data.labels import name_list
from entanglement.data.leaks import Leaks
from entanglement.data.limits import check_size
from entanglement.data.request import Request
from entanglement.data.table import Table, read_table

USUAL_LABELS = ("label", "labels", "class", "target")
UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")


def from_file(path: Path, request: Request) -> Dataset:
    earlier = request.like.columns if request.like else ()
    categories = {how.name for how in earlier if how.kind in ("category", "text")}

    def as_text(columns: Sequence[str]) -> list[int]:
        target = _target(str(path), columns, request)
        return [n for n, name in enumerate(columns) if n == target or name in categories]

    known = [*USUAL_LABELS, str(request.label or ""), *request.drop, *(how.name for how in earlier)]
    return _from_table(read_table(path, set(known) - {""}, as_text), request)


def from_frame(source: Any, request: Request) -> Dataset:
    """A DataFrame's columns are the features, less the label's. Its index is not a feature."""
    frame = pd.DataFrame(source)
    label = request.label or (request.like and request.like.label)
    if label is not None and label in frame.index.names and label not in frame.columns:
        frame = frame.reset_index(label)
    if request.like and not hasattr(source, "columns"):
        names = [how.name for how in request.like.columns]
        used = [how.name for how in request.like.columns if how.kind != "left out"]
        frame.columns = next((n for n in (names, used) if len(n) == frame.shape[1]), frame.columns)
    if frame.empty:
        raise InputError(f"arrays is empty: its shape is {frame.shape}.")
    return _from_table(Table.of_frame("arrays", frame), request)


def _from_table(table: Table, request: Request) -> Dataset:
    if table.cells.empty:
        raise InputError(f"{table.name} is empty: it has no rows.")
    target = _target(table.name, table.columns, request)
    y = request.y if target is None else _labels(table, target)
    plan = (
        _same_plan(table, target, request.like) if request.like else _plan(table, target, request)
    )
    names = tuple(name for how in plan.values() for name in how.feature_names)
    check_size(table.name, (len(table.cells), len(names)))
    parts = {n: features(table, n, how) for n, how in plan.items() if how.feature_names}
    texts = [table.text(n, blanks=True) for n, how in plan.items() if how.kind == "text"]
    # Text is embedded later, once it is known which rows are wanted.
    X = np.column_stack([*parts.values()] or [np.zeros(len(table.cells))])
    data = from_arrays(table.name, X, y, need_labels=request.need_labels)
    leaks = _leaks(table, plan, parts, data) if y is not None and not request.like else {}
    leaking = tuple(plan[n].name for n in leaks)
    for n in leaks:
        plan[n] = replace(plan[n], note=f"{plan[n].note}; it gives the label away")
    return replace(
        data,
        X=data.X if parts else np.empty((len(X), 0), np.float32),
        feature_names=names,
        warnings=(*table.warnings, *_warnings(data, plan, leaking), *leaks.values()),
        leaks=leaking,
        encoding=Encoding(tuple(plan.values()), None if target is None else table.columns[target]),
        table=table,
        texts=np.column_stack(texts) if texts else None,
    )


def _target(name: str, columns: Sequence[str], request: Request) -> int | None:
    label = request.label
    if request.like and label is None and request.need_labels:
        label = request.like.label
    if request.y is not None or (request.like and label is None and not request.need_labels):
        return None
    return label_column(name, columns, label, request.need_labels)


def _distinct_names(columns: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for n, column in enumerate(columns):
        names.append(f"{column}.{seen[column]}" if seen[column] else column or f"Unnamed: {n}")
        seen[column] += bool(column)
    return names


def _plan(table: Table, target: int | None, request: Request) -> dict[int, Column]:
    """How to read each column but the label's, by position."""
    names = _distinct_names(table.columns)
    dropped = {find_column(table.name, names, each, "--drop") for each in request.drop}
    if target in dropped:
        raise InputError(f"{table.name}: {names[target or 0]!r} holds the labels. Don't --drop it.")
    plan = {}
    for n, name in enumerate(names):
        if n in dropped:
            plan[n] = Column(name, "left out", DROPPED)
        elif n != target and UNNAMED.fullmatch(name):
            plan[n] = Column(name, "left out", "left out: unnamed, like a pandas index")
        elif n != target:
            plan[n] = examine(table, n, name, embeds=request.embed is not None)
    if all(how.kind == "left out" for how in plan.values()):
        # With nothing else to go on, a column of serial numbers is what the user means to measure.
        for n, how in plan.items():
            if how.note == IDENTIFIER and table.cells.dtypes.iloc[n].kind in "iuf":
                return plan | {n: Column(how.name, "number", "a number")}
        notes = [f"Column {how.name!r} is {how.note}." for how in plan.values()][:10]
        remedy = " ".join(notes) or "Separate columns by commas, semicolons or tabs."
        raise InputError(f"{table.name} has no column of features. {remedy}")
    return plan


def _same_plan(table: Table, target: int | None, like: Encoding) -> dict[int, Column]:
    places = {name: n for n, name in enumerate(_distinct_names(table.columns))}
    if not like.columns:  # the first data set was an array
        return {n: Column(name, "number", "a number") for name, n in places.items() if n != target}
    used = [how for how in like.columns if how.kind != "left out"]
    if missing := [how.name for how in used if how.name not in places]:
        raise InputError(
            f"{table.name} lacks the column(s) {name_list(missing)}, which the first data set has. "
            f"Its columns are: {name_list(table.columns)}."
        )
    return {places[how.name]: how for how in used}


def _leaks(
    table: Table, plan: dict[int, Column], parts: dict[int, np.ndarray], data: Dataset
) -> dict[int, str]:
    """A warning for each column that gives the labels away, by position."""
    leaks, labels, found = Leaks(data.y), data.labels[data.y], {}
    for n, how in plan.items():
        start = f"{data.name}: the column {how.name!r}"
        if how.note == IDENTIFIER:
            cells = table.series[n]
            values = cells.to_numpy(float) if cells.dtype.kind in "iuf" else table.text(n, True)
            if leaks.follows_classes(values):
                found[n] = f"{start} is an identifier that gives the label away. It was left out."
        elif how.kind in ("number", "date", "category"):
            values = parts[n]
            values = values if values.ndim == 1 else values @ (1 + np.arange(values.shape[1]))
            is_equal = len(data.classes) > 1 and np.array_equal(values, labels)
            if is_equal or leaks.restates_classes(values):
                found[n] = (
                    f"{start} {'equals' if is_equal else 'alone predicts'} the labels. It was "
                    "kept. If it is not known before the label is, leave it out with --drop."
                )
    return found


def _warnings(data: Dataset, plan: dict[int, Column], leaks: Sequence[str]) -> list[str]:
    """What a table may hold by accident."""
    warnings = []
    unused = [how for how in plan.values() if how.kind == "left out" and how.name not in leaks]
    for note in dict.fromkeys(how.note for how in unused if how.note != DROPPED):
        names = [how.name for how in unused if how.note == note]
        warnings.append(f"{data.name}: column(s) {name_list(names)} {note}.")
    if alike := _lookalikes(data.classes):
        warnings.append(f"{data.name}: {alike} look alike, but count as different classes.")
    if blank := [name for name in data.classes if name.casefold() in BLANKS[:7]]:
        warnings.append(f"{data.name}: the label {blank[0]!r} counts as a class, not as a blank.")
    return warnings


def label_column(name: str, columns: Sequence[str], label: object, required: bool) -> int | None:
    """The position of the column named or numbered ``label``; by default, of a usual name."""
    if label is not None:
        return find_column(name, columns, label, "--label")
    found = [n for n, column in enumerate(columns) if column.casefold() in USUAL_LABELS]
    if len(found) != 1 and required:
        problem = f"Which column of {name} holds the classes?"
        raise InputError(f"{problem} {_how_to_choose(columns, '--label')}")
    return found[0] if len(found) == 1 else None


def find_column(name: str, columns: Sequence[str], wanted: object, option: str) -> int:
    text = clean(str(wanted))
    found = [n for n, column in enumerate(columns) if column == text]
    found = found or [n for n, column in enumerate(columns) if column.casefold() == text.casefold()]
    if len(found) == 1:
        return found[0]
    if not found and re.fullmatch(r"-?\d+", text) and -len(columns) <= int(text) < len(columns):
        return int(text) % len(columns)
    problem = f"{name} has {'more than one' if found else 'no'} column {text!r}."
    raise InputError(f"{problem} {_how_to_choose(columns, option)}")


def _how_to_choose(columns: Sequence[str], option: str) -> str:
    shown = columns if len(columns) <= 20 else [*columns[:10], "...", *columns[-10:]]
    return (
        f"Give {option} its name, or its number from 0 (-1 is the last). "
        f"The columns are: {', '.join(shown)}."
    )


def _labels(table: Table, column: int) -> np.ndarray:
    if table.file is None:
        return as_array(table.name, table.series[column])
    return _typed_labels(table.text(column).tolist())


def _typed_labels(cells: Sequence[str]) -> np.ndarray:
    """Numbers, unless that would lose something, as with 007, or 1.1 beside 1.10."""
    spellings = set(cells)
    marked = {cell for cell in spellings if "," in cell or "." in cell}
    if marked and marked != spellings and all(map(THOUSANDS.fullmatch, marked)):
        return np.array(cells)  # beside 10 and 500, the label 10,000 is no decimal
    if all(NUMBER.fullmatch(cell) and not re.match(r"0\d|\d{16}", cell) for cell in spellings):
        values = np.array([cell.replace(",", ".") for cell in cells], dtype=np.float64)
        if (values % 1 == 0).all() and (np.abs(values) < 2**53).all():
            return values.astype(np.int64)
        if len(set(values)) == len(spellings):
            return values
    return np.array(cells)


def _lookalikes(classes: Sequence[str]) -> str | None:
    seen: dict[str, str] = {}
    for name in classes:
        first = seen.setdefault(spelling(name), name)
        if first != name:
            return f"{first!r} and {name!r}"
    return None
