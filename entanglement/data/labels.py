"""Telling classes from numbers, and turning the user's labels into class codes and names."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from entanglement.common import InputError

UNLABELLED = "unlabelled"
NAMES_SHOWN = 10
FEW_CLASSES = 20


class Unlabelled(InputError):
    """The labels are all a mark that stands for none."""


class Target(NamedTuple):
    """What a network is to predict, and with how many outputs. "other" is masks, or nothing."""

    kind: Literal["classes", "numbers", "multi-label", "other"] = "other"
    outputs: int = 0


def target_of(y: np.ndarray, is_part: bool = False) -> Target:
    """The one rule for classes or numbers. Of only a part of the rows, classes may be missing."""
    y = y.ravel() if y.ndim == 2 and 1 in y.shape else y
    if y.dtype.kind == "O" and not any(isinstance(label, str) for label in y.flat):
        y = np.array([np.nan if _is_missing(v) else _plain(v) for v in y.flat]).reshape(y.shape)
    if y.ndim == 1 and y.dtype.kind in "iuf":
        values, counts = np.unique(y[np.isfinite(y)].astype(float), return_counts=True)
        are_classes = len(values) <= 2 or _are_codes(values, counts, is_part)
        return Target("classes", len(values)) if are_classes else Target("numbers", 1)
    if y.ndim == 1:
        return Target("classes", len(set(map(_plain, y.tolist()))))
    if y.ndim != 2 or y.dtype.kind not in "biuf":
        return Target()
    if not np.isin(y, (0, 1)).all():
        return Target("numbers", y.shape[1])
    return Target("classes" if (y.sum(axis=1) == 1).all() else "multi-label", y.shape[1])


def _are_codes(values: np.ndarray, counts: np.ndarray, is_part: bool) -> bool:
    """Whether sorted numbers, seen so many times each, name classes and measure nothing."""
    rows, span, tenth = counts.sum(), values[-1] + 1 - min(values[0], 1), len(values) // 10
    if (values % 1).any():
        return False
    if len(values) <= FEW_CLASSES:
        return rows >= 2 * len(values) or span <= FEW_CLASSES
    if max(counts[:tenth].mean(), counts[-tenth:].mean()) < counts.mean() / 2.5:
        return False  # both ends are rare, as in a bell curve
    # Classes are numbered from 0 or 1, with no more gaps than a part of the rows explains.
    expected = -span * np.expm1(-rows / span) if is_part else span
    starts_low = -1 <= values[0] <= 1 + is_part * 5 * span / rows
    if starts_low and span <= 10 * rows and len(values) >= (0.75 if is_part else 0.95) * expected:
        return True
    # Other codes, such as those of products, lie far apart, at no fixed step, and none is rare.
    steps = np.diff(values)
    return bool(counts.min() >= 5 and (steps > steps.min()).mean() > 0.5)


def encode_labels(name: str, column: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each of ``count`` samples' class code, and each class's label value, sorted."""
    if column.ndim == 2 and (1 in column.shape or target_of(column).kind == "classes"):
        column = column.ravel() if 1 in column.shape else column.argmax(axis=1)
    if column.shape != (count,):
        raise InputError(
            f"{name} has {count:,} samples but {column.size:,} labels. "
            "Give one class per sample, or one-hot rows."
        )
    if column.dtype.kind in "OfUT":
        for row in (row for row, label in enumerate(column) if _is_missing(label)):
            raise InputError(f"{name}: the label at index {row} is missing. Fill it in or drop it.")
    if column.dtype.kind in "OST":
        column = np.array([_plain(label) for label in column.tolist()])
    labels, codes = np.unique(column, return_inverse=True)
    return codes.astype(np.int64), labels


def class_names(labels: np.ndarray) -> tuple[str, ...]:
    """Labels as users type them: a whole number has no decimal point, whatever its dtype."""
    if labels.dtype.kind == "f":
        return tuple(str(int(label) if label % 1 == 0 else label) for label in labels)
    return tuple(map(str, labels))


def class_list(classes: Any) -> list[Any] | None:
    """The names in ``classes``, which is one name, several or pairs of them; ``None`` for all."""
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        return None if classes is None else [classes]
    return [name for each in classes for name in class_list(each) or ()] or None


def name_list(names: Sequence[str]) -> str:
    rest = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + rest


def _is_missing(label: Any) -> bool:
    if isinstance(label, float | np.floating):
        return not np.isfinite(label)
    # pandas' own markers are known by name, so that arrays load without pandas.
    return label is None or type(label).__name__ in ("NAType", "NaTType") or not str(label).strip()


def _plain(label: Any) -> Any:
    """A label that NumPy can sort, and save without a pickle."""
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return label if isinstance(label, int | float | np.number | np.bool_) else str(label)
