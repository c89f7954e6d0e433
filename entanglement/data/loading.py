"""Choosing the reader for a source, and bringing what it has read to what was asked for."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common import (
    DATASET_NAMES,
    IMAGE_SUFFIXES,
    VERSION,
    Compute,
    InputError,
    canonical_name,
    check_choice,
    check_integer,
    checked_output,
    path_text,
    user_path,
    walk,
)
from entanglement.data.arrays import Unlabelled, as_array, check_size, choose_rows, class_list
from entanglement.data.dataset import (
    DROPPED,
    SPLIT_BY,
    Dataset,
    Encoding,
    Request,
    Role,
    SplitKey,
    column_named,
)
from entanglement.data.images import default_size, read_folder, resized
from entanglement.data.named import load_named, resolve_data_dir
from entanglement.data.numpy_files import read_array, read_npy, read_npz
from entanglement.data.parsing import matches
from entanglement.data.streams import as_pandas, axes_of, read_stream

KINDS = ("classes", "numbers")
PATH_FORMS = "a .npz, .npy, .csv, .tsv, .xlsx, .parquet or .arff file, or a folder of images"
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".arff", ".data", ".test")


def load_dataset(
    source: Any,
    y: Any = None,
    *,
    split: str = "train",
    data_dir: str | os.PathLike | None = None,
    label: str | int | os.PathLike | list[str] | None = None,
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
    target_kind: str | None = None,
    group: Any = None,
    time: Any = None,
) -> Dataset:
    """Load samples and their labels, which are classes or numbers.

    Args:
        source: A name, a path, an array, tensor or DataFrame, an ``(X, y)`` tuple, a torch
            ``Dataset`` or ``DataLoader``, an iterable of pairs, or a loaded ``Dataset``.
        y: One label per sample, for a source that has none of its own.
        split: "train" or "test", for a source that has both.
        data_dir: The folder of named sets. By default ``$NASPROBE_DATA``, else the user's cache.
        label: Where the labels are: a column's name or number, an array's name in an ``.npz``,
            or a second ``.npy`` file. Several columns of numbers come as a list, or with commas.
        image_size: Resize the central square of each image to this side.
        need_labels: If false, a source without labels loads as one class.
        limit: Read at most this many samples from a source where reading is costly: a random
            choice from an image folder, a torch ``Dataset`` or its ``DataLoader``, an ``.npy``
            file, an array past the size limit or anything that is resized or embedded, and the
            first of any other iterable.
        seed: Fixes that choice, and a torch source's own shuffling and augmentation.
        drop: Columns of a table to leave out, by name or number.
        embed: Replace images or text by their embeddings from this Hugging Face model.
        classes: Keep this class, or these classes, alone. Nothing else is embedded.
        per_class: Keep a seeded choice of at most this many samples of each class.
        like: Read the source as this data set was read: the same columns, categories, image size
            and model.
        device: Where the model runs.
        target_kind: "classes" or "numbers", for labels that could be either.
        group: What a split keeps on one side: a column, an array's name in an ``.npz``, or a value
            for each sample. It is no feature. "none" says that there are no groups.
        time: Likewise, the dates or numbers by which the latest samples are tested on.

    Examples:
        >>> data = load_dataset([[1.0], [2.0], [3.0]], [18.5, 31.0, 24.2])
        >>> data.has_numbers, data.values
        (True, array([18.5, 31. , 24.2]))
    """
    earlier_keys = like.split_keys if isinstance(like, Dataset) else ()
    like = like.encoding if isinstance(like, Dataset) else like
    if like:
        image_size, embed = like.image_size, like.model
        if need_labels and (like.has_numbers or like.classes):
            target_kind = "numbers" if like.has_numbers else "classes"
    drop = [drop] if isinstance(drop, str | int) else () if drop is None else drop
    split_by: dict[Role, Any] = {"group": group, "time": time}
    request = Request(
        y=y,
        split=check_choice("split", split, ("train", "test")),
        label=None if label is None else ",".join(map(str, class_list(label) or ())),
        image_size=None if image_size is None else check_integer("image_size", image_size, 1),
        need_labels=need_labels,
        limit=None if limit is None else check_integer("limit", limit, 1),
        seed=check_integer("seed", seed, 0),
        drop=tuple(map(str, drop)),
        embed=None if embed is None else os.fspath(embed),
        classes=class_list(classes),
        per_class=None if per_class is None else check_integer("per_class", per_class, 1),
        like=like,
        device=device,
        target_kind=None
        if target_kind is None
        else check_choice("target_kind", target_kind, KINDS),
        split_by={role: option for role, option in split_by.items() if option is not None},
        earlier_keys=earlier_keys,
    )
    if y is not None and label is not None:
        raise InputError("Give the labels as y or name them with label, not both.")
    # A string is a name before it is a path; a Path is a name only if nothing is there.
    is_name = isinstance(source, str) or (isinstance(source, Path) and not source.exists())
    if isinstance(source, Dataset):
        request.refuse("A loaded Dataset", "y")
        data = source
    elif isinstance(source, str) and not source.strip():
        raise InputError(f"No data set was given. Name one, or give the path of {PATH_FORMS}.")
    elif is_name and (name := canonical_name(str(source))):
        request.refuse(name, "y", "label")
        data = load_named(name, request.split, resolve_data_dir(data_dir))
    elif isinstance(source, str | os.PathLike):
        data = _from_path(user_path(source), request)
    else:
        data = _from_memory(source, request)
    return _prepared(data, request)


@dataclass(frozen=True)
class GivenData:
    """The caller's data, and the keywords of `load_dataset` that say how to read it."""

    source: Any
    y: Any = None
    label: Any = None
    split: str = "train"
    image_size: int | None = None
    drop: Any = ()
    embed: Any = None
    target_kind: str | None = None
    group: Any = None
    time: Any = None
    data_dir: Any = None

    @classmethod
    def of(cls, source: Any, arguments: Mapping[str, Any]) -> "GivenData":
        """From those of a public function's ``arguments`` that have the names of these fields."""
        names = [field.name for field in fields(cls)[1:]]
        return cls(source, **{name: arguments[name] for name in names if name in arguments})

    def load(self, compute: Compute, **changes: Any) -> Dataset:
        return load_dataset(**vars(self) | changes, seed=compute.seed, device=compute.device)

    def output(self, path: Any, suffixes: Collection[str], *others: object) -> Path | None:
        """A path that can be written, and is neither the data nor one of the ``others``."""
        return checked_output(path, suffixes, [self.source, self.label, *others])

    def rows_of(self, dataset: Dataset) -> np.ndarray:
        """Each sample's position in the source, of which ``dataset`` may hold only some classes."""
        if isinstance(self.source, Dataset):
            return np.flatnonzero(np.isin(self.source.y, dataset.y))
        return dataset.source_rows

    def settings(self, dataset: Dataset, compute: Compute) -> dict[str, Any]:
        """Their part of a result's settings."""
        as_given = "label", "split", "image_size", "drop", "embed", "target_kind"
        return {
            "version": VERSION,
            "data": dataset.name,
            **{name: getattr(self, name) for name in as_given},
            "group": _described(self.group),
            "time": _described(self.time),
            "seed": compute.seed,
            "device": str(compute.device),
        }


def _described(key: Any) -> Any:
    return key if key is None or isinstance(key, str | int) else "a value for each sample"


def _from_path(path: Path, request: Request) -> Dataset:
    if not path.exists():
        raise InputError(
            f"No data set is named {str(path)!r}, and no such path exists. "
            f"Give one of {', '.join(DATASET_NAMES)}, or the path of {PATH_FORMS}."
        )
    suffix = path.suffix.lower()
    if path.is_dir():  # its first file that could be data tells Parquet parts from images
        suffixes = (file.suffix.lower() for file in walk(path) if not file.is_dir())
        suffix = next((s for s in suffixes if s in (".parquet", *IMAGE_SUFFIXES)), "")
    if suffix in TABLE_SUFFIXES:
        from entanglement.data.features import read_table_file

        request.refuse(path, "split", "y")
        return read_table_file(path, request)
    if path.is_dir():
        request.refuse(path, "y", "label")
        return read_folder(path, request)
    if suffix == ".npy":
        request.refuse(path, "split")
        return _shrunk(read_array(path_text(path), read_npy(path), request), request)
    if suffix != ".npz":
        raise InputError(f"Can't read {path}: a data set's path must be {PATH_FORMS}.")
    return _shrunk(read_npz(path, request), request)


def _from_memory(source: Any, request: Request) -> Dataset:
    request.refuse("Data in memory", "split")
    if isinstance(source, tuple) and len(source) == 2 and request.y is None:
        source, request = source[0], replace(request, y=source[1])
    # Neither pairing is safe: a fresh index on one side is as common as a shuffle of the other.
    are_pandas = hasattr(source, "iloc") and hasattr(y := request.y, "iloc")
    if are_pandas and len(source) == len(y) and not source.index.equals(y.index):
        raise InputError(
            "The indexes of X and y disagree. Pass y.loc[X.index] to pair them by index, or "
            "y.to_numpy() to pair them by position."
        )
    source = as_pandas(source)
    first = source[0] if isinstance(source, list | tuple | np.ndarray) and len(source) else None
    is_flat = _is_block(source) and getattr(source, "ndim", 0) <= 2
    are_rows = is_flat and request.like and request.like.columns
    if hasattr(source, "iloc") or are_rows or (request.embed and isinstance(first, str)):
        from entanglement.data.features import read_frame

        return read_frame(source, request)
    if _is_block(source):
        return read_array("arrays", as_array("arrays", source), request)
    is_stream = isinstance(source, Iterable) or hasattr(source, "__getitem__")
    if not is_stream or isinstance(source, Mapping | bytes):
        forms = "a name, a path, (X, y), a DataFrame, or a torch Dataset or DataLoader"
        raise InputError(f"Can't load data from a {type(source).__name__}. Give {forms}.")
    request.refuse(f"A {type(source).__name__}", "label")
    return read_stream(source, request)


def _is_block(source: Any) -> bool:
    """Whether a source is one block of numbers, rather than a series of pictures or pairs."""
    if not isinstance(source, list | tuple):
        return hasattr(source, "__array__") or hasattr(source, "toarray")
    first = source[0] if source else None
    is_pair = isinstance(first, tuple) and len(first) == 2 and not np.isscalar(first[0])
    is_picture = not isinstance(first, list | tuple) and axes_of(first) > 1
    return not (is_pair or is_picture or isinstance(first, Mapping))


def _prepared(data: Dataset, request: Request) -> Dataset:
    """Apply the options that mean the same for every source."""
    like, size = request.like, request.image_size
    has_dropped = {DROPPED, *SPLIT_BY.values()} & set(data.columns.values())
    if request.drop and not like and not has_dropped:
        raise InputError(f"{data.name} has no columns to choose from. Leave out --drop.")
    data = _with_keys(data.with_target_kind(request.target_kind), request)
    data = _in_classes(data, like.classes if like else (), request.need_labels)
    if request.classes or request.per_class:
        data.need_classes("Choosing by class")
        codes = set(map(data.class_index, request.classes or ())) or range(len(data.classes))
        members = (np.flatnonzero(data.y == code) for code in codes)
        kept = [rows[choose_rows(len(rows), request.per_class, request.seed)] for rows in members]
        data = data.take(np.sort(np.concatenate(kept)))
    embeds = request.embed not in (None, data.encoding.model)
    resizes = size and data.is_images and data.X.shape[1:3] != (size, size)
    if request.limit and request.limit < len(data.y) and (embeds or resizes):
        data = data.take(choose_rows(len(data.y), request.limit, request.seed))
    data = _at_size(data, size)
    if embeds:
        from entanglement.data.embedding import embedded

        data = embedded(data, request)
    if like and like.shape:
        data = _in_shape(data, like.shape)
    names = data.classes if data.target.kind == "classes" else ()
    encoding = replace(data.encoding, shape=data.X.shape[1:], classes=names)
    encoding = replace(encoding, has_numbers=data.has_numbers)
    return data if encoding == data.encoding else replace(data, encoding=encoding)


def _with_keys(data: Dataset, request: Request) -> Dataset:
    """Add the groups and times that came as values, and forget those that were ruled out."""
    keys = data.split_keys
    for role, option in request.split_by.items():
        name, others = column_named(option), tuple(key for key in keys if key.role != role)
        if name is None and isinstance(option, str):
            keys = others
        elif name is None:
            from entanglement.data.columns import key_of_values

            keys = (*others, key_of_values(role, role, option, len(data.y)))
        elif key := next((k for k in keys if k.role == role and _is_key(k, name, data)), None):
            keys = (*others, key._replace(standing="asked"))
            data = data.without(key.name, note=SPLIT_BY[role])
        elif not request.like:  # test data may lack the column
            raise InputError(
                f"{data.name} has no column {name!r} to split by. Give {role}= a value for each "
                "sample, or name a column of a table or an array of an .npz file."
            )
    return data if keys is data.split_keys else replace(data, split_keys=keys)


def _is_key(key: SplitKey, name: str, data: Dataset) -> bool:
    """A table's column may have been given by its number, or in another letter case."""
    return key.name == name or data.columns.get(key.name) == SPLIT_BY[key.role]


def _in_classes(data: Dataset, known: tuple[str, ...], need_labels: bool) -> Dataset:
    """Spell each class as an earlier data set does, where it is clearly one of its classes."""
    if data.has_numbers:
        return data
    if need_labels and data.classes in (("-1",), ("?",)) and data.classes[0] not in known:
        raise Unlabelled(f"{data.name} has no labels: they are all {data.classes[0]}.")
    places = matches(data.classes, known) if known else []
    names = [data.classes[n] if place < 0 else known[place] for n, place in enumerate(places)]
    if not names or tuple(names) == data.classes:
        return data
    classes, firsts, codes = np.unique(names, return_index=True, return_inverse=True)
    labels = classes if data.labels.dtype.kind == "U" else data.labels[firsts]
    return replace(data, y=codes[data.y], classes=tuple(classes.tolist()), labels=labels)


def _shrunk(data: Dataset, request: Request) -> Dataset:
    """Resize a file's images if they are large, as those of a folder would be."""
    if not data.is_images or request.image_size or request.embed or request.like:
        return data
    size, warnings = default_size(data.name, [data.X.shape[1:3]])
    return replace(_at_size(data, size), warnings=(*data.warnings, *warnings))


def _at_size(data: Dataset, size: int | None) -> Dataset:
    if size is None or not data.is_images:
        return data
    X = data.X
    if X.shape[1:3] != (size, size):
        check_size(data.name, (len(X), size, size, X.shape[3]), "Use a smaller image size.")
        images = (resized(image, size) for image in data.X)
        X = np.fromiter(images, (X.dtype, (size, size, X.shape[3])), len(X))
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
