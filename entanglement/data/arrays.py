"""Arrays of samples and of labels: their size, layout and checks, and classes or numbers."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from entanglement.common import InputError

MAX_VALUES = 1_000_000_000
BLOCK_VALUES = 1 << 22  # work on a large array goes in blocks of about this many
# Pixels that all stay below this are on some smaller scale than 0-255, such as the digits' 0-16.
DIMMEST_BYTE_SCALE = 64
UNLABELLED = "unlabelled"
NAMES_SHOWN = 10
FEW_CLASSES = 20


def is_too_large(shape: Sequence[int]) -> bool:
    return math.prod(shape) > MAX_VALUES


def check_size(name: str, shape: Sequence[int], remedy: str = "Pass a sample of it.") -> None:
    """Refuse data of this shape if it is past the limit. Call it before reading the data."""
    if is_too_large(shape):
        raise InputError(
            f"{name} is too large: {' x '.join(f'{side:,}' for side in shape)} values, "
            f"where the limit is {MAX_VALUES:,}. {remedy}"
        )


def choose_rows(count: int, limit: int | None, seed: int) -> np.ndarray:
    """A seeded random ``limit`` of ``count`` row numbers, in order; all of them with no limit."""
    if limit is None or limit >= count:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))


def as_array(name: str, values: Any) -> np.ndarray:
    """A NumPy view or copy of an array, a tensor, a sparse matrix, or a list of any of these."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().to_dense()
        is_narrow_float = values.is_floating_point() and values.element_size() < 4
        return (values.float() if is_narrow_float else values).numpy()
    if hasattr(values, "toarray"):
        check_size(name, values.shape)
        return values.toarray()
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in or drop their samples.")
    if isinstance(values, list | tuple) and values:
        if hasattr(values[0], "detach"):
            values = [as_array(name, value) for value in values]
        elif any(isinstance(value, str) for value in values):
            return np.array(values, dtype=object)  # a NaN among strings must not become "nan"
    try:
        return values if isinstance(values, np.memmap) else np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name}: the samples differ in shape. Make them all one size.") from error


def channels_last(images: np.ndarray) -> np.ndarray:
    """View ``(N, H, W)``, ``(N, C, H, W)`` or ``(N, H, W, C)`` as the last of these."""
    if images.ndim == 3:
        return images[..., None]
    _, first, middle, last = images.shape
    # Two equal sides are the picture; failing that, the channels are the shorter axis.
    is_channels_first = first != middle and (middle == last or first < last)
    return images.transpose(0, 2, 3, 1) if is_channels_first else images


def checked_samples(name: str, X: np.ndarray, is_laid_out: bool) -> np.ndarray:
    """Finite vectors, or images as ``(N, H, W, C)``, which they are already if ``is_laid_out``."""
    if X.size == 0:
        raise InputError(f"{name} is empty: its shape is {X.shape}.")
    if not 1 <= X.ndim <= 4:
        raise InputError(
            f"{name} has the shape {X.shape}. Give vectors (N, D), or images (N, H, W), "
            "(N, H, W, C) or (N, C, H, W)."
        )
    check_size(name, X.shape)
    if X.dtype.kind not in "biufOUST":
        raise InputError(f"{name} holds {X.dtype} values. Convert them to real numbers.")
    try:
        X = X if X.dtype.kind in "biuf" else X.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must hold numbers, in samples of one size ({error}). "
            "Pass a DataFrame to have its categories encoded, or embed= to read texts."
        ) from error
    if X.ndim <= 2:
        X = np.ascontiguousarray(X.reshape(len(X), -1), np.result_type(X.dtype, np.float32))
    else:
        are_bytes = X.dtype == np.uint8 or (
            X.dtype.kind in "iu" and X.min() >= 0 and DIMMEST_BYTE_SCALE <= X.max() <= 255
        )
        X = X if is_laid_out else channels_last(X)
        X = np.ascontiguousarray(X, np.uint8 if are_bytes else np.float32)
    if X.dtype.kind == "f" and not (np.isfinite(X.min()) and np.isfinite(X.max())):
        place = np.unravel_index(np.isfinite(X).argmin(), X.shape)
        where = f"row {place[0]}, column {place[1]}" if X.ndim == 2 else f"image {place[0]}"
        value = "NaN" if np.isnan(X[place]) else "an infinite value"
        raise InputError(f"{name} has {value} in {where} (counting from 0). Fill it in or drop it.")
    return X


def equal_row_groups(X: np.ndarray) -> np.ndarray:
    """A number for each row, in order of first appearance, which only equal rows share."""
    numbers: dict[bytes, int] = {}
    # Adding zero turns -0.0 into 0.0, which is the same number in other bytes.
    digests = (hashlib.sha256((row + 0).tobytes()).digest() for row in X)
    return np.fromiter((numbers.setdefault(digest, len(numbers)) for digest in digests), np.int64)


def distinct_rows(X: np.ndarray) -> np.ndarray:
    """The index of the first of each set of equal rows, in order. A row may be an image."""
    return np.unique(equal_row_groups(X), return_index=True)[1]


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
    return [name for part in classes for name in class_list(part) or ()] or None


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
