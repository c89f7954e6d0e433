"""From arrays and tensors to a checked ``Dataset``. Every other source ends here."""

from typing import Any

import numpy as np

from entanglement.common import InputError
from entanglement.data.dataset import DIMMEST_BYTE_SCALE, Dataset
from entanglement.data.labels import UNLABELLED, Target, class_names, encode_labels, target_of
from entanglement.data.limits import check_size


def from_arrays(
    name: str, X: Any, y: Any, need_labels: bool = True, is_laid_out: bool = False
) -> Dataset:
    """Check samples and labels, and lay images out as ``(N, H, W, C)`` unless they are already."""
    samples = _samples(name, as_array(name, X), is_laid_out)
    codes, labels, target = np.zeros(len(samples), np.int64), np.array([UNLABELLED]), Target()
    raw = None
    if y is not None:
        y = as_array(f"The labels of {name}", y)
        target = target_of(y)
        try:
            codes, labels = encode_labels(name, y, len(samples))
        except InputError:
            # Several targets, or numbers with gaps, make no classes, but still set `target`.
            if need_labels or y.shape[:1] != samples.shape[:1] or target.kind == "classes":
                raise
            raw = None if target.kind == "other" else y
    elif need_labels:
        raise InputError(f"{name} has no labels. Pass them as y, one per sample.")
    return Dataset(
        name, samples, codes, class_names(labels), labels, target=target, raw_targets=raw
    )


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


def _samples(name: str, X: np.ndarray, is_laid_out: bool) -> np.ndarray:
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
