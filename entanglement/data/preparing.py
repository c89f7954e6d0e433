"""What happens to a data set once it is read: choosing rows, resizing and embedding."""

from dataclasses import replace
from typing import Any

import numpy as np

from entanglement.common.errors import InputError, check_integer
from entanglement.data.dataset import Dataset
from entanglement.data.encoding import DROPPED
from entanglement.data.images import default_size, resized
from entanglement.data.limits import check_size, choose_rows
from entanglement.data.request import Request


def prepared(
    data: Dataset, request: Request, classes: list[Any] | None, per_class: int | None, device: Any
) -> Dataset:
    if request.drop and not request.like and DROPPED not in data.columns.values():
        raise InputError(f"{data.name} has no columns to choose from. Leave out --drop.")
    if classes is not None or per_class is not None:
        data = data.take(_chosen_rows(data, classes, per_class, request.seed))
    embeds = request.embed not in (None, data.encoding.model)
    resizes = request.size and data.is_images and data.X.shape[1:3] != (request.size,) * 2
    if request.limit and request.limit < len(data.y) and (embeds or resizes):
        data = data.take(choose_rows(len(data.y), request.limit, request.seed))
    data = _at_size(data, request.size)
    if embeds:
        from entanglement.data.embedding import embedded

        data = embedded(data, str(request.embed), request.size, device, request.like)
    if request.like and request.like.shape:
        data = _in_shape(data, request.like.shape)
    if data.encoding.shape != data.X.shape[1:]:
        data = replace(data, encoding=replace(data.encoding, shape=data.X.shape[1:]))
    return data


def shrunk(data: Dataset, request: Request) -> Dataset:
    """Resize a file's images if they are large, as those of a folder would be."""
    if not data.is_images or request.size or request.embed or request.like:
        return data
    size, warnings = default_size(data.name, [data.X.shape[1:3]])
    return replace(_at_size(data, size), warnings=(*data.warnings, *warnings))


def _chosen_rows(
    data: Dataset, classes: list[Any] | None, per_class: int | None, seed: int
) -> np.ndarray:
    limit = None if per_class is None else check_integer("per_class", per_class, 1)
    codes = range(len(data.classes)) if classes is None else set(map(data.class_index, classes))
    members = [np.flatnonzero(data.y == code) for code in codes]
    return np.sort(np.concatenate([rows[choose_rows(len(rows), limit, seed)] for rows in members]))


def _at_size(data: Dataset, size: int | None) -> Dataset:
    if size is None or not data.is_images:
        return data
    X = data.X
    if X.shape[1:3] != (size, size):
        shape = (len(X), size, size, X.shape[3])
        check_size(data.name, shape, "Use a smaller image size.")
        X = np.empty(shape, dtype=X.dtype)
        for row, image in enumerate(data.X):
            X[row] = resized(image, size)
    return replace(data, X=X, encoding=replace(data.encoding, image_size=size))


def _in_shape(data: Dataset, shape: tuple[int, ...]) -> Dataset:
    """Bring images to an earlier set's size and channels, where that is possible."""
    if data.is_images and len(shape) == 3:
        data = _at_size(data, shape[0]) if shape[0] == shape[1] else data
        if data.X.shape[3] == 1 and shape[2] == 3:
            data = replace(data, X=data.X.repeat(3, axis=3))
    if data.X.shape[1:] != shape:
        raise InputError(
            f"The samples of {data.name} have the shape {data.X.shape[1:]}, and those of the first "
            f"data set {shape}. Give both in the same form."
        )
    return data
