"""From a table to a ``Dataset``: its labels, its features, and what to warn of."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entanglement.common import InputError
from entanglement.data.arrays import (
    FEW_CLASSES,
    UNLABELLED,
    Unlabelled,
    as_array,
    check_size,
    choose_rows,
    name_list,
    target_of,
)
from entanglement.data.columns import MOST_CATEGORIES, Cells, asked_key, encode, fit, possible_key
from entanglement.data.dataset import (
    DROPPED,
    IDENTIFIER,
    SPLIT_BY,
    Column,
    Dataset,
    Encoding,
    Request,
    Role,
    SplitKey,
    from_arrays,
)
from entanglement.data.parsing import BLANKS, NUMBER, THOUSANDS, bare_number, clean, spelling
from entanglement.data.table import Table, read_table

USUAL_LABELS = ("label", "labels", "class", "target")
UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
LEAK_ROWS, MOST_TERMS = 2000, 200
# Shares of the errors that chance would give. An identifier is left out in any case, so a loose
# bound costs nothing there. The classes in other words may have some slips, and a measurement few.
IDENTIFIER_ERRORS, RECODING_ERRORS, MEASUREMENT_ERRORS = 0.5, 0.25, 0.04
FEWEST_CHANCE_CHANGES = 8
# A total less its other parts leaves this share of the label's variance, and the table without the
# total so many times more.
TOTAL_ERRORS, TOTAL_GAIN = 0.15, 3


def read_table_file(path: Path, request: Request) -> Dataset:
    earlier = request.like.columns if request.like else ()
    categories = {how.name for how in earlier if how.kind in ("category", "text")}

    def as_text(columns: Sequence[str]) -> list[int]:
        targets = _targets(str(path), columns, request)
        texts = {*categories, request.key_columns.get("group")}
        return [n for n, name in enumerate(columns) if n in targets or name in texts]

    are_new = bool(request.like) and not request.need_labels
    return _from_table(read_table(path, _known_names(request), as_text, are_new), request)


def read_frame(source: Any, request: Request) -> Dataset:
    """From a DataFrame, or from an array that has the columns of ``request.like`` in order."""
    frame = pd.DataFrame(source)
    if request.like and not hasattr(source, "columns"):
        names = [how.name for how in request.like.columns]
        used = [how.name for how in request.like.columns if how.kind != "left out"]
        frame.columns = next((n for n in (names, used) if len(n) == frame.shape[1]), frame.columns)
    known = _known_names(request) if request.y is None or request.like else set()
    known |= set(request.key_columns.values())
    return _from_table(Table.of_frame("arrays", frame, known), request)


def _known_names(request: Request) -> set[str]:
    """The columns that the table is expected to have."""
    like = request.like or Encoding()
    label = request.label or like.label
    labels = [label, *label.split(",")] if label and not NUMBER.fullmatch(label) else USUAL_LABELS
    earlier = (how.name for how in like.columns)
    return {*labels, *request.drop, *request.key_columns.values(), *earlier}


def _from_table(table: Table, request: Request) -> Dataset:
    if table.cells.empty:
        raise InputError(f"{table.name} is empty: it has no rows.")
    targets = _targets(table.name, table.columns, request)
    y = _labels(table, targets, request.target_kind) if targets else request.y
    like, label = request.like, ",".join(table.columns[n] for n in targets) or None
    plan = _same_plan(table, targets, like) if like else _plan(table, targets, request)
    names = tuple(name for how in plan for name in how.feature_names)
    check_size(table.name, (len(table.cells), len(names)))
    parts = {how: encode(cells, how) for how, cells in plan.items() if how.feature_names}
    # Text is embedded later, once it is known which rows are wanted.
    texts = [table.text(plan[how].position, blanks=True) for how in plan if how.kind == "text"]
    X = np.column_stack([*parts.values()] or [np.zeros(len(table.cells))])
    data = from_arrays(table.name, X, y, request.need_labels).with_target_kind(request.target_kind)
    suspects = {how: parts[how] for how in parts if how.kind != "vector"}
    for how, cells in plan.items():
        if how.note == IDENTIFIER:
            suspects[how] = cells.series.to_numpy(float) if cells.are_numeric else cells.texts
    # The features of a category with many values lump its rarer ones together.
    codes = {how: plan[how].texts for how in plan if len(how.categories) == MOST_CATEGORIES}
    is_labelled = data.classes != (UNLABELLED,)
    leaks = _leaks(data, suspects, codes) if is_labelled and not like else {}
    told = (replace(c, note=c.note + "; it gives the label away" * (c.name in leaks)) for c in plan)
    return replace(
        data,
        X=data.X if parts else np.empty((len(X), 0), np.float32),
        feature_names=names,
        warnings=(*table.warnings, *_warnings(data, plan, leaks), *leaks.values()),
        leak_warnings=leaks,
        encoding=Encoding(tuple(told), label),
        table=table,
        split_keys=_split_keys(table, plan, request) if is_labelled or request.key_columns else (),
        texts=np.column_stack(texts) if texts else None,
    )


def _split_keys(table: Table, plan: dict[Column, Cells], request: Request) -> tuple[SplitKey, ...]:
    """The columns that were asked for, and those that could be a group or a time."""
    if request.like:
        columns = _columns_of(table)
        earlier = (key for key in request.earlier_keys if key.name in columns)
        return tuple(asked_key(key.role, columns[key.name]) for key in earlier)
    roles: dict[str, Role] = {SPLIT_BY["group"]: "group", SPLIT_BY["time"]: "time"}
    keys = (
        asked_key(roles[how.note], cells) if how.note in roles else possible_key(cells, how)
        for how, cells in plan.items()
    )
    return tuple(key for key in keys if key)


def _targets(name: str, columns: Sequence[str], request: Request) -> list[int]:
    """The positions of the label's column, or of several that are listed with commas."""
    label = request.label or (request.like.label if request.like and request.need_labels else None)
    if request.y is not None or (request.like and not label and not request.need_labels):
        return []
    if label:
        parts = [label] if clean(label).lower() in map(str.lower, columns) else label.split(",")
        return [_find_column(name, columns, part, "--label") for part in parts]
    usual = [n for n, column in enumerate(columns) if column.casefold() in USUAL_LABELS]
    if len(usual) != 1 and request.need_labels:
        raise _ask(f"Which column of {name} holds the labels?", columns, "--label")
    return usual if len(usual) == 1 else []


def _columns_of(table: Table, embeds: bool = False) -> dict[str, Cells]:
    """Under names that differ, as pandas makes them."""
    columns: dict[str, Cells] = {}
    for n, column in enumerate(table.columns):
        names = (f"{column}.{k}" if k else column or f"Unnamed: {n}" for k in itertools.count())
        name = next(name for name in names if name not in columns)
        columns[name] = Cells(table, n, name, embeds)
    return columns


def _plan(table: Table, targets: list[int], request: Request) -> dict[Column, Cells]:
    """How to read each column but the label's."""
    columns, plan = _columns_of(table, request.embed is not None), {}
    dropped = {_find_column(table.name, list(columns), name, "--drop") for name in request.drop}
    roles = {
        _find_column(table.name, list(columns), name, f"--{role}"): role
        for role, name in request.key_columns.items()
    }
    if len(roles) < len(request.key_columns):
        raise InputError("--group and --time name the same column. Give only one of them.")
    for n, (name, cells) in enumerate(columns.items()):
        if n in dropped and n in targets:
            raise InputError(f"{table.name}: {name!r} holds the labels. Don't --drop it.")
        if n in roles and n in targets:
            raise InputError(f"{table.name}: {name!r} holds the labels. Give another --{roles[n]}.")
        if n in roles:
            plan[Column(name, "left out", SPLIT_BY[roles[n]])] = cells
        elif n in dropped or (n not in targets and UNNAMED.fullmatch(name)):
            plan[cells.left_out("dropped" if n in dropped else "unnamed, like an index")] = cells
        elif n not in targets:
            plan[fit(cells)] = cells
    if all(how.kind == "left out" for how in plan):
        # With nothing else to go on, a column of serial numbers is what the user means to measure.
        for how, cells in plan.items():
            if how.note == IDENTIFIER and cells.are_numeric:
                number = Column(how.name, "number", "a number")
                return {number if other is how else other: plan[other] for other in plan}
        notes = [f"Column {how.name!r} is {how.note}." for how in plan][:10]
        remedy = " ".join(notes) or "Separate columns by commas, semicolons or tabs."
        raise InputError(f"{table.name} has no column of features. {remedy}")
    return plan


def _same_plan(table: Table, targets: list[int], like: Encoding) -> dict[Column, Cells]:
    columns = {name: c for name, c in _columns_of(table).items() if c.position not in targets}
    # An encoding without columns is an array's, which holds numbers.
    known = like.columns or [Column(name, "number", "a number") for name in columns]
    used = [how for how in known if how.kind != "left out"]
    names = {how.name for how in known}
    others = {name.casefold(): cells for name, cells in columns.items() if name not in names}
    columns = {
        name: others[name.casefold()] for name in names if name.casefold() in others
    } | columns
    if missing := [how.name for how in used if how.name not in columns]:
        raise InputError(
            f"{table.name} lacks the column(s) {name_list(missing)}, which the first data set has. "
            f"Its columns are: {name_list(table.columns)}."
        )
    return {how: columns[how.name] for how in used}


def _warnings(data: Dataset, plan: Collection[Column], leaks: Collection[str]) -> list[str]:
    """What a table may hold by accident."""
    warnings, meant = [], (DROPPED, *SPLIT_BY.values())
    unused = [how for how in plan if how.kind == "left out" and how.name not in leaks]
    for note in dict.fromkeys(how.note for how in unused if how.note not in meant):
        names = [how.name for how in unused if how.note == note]
        warnings.append(f"{data.name}: column(s) {name_list(names)} {note}.")
    if data.has_numbers:
        return warnings
    firsts = {spelling(name): name for name in reversed(data.classes)}
    if other := next((name for name in data.classes if firsts[spelling(name)] != name), None):
        alike = f"{firsts[spelling(other)]!r} and {other!r} look alike"
        warnings.append(f"{data.name}: {alike}, but count as different classes.")
    if blank := [name for name in data.classes if name.casefold() in BLANKS[:7]]:
        warnings.append(f"{data.name}: the label {blank[0]!r} counts as a class, not as a blank.")
    return warnings


def _find_column(name: str, columns: Sequence[str], wanted: str, option: str) -> int:
    text = clean(wanted)
    places = [n for n, column in enumerate(columns) if column == text]
    places = places or [
        n for n, column in enumerate(columns) if column.casefold() == text.casefold()
    ]
    if len(places) == 1:
        return places[0]
    if not places and re.fullmatch(r"-?\d+", text) and -len(columns) <= int(text) < len(columns):
        return int(text) % len(columns)
    raise _ask(
        f"{name} has {'more than one' if places else 'no'} column {text!r}.", columns, option
    )


def _ask(problem: str, columns: Sequence[str], option: str) -> InputError:
    shown = ", ".join(columns if len(columns) <= 20 else [*columns[:10], "...", *columns[-10:]])
    remedy = f"Give {option} its name, or its number from 0 (-1 is the last)."
    return InputError(f"{problem} {remedy} The columns are: {shown}.")


def _labels(table: Table, targets: list[int], kind: str | None) -> np.ndarray:
    if targets[1:]:
        return np.column_stack([table.numbers(n, BLANKS) for n in targets])
    series = table.series[column := targets[0]]
    if table.file is None and not isinstance(series.iloc[0], str) and series.notna().any():
        return as_array(table.name, list(series) if np.ndim(series.iloc[0]) else series)
    if not table.text(column, blanks=True).any():
        raise Unlabelled(f"{table.name} has no labels: {table.columns[column]!r} is all blank.")
    if kind == "numbers":
        return table.numbers(column)
    cells = table.text(column).tolist() if table.file else series.tolist()
    written = set(map(str, cells))
    known = [cell for cell in written if cell.casefold() not in BLANKS]
    are_numbers = all(bare_number(cell) and not re.match(r"0\d", cell) for cell in known)
    are_many = are_numbers and len(known) > FEW_CLASSES and kind is None
    if are_many and target_of(values := table.numbers(column, BLANKS)).kind == "numbers":
        return values
    # UCI's test files end each row in a full stop, and are often joined to the training rows.
    cells = [c[:-1] if str(c)[-1:] == "." and c[:-1] in written else c for c in cells]
    return _typed_labels(cells) if table.file else as_array(table.name, cells)


def _typed_labels(cells: Sequence[str]) -> np.ndarray:
    """Numbers, unless that would lose something, as with 007, or 1.1 beside 1.10."""
    spellings = set(cells)
    marked = {cell for cell in spellings if "," in cell or "." in cell}
    if marked and marked != spellings and all(map(THOUSANDS.fullmatch, marked)):
        return np.array(cells)  # beside 10 and 500, the label 10,000 is no decimal
    if all(NUMBER.fullmatch(cell) and not re.match(r"0\d|\d{16}", cell) for cell in spellings):
        values = np.array([cell.replace(",", ".") for cell in cells], dtype=np.float64)
        are_whole = (values % 1 == 0).all() and (np.abs(values) < 2**53).all()
        if are_whole or len(set(values)) == len(spellings):
            return values.astype(np.int64) if are_whole else values
    return np.array(cells)


def _leaks(
    data: Dataset, columns: Mapping[Column, np.ndarray], codes: Mapping[Column, np.ndarray]
) -> dict[str, str]:
    """A warning for each column that leaks, from its ``codes`` or else its features."""
    # Shuffled, so that the order of the file does not break ties.
    rows = np.random.default_rng(0).permutation(choose_rows(len(data.y), LEAK_ROWS, 0))
    leaks, labels = {}, data.values
    totals = _totals(data, columns, rows) if data.has_numbers else []
    for how, features in {**columns, **codes}.items():
        values = features if features.ndim == 1 else features @ (1 + np.arange(features.shape[1]))
        if data.has_numbers:
            are_codes = features.ndim > 1 or features.dtype == object
            errors, most = _rank_steps(values[rows], labels[rows], are_codes), MEASUREMENT_ERRORS
        else:
            is_recoding = len(set(values[rows])) <= len(data.classes) + 1
            errors = _changes(values[rows], data.y[rows])
            most = RECODING_ERRORS if is_recoding else MEASUREMENT_ERRORS
        if how.note == IDENTIFIER:
            if errors < IDENTIFIER_ERRORS:
                leaks[how.name] = "is an identifier that gives the label away. It was left out."
            continue
        if len(data.classes) > 1 and np.array_equal(values, labels):
            finding = "equals the labels"
        elif errors <= most:
            finding = "alone predicts the labels"
        elif how in totals:
            finding = "is nearly the label plus other columns"
        else:
            continue
        leaks[how.name] = (
            f"{finding}. It was kept. If it is not known before the label is, leave it out with "
            "--drop."
        )
    return {name: f"{data.name}: the column {name!r} {text}" for name, text in leaks.items()}


def _changes(values: np.ndarray, y: np.ndarray) -> float:
    """Changes of class along the sorted values, as a share of chance's; 1 if too few to tell."""
    order, shares = np.argsort(values, kind="stable"), np.bincount(y) / len(y)
    chance, classes = 1 - np.square(shares).sum(), np.count_nonzero(shares)
    changes, tied = np.diff(y[order]) != 0, values[order][1:] == values[order][:-1]
    if tied.sum() > 0.8 * len(tied):  # codes, whose order means nothing
        count, expected = changes[tied].sum(), chance * tied.sum()
    else:
        count, expected = changes.sum() - (classes - 1), chance * len(changes)
    return count / expected if expected >= max(FEWEST_CHANCE_CHANGES, 2 * classes) else 1.0


def _rank_steps(values: np.ndarray, y: np.ndarray, are_codes: bool) -> float:
    """The squared steps in the rank of ``y`` along the sorted values, as a share of chance's."""
    order, ranks = np.argsort(values, kind="stable"), np.searchsorted(np.sort(y), y)
    steps = np.diff(ranks[order])
    if are_codes:
        steps = steps[values[order][1:] == values[order][:-1]]
    is_telling = len(steps) >= 2 * FEWEST_CHANCE_CHANGES and ranks.any()
    return np.square(steps).mean() / (2 * ranks.var()) if is_telling else 1.0


def _totals(data: Dataset, columns: Mapping[Column, np.ndarray], rows: np.ndarray) -> list[Column]:
    """The columns that the label is a part of, as a tip is of a bill.

    Such a column is never below the label, and in a close linear fit its weight is about 1, or a
    little less where some other part has no column.
    """
    numbers = [how for how in columns if how.kind == "number"]
    if not 1 < len(numbers) <= min(MOST_TERMS, len(rows) / 10):
        return []
    # Categories help, where they explain a part that has no column, such as a surcharge.
    terms = [columns[how][rows] for how in numbers + [h for h in columns if h.kind == "category"]]
    X = np.column_stack(terms).astype(float)[:, : min(MOST_TERMS, len(rows) // 10)]
    y = data.values[rows]
    is_above = (y[:, None] <= X).mean(axis=0) > 0.98
    X, y = X - X.mean(axis=0), y - y.mean()

    def fitted(terms: np.ndarray) -> tuple[np.ndarray, float]:
        scales = terms.std(axis=0).clip(1e-12)
        weights = np.linalg.lstsq(terms / scales, y, rcond=1e-9)[0] / scales
        return weights, float(np.var(y - terms @ weights))

    weights, error = fitted(X)
    suspects = np.flatnonzero((is_above & (weights > 0.6) & (weights < 1.2))[: len(numbers)])
    if error > TOTAL_ERRORS * y.var():
        return []
    return [numbers[n] for n in suspects if fitted(np.delete(X, n, 1))[1] > TOTAL_GAIN * error]
