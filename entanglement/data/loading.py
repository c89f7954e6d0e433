"""Choosing the reader for a source."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common.errors import InputError, check_choice, check_integer
from entanglement.data import limits, tables
from entanglement.data.arrays import as_array, from_arrays
from entanglement.data.dataset import Dataset
from entanglement.data.folders import read_folder
from entanglement.data.images import resized
from entanglement.data.locations import resolve_data_dir
from entanglement.data.named import READERS, canonical_name, load_named
from entanglement.data.numpy_files import count_copies, read_npy, read_npz
from entanglement.data.streams import read_stream

PATH_FORMS = "a .npz, .npy, .csv, .tsv or .parquet file, or a folder of images"


@dataclass(frozen=True)
class _Request:
    y: Any
    split: str
    label: Any
    size: int | None
    need_labels: bool
    limit: int | None
    seed: int

    def refuse(self, name: object, *options: str) -> None:
        """Stop if an option was given that this source can't honour."""
        if "split" in options and self.split != "train":
            raise InputError(f"{name} has no {self.split} split. Leave out --split.")
        if "label" in options and self.label is not None:
            raise InputError(f"{name} has no columns to choose from. Leave out --label.")
        if "y" in options and self.y is not None:
            raise InputError(f"{name} brings its own labels. Leave out y.")

    @property
    def sampling(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("size", "need_labels", "limit", "seed")}


def load_dataset(
    source: Any,
    y: Any = None,
    *,
    split: str = "train",
    data_dir: str | os.PathLike | None = None,
    label: str | int | os.PathLike | None = None,
    image_size: int | None = None,
    need_labels: bool = True,
    limit: int | None = None,
    seed: int = 0,
) -> Dataset:
    """Load samples and their classes.

    Args:
        source: A name, a path, an array, tensor or DataFrame, an ``(X, y)`` tuple, a torch
            ``Dataset`` or ``DataLoader``, an iterable of pairs, or a loaded ``Dataset``.
        y: One label per sample, for a source that has none of its own.
        split: "train" or "test", for a source that has both.
        data_dir: The folder of named sets. By default ``$NASPROBE_DATA``, else the user's cache.
        label: Where the labels are: a column's name or number, an array's name in an ``.npz``,
            or a second ``.npy`` file.
        image_size: Resize the central square of each image to this side.
        need_labels: If false, a source without labels loads as one class.
        limit: Read at most this many samples from a source where reading is costly: a random
            choice from an image folder, a torch ``Dataset``, an ``.npy`` file or an array past
            the size limit, and the first of a ``DataLoader`` or an iterable.
        seed: Fixes that choice, and a torch source's own shuffling and augmentation.
    """
    request = _Request(
        y,
        check_choice("split", split, ("train", "test")),
        label,
        None if image_size is None else check_integer("image_size", image_size, 1),
        need_labels,
        None if limit is None else check_integer("limit", limit, 1),
        check_integer("seed", seed, 0),
    )
    if y is not None and label is not None:
        raise InputError("Give the labels as y or name them with label, not both.")
    if isinstance(source, Dataset):
        request.refuse("A loaded Dataset", "y")
        data = source
    elif name := _name_in(source):
        request.refuse(name, "y", "label")
        data = load_named(name, request.split, resolve_data_dir(data_dir))
    elif isinstance(source, str | os.PathLike):
        data = _from_path(Path(source).expanduser(), request)
    else:
        data = _from_memory(source, request)
    return _at_size(data, request.size)


def _name_in(source: Any) -> str | None:
    """A string is a name before it is a path; a ``Path`` is a name only if nothing is there."""
    if isinstance(source, str) or (isinstance(source, Path) and not source.exists()):
        if not str(source).strip():
            raise InputError(f"No data set was given. Name one, or give the path of {PATH_FORMS}.")
        return canonical_name(str(source))
    return None


def _from_path(path: Path, request: _Request) -> Dataset:
    if not path.exists():
        raise InputError(
            f"No data set is named {str(path)!r}, and no such path exists. "
            f"Give one of {', '.join(READERS)}, or the path of {PATH_FORMS}."
        )
    suffix = path.suffix.lower()
    if path.is_dir():
        request.refuse(path, "y", "label")
        return read_folder(path, split=request.split, **request.sampling)
    if suffix == ".npz":
        X, y = read_npz(path, request.split, None if request.label is None else str(request.label))
        y = y if request.y is None else request.y
        if y is None and request.need_labels:
            raise InputError(
                f"{path} has no labels. Save them in it as y, or name them by --label."
            )
        data = from_arrays(str(path), X, y, need_labels=request.need_labels)
        if copies := count_copies(path):
            warning = (
                f"{path} holds {copies:,} noisy copies from pruning. They leak across a split, so "
                "held-out results look too good. Prune with --no-refill to avoid that."
            )
            data = replace(data, warnings=(warning,))
        return data
    request.refuse(path, "split")
    if suffix == ".npy":
        return _from_array(str(path), read_npy(path), request)
    if suffix in (".csv", ".tsv", ".parquet"):
        request.refuse(path, "y")
        read = tables.read_parquet if suffix == ".parquet" else tables.read_csv
        return read(path, request.label, request.need_labels)
    raise InputError(f"Can't read {path}: a data set's path must be {PATH_FORMS}.")


def _from_memory(source: Any, request: _Request) -> Dataset:
    request.refuse("Data in memory", "split")
    if isinstance(source, tuple) and len(source) == 2 and request.y is None:
        source, request = source[0], replace(request, y=source[1])
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return tables.from_frame("arrays", source, request.y, request.label, request.need_labels)
    if _is_array(source):
        return _from_array("arrays", as_array("arrays", source), request)
    is_stream = isinstance(source, Iterable) or hasattr(source, "__getitem__")
    if not is_stream or isinstance(source, Mapping | bytes):
        raise InputError(
            f"Can't load data from a {type(source).__name__}. Give a name, a path, (X, y), "
            "a DataFrame, or a torch Dataset or DataLoader."
        )
    request.refuse(f"A {type(source).__name__}", "label")
    return read_stream(source, request.y, **request.sampling)


def _is_array(source: Any) -> bool:
    """Whether a source is one block of numbers, rather than a series of pictures or pairs."""
    if not isinstance(source, list | tuple):
        return hasattr(source, "__array__") or hasattr(source, "toarray")
    first = source[0] if source else None
    is_pair = isinstance(first, tuple) and len(first) == 2 and not np.isscalar(first[0])
    is_picture = hasattr(first, "getbands") or getattr(first, "ndim", 0) > 1
    return not (is_pair or is_picture or isinstance(first, Mapping))


def _from_array(name: str, X: np.ndarray, request: _Request) -> Dataset:
    y, column = request.y, None
    if str(request.label).lower().endswith(".npy"):
        if not Path(request.label).is_file():
            raise InputError(f"The file of labels, {request.label}, does not exist.")
        y = read_npy(Path(request.label))
    elif request.label is not None:
        column = _column_number(name, X, request.label)
    elif y is None and request.need_labels and name != "arrays":
        raise InputError(
            f"{name} has no labels. Give --label a second .npy file, or the number of the "
            "column that holds them (from 0; -1 is the last)."
        )
    is_mapped = isinstance(X, np.memmap)
    if X.ndim and request.limit and (is_mapped or math.prod(X.shape) > limits.MAX_VALUES):
        y = None if y is None else as_array("y", y)
        if y is not None and y.shape[:1] != X.shape[:1]:
            raise InputError(f"{name} has {len(X):,} samples but labels of the shape {y.shape}.")
        rows = limits.choose_rows(len(X), request.limit, request.seed)
        limits.check_size(name, (len(rows), *X.shape[1:]))
        X, y = X[rows], None if y is None else y[rows]
    limits.check_size(name, X.shape)
    if column is not None:
        X, y = np.delete(X, column, axis=1), X[:, column]
    elif is_mapped:
        X = np.array(X)  # the result must outlive the file
    return from_arrays(name, X, y, need_labels=request.need_labels)


def _column_number(name: str, X: np.ndarray, label: object) -> int:
    width = X.shape[1] if X.ndim == 2 else 0
    if re.fullmatch(r"-?\d+", str(label)) and -width <= int(str(label)) < width:
        return int(str(label))
    raise InputError(
        f"{name}, of the shape {X.shape}, has no column {label!r}. Give --label a .npy file of "
        "labels or, for a table of vectors, a column's number (from 0; -1 is the last)."
    )


def _at_size(data: Dataset, size: int | None) -> Dataset:
    if size is None or not data.is_images or data.X.shape[1:3] == (size, size):
        return data
    shape = (len(data.X), size, size, data.X.shape[3])
    limits.check_size(data.name, shape, "Use a smaller image size.")
    X = np.empty(shape, dtype=data.X.dtype)
    for row, image in enumerate(data.X):
        X[row] = resized(image, size)
    return replace(data, X=X)
