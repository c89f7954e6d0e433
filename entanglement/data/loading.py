"""Choosing the reader for a source."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common.errors import InputError, check_choice, check_integer
from entanglement.common.names import DATASET_NAMES, canonical_name
from entanglement.common.paths import printable, user_path
from entanglement.data import limits
from entanglement.data.arrays import as_array, from_arrays
from entanglement.data.dataset import Dataset
from entanglement.data.encoding import Encoding
from entanglement.data.folders import holds_parquet, read_folder
from entanglement.data.labels import class_list, target_of
from entanglement.data.locations import resolve_data_dir
from entanglement.data.named import load_named
from entanglement.data.numpy_files import count_copies, read_npy, read_npz
from entanglement.data.preparing import prepared, shrunk
from entanglement.data.request import Request
from entanglement.data.streams import read_stream

PATH_FORMS = "a .npz, .npy, .csv, .tsv, .xlsx or .parquet file, or a folder of images"
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")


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
    drop: str | Iterable[str | int] | None = (),
    embed: str | os.PathLike | None = None,
    classes: Any = None,
    per_class: int | None = None,
    like: Dataset | Encoding | None = None,
    device: Any = "cpu",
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
            choice from an image folder, a torch ``Dataset``, an ``.npy`` file, an array past
            the size limit or anything that is resized or embedded, and the first of a
            ``DataLoader`` or an iterable.
        seed: Fixes that choice, and a torch source's own shuffling and augmentation.
        drop: Columns of a table to leave out, by name or number.
        embed: Replace images or text by their embeddings from this Hugging Face model.
        classes: Keep this class, or these classes, alone. Nothing else is embedded.
        per_class: Keep a seeded choice of at most this many samples of each class.
        like: Read the source as this data set was read: the same columns, categories, image size
            and model.
        device: Where the model runs.
    """
    like = like.encoding if isinstance(like, Dataset) else like
    if like:
        image_size, embed = like.image_size, like.model
    request = Request(
        y,
        check_choice("split", split, ("train", "test")),
        label,
        None if image_size is None else check_integer("image_size", image_size, 1),
        need_labels,
        None if limit is None else check_integer("limit", limit, 1),
        check_integer("seed", seed, 0),
        tuple(map(str, [drop] if isinstance(drop, str | int) else () if drop is None else drop)),
        None if embed is None else os.fspath(embed),
        like,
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
        data = _from_path(user_path(source), request)
    else:
        data = _from_memory(source, request)
    return prepared(data, request, class_list(classes), per_class, device)


def _name_in(source: Any) -> str | None:
    """A string is a name before it is a path; a ``Path`` is a name only if nothing is there."""
    if isinstance(source, str) or (isinstance(source, Path) and not source.exists()):
        if not str(source).strip():
            raise InputError(f"No data set was given. Name one, or give the path of {PATH_FORMS}.")
        return canonical_name(str(source))
    return None


def _from_path(path: Path, request: Request) -> Dataset:
    if not path.exists():
        raise InputError(
            f"No data set is named {str(path)!r}, and no such path exists. "
            f"Give one of {', '.join(DATASET_NAMES)}, or the path of {PATH_FORMS}."
        )
    suffix = path.suffix.lower()
    if holds_parquet(path) if path.is_dir() else suffix in TABLE_SUFFIXES:
        from entanglement.data.tables import from_file

        request.refuse(path, "split", "y")
        return from_file(path, request)
    if path.is_dir():
        request.refuse(path, "y", "label")
        return read_folder(path, request)
    if suffix == ".npz":
        X, y = read_npz(path, request.split, None if request.label is None else str(request.label))
        y = y if request.y is None else request.y
        if y is None and request.need_labels:
            raise InputError(
                f"{path} has no labels. Save them in it as y, or name them by --label."
            )
        data = from_arrays(printable(path), X, y, need_labels=request.need_labels)
        if copies := count_copies(path):
            warning = (
                f"{path} holds {copies:,} noisy copies from pruning. They leak across a split, so "
                "held-out results look too good. Prune with --no-refill to avoid that."
            )
            data = replace(data, warnings=(warning,))
        return shrunk(data, request)
    request.refuse(path, "split")
    if suffix == ".npy":
        return shrunk(_from_array(printable(path), read_npy(path), request), request)
    raise InputError(f"Can't read {path}: a data set's path must be {PATH_FORMS}.")


def _from_memory(source: Any, request: Request) -> Dataset:
    request.refuse("Data in memory", "split")
    if isinstance(source, tuple) and len(source) == 2 and request.y is None:
        source, request = source[0], replace(request, y=source[1])
    _check_indexes(source, request.y)
    if _is_table(source, request):
        from entanglement.data.tables import from_frame

        return from_frame(source, request)
    if _is_array(source):
        return _from_array("arrays", as_array("arrays", source), request)
    is_stream = isinstance(source, Iterable) or hasattr(source, "__getitem__")
    if not is_stream or isinstance(source, Mapping | bytes):
        raise InputError(
            f"Can't load data from a {type(source).__name__}. Give a name, a path, (X, y), "
            "a DataFrame, or a torch Dataset or DataLoader."
        )
    request.refuse(f"A {type(source).__name__}", "label")
    return read_stream(source, request)


def _check_indexes(X: Any, y: Any) -> None:
    # Neither pairing is safe: a fresh index on one side is as common as a shuffle of the other.
    are_pandas = hasattr(X, "iloc") and hasattr(y, "iloc")
    if are_pandas and len(X) == len(y) and not X.index.equals(y.index):
        raise InputError(
            "The indexes of X and y disagree. Pass y.loc[X.index] to pair them by index, or "
            "y.to_numpy() to pair them by position."
        )


def _is_table(source: Any, request: Request) -> bool:
    """Whether a source is a DataFrame, or is to be read as one: texts, or new rows of a table."""
    if hasattr(source, "iloc") or (request.like and request.like.columns and _is_array(source)):
        return True
    is_filled_list = isinstance(source, list | tuple | np.ndarray) and len(source)
    return bool(request.embed and is_filled_list and isinstance(source[0], str))


def _is_array(source: Any) -> bool:
    """Whether a source is one block of numbers, rather than a series of pictures or pairs."""
    if not isinstance(source, list | tuple):
        return hasattr(source, "__array__") or hasattr(source, "toarray")
    first = source[0] if source else None
    is_pair = isinstance(first, tuple) and len(first) == 2 and not np.isscalar(first[0])
    is_picture = hasattr(first, "getbands") or getattr(first, "ndim", 0) > 1
    return not (is_pair or is_picture or isinstance(first, Mapping))


def _from_array(name: str, X: np.ndarray, request: Request) -> Dataset:
    y, column = request.y, None
    if str(request.label).lower().endswith(".npy"):
        if not user_path(request.label).is_file():
            raise InputError(f"The file of labels, {request.label}, does not exist.")
        y = read_npy(user_path(request.label))
    elif request.label is not None:
        column = _column_number(name, X, request.label)
    elif y is None and request.need_labels and name != "arrays":
        raise InputError(
            f"{name} has no labels. Give --label a second .npy file, or the number of the "
            "column that holds them (from 0; -1 is the last)."
        )
    if column is not None:
        y = X[:, column]
    target, is_mapped = None, isinstance(X, np.memmap)
    if X.ndim and request.limit and (is_mapped or X.size > limits.MAX_VALUES):
        rows = limits.choose_rows(len(X), request.limit, request.seed)
        limits.check_size(name, (len(rows), *X.shape[1:]))
        if y is not None:
            if (y := as_array("y", y)).shape[:1] != X.shape[:1]:
                raise InputError(f"{name} has {len(X):,} samples but labels shaped {y.shape}.")
            target, y = target_of(y), y[rows]
        X = X[rows]
    limits.check_size(name, X.shape)
    if column is not None or is_mapped:  # the result must outlive the file
        X = np.array(X) if column is None else np.delete(X, column, axis=1)
    data = from_arrays(name, X, y, request.need_labels)
    return replace(data, target=target or data.target)


def _column_number(name: str, X: np.ndarray, label: object) -> int:
    width = X.shape[1] if X.ndim == 2 else 0
    if re.fullmatch(r"-?\d+", str(label)) and -width <= int(str(label)) < width:
        return int(str(label))
    raise InputError(
        f"{name}, of the shape {X.shape}, has no column {label!r}. Give --label a .npy file of "
        "labels or, for a table of vectors, a column's number (from 0; -1 is the last)."
    )
