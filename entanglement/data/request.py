"""What the caller of ``load_dataset`` asked for, and bringing a data set that was read to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from entanglement.common import InputError, MissingSplit, check_integer
from entanglement.data.cells import matches
from entanglement.data.dataset import Dataset
from entanglement.data.encoding import DROPPED, SPLIT_BY, Encoding
from entanglement.data.images import default_size, resized
from entanglement.data.labels import UNLABELLED, Target, Unlabelled
from entanglement.data.limits import check_size, choose_rows
from entanglement.data.split_keys import Role, SplitKey, asked_key, cells_of, column_named


@dataclass(frozen=True)
class Request:
    y: Any
    split: str
    label: str | None
    size: int | None
    need_labels: bool
    limit: int | None
    seed: int
    drop: tuple[str, ...]
    embed: str | None
    like: Encoding | None
    target_kind: str | None = None
    # ``group`` and ``time`` as they were given, and the keys of the data set that is ``like`` this.
    split_by: Mapping[Role, Any] = field(default_factory=dict)
    earlier_keys: tuple[SplitKey, ...] = ()

    @property
    def key_columns(self) -> dict[Role, str]:
        names: dict[Role, str | None] = {
            key.role: key.name for key in self.earlier_keys if key.standing == "asked"
        }
        names |= {role: column_named(option) for role, option in self.split_by.items()}
        return {role: name for role, name in names.items() if name is not None}

    def refuse(self, name: object, *options: str) -> None:
        """Stop if an option was given that this source can't honour."""
        if "split" in options and self.split != "train":
            raise MissingSplit(f"{name} has no {self.split} split. Leave out --split.")
        if "label" in options and self.label is not None:
            raise InputError(f"{name} has no columns to choose from. Leave out --label.")
        if "y" in options and self.y is not None:
            raise InputError(f"{name} brings its own labels. Leave out y.")


def prepared(data: Dataset, request: Request, classes: Any, per_class: Any, device: Any) -> Dataset:
    has_dropped = {DROPPED, *SPLIT_BY.values()} & set(data.columns.values())
    if request.drop and not request.like and not has_dropped:
        raise InputError(f"{data.name} has no columns to choose from. Leave out --drop.")
    data = _with_keys(of_kind(data, request.target_kind), request)
    if classes is not None or per_class is not None:
        data.need_classes("Choosing by class")
    data = _in_classes(data, request.like.classes if request.like else (), request.need_labels)
    if classes is not None or per_class is not None:
        most = None if per_class is None else check_integer("per_class", per_class, 1)
        codes = range(len(data.classes)) if classes is None else set(map(data.class_index, classes))
        members = (np.flatnonzero(data.y == code) for code in codes)
        kept = [rows[choose_rows(len(rows), most, request.seed)] for rows in members]
        data = data.take(np.sort(np.concatenate(kept)))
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
    names = data.classes if data.target.kind == "classes" else ()
    encoding = replace(data.encoding, shape=data.X.shape[1:], classes=names)
    encoding = replace(encoding, has_numbers=data.has_numbers)
    return data if encoding == data.encoding else replace(data, encoding=encoding)


def of_kind(data: Dataset, kind: str | None) -> Dataset:
    if kind in (None, data.target.kind) or data.classes == (UNLABELLED,):
        return data
    if kind == "classes":
        return replace(data, target=Target("classes", len(data.classes)))
    try:
        return replace(data, labels=data.labels.astype(float), target=Target("numbers", 1))
    except ValueError as error:
        raise InputError(
            f"The labels of {data.name} are not all numbers ({error}). Correct them, or give "
            "--target-kind classes."
        ) from error


def _with_keys(data: Dataset, request: Request) -> Dataset:
    """Add the groups and times that came as values, and forget those that were ruled out."""
    keys = data.split_keys
    for role, option in request.split_by.items():
        name, others = column_named(option), tuple(key for key in keys if key.role != role)
        if name is None and isinstance(option, str):
            keys = others
        elif name is None:
            keys = (*others, asked_key(role, cells_of(role, option, len(data.y))))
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


def shrunk(data: Dataset, request: Request) -> Dataset:
    """Resize a file's images if they are large, as those of a folder would be."""
    if not data.is_images or request.size or request.embed or request.like:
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
