"""The records of loading: what is asked for, how a source becomes numbers, and the `Dataset`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from entanglement.common import InputError, MissingSplit
from entanglement.data.arrays import (
    BLOCK_VALUES,
    DIMMEST_BYTE_SCALE,
    UNLABELLED,
    Target,
    as_array,
    checked_samples,
    class_names,
    encode_labels,
    target_of,
)

if TYPE_CHECKING:
    import pandas as pd

    from entanglement.data.table import Table

Kind = Literal["number", "category", "date", "duration", "vector", "text", "left out"]
DROPPED = "left out: dropped"
IDENTIFIER = "left out: an identifier"
SPLIT_BY = {"group": "left out: the split's groups", "time": "left out: the split's time"}
Role = Literal["group", "time"]
GROUP_NAME = re.compile(
    r"(?i)(^|[\W_])(patient|subject|participant|person|individual|speaker|writer|author|user|"
    r"customer|client|student|player|animal|household|site|hospital|school|session|batch|device|"
    r"machine|recording)([\W_]?(id|no|nr|number|code|name|key))?$|^groups?$"
)
TIME_NAME = re.compile(r"(?i)(^|[\W_])(timestamps?|dates?|datetime)$")
PER_SAMPLE = ("X", "y", "sources", "files", "texts", "embedded_pictures", "raw_targets")


@dataclass(frozen=True)
class Column:
    """How one column of a table is read.

    Attributes:
        note: The same in words, or why the column is left out.
        fill: The value that stands in for a blank number, date or duration.
        categories: The values that each get a feature of 0 and 1.
        date_format: For ``pandas.to_datetime``.
        unit: What follows each number, such as "mm".
        width: The length of a vector.
        zero: Of two categories, the one that is 0. Any third value is then 0.5.
    """

    name: str
    kind: Kind
    note: str
    fill: float = 0.0
    categories: tuple[str, ...] = ()
    date_format: str = ""
    unit: str = ""
    width: int = 1
    zero: str | None = None

    @property
    def feature_names(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}={category}" for category in self.categories]
        if self.kind == "vector":
            return [f"{self.name}[{n}]" for n in range(self.width)]
        return [] if self.kind in ("text", "left out") else [self.name]


@dataclass(frozen=True)
class Encoding:
    """The way from a source to ``Dataset.X``.

    Attributes:
        columns: A table's columns, less the label's.
        label: The name of the label's column.
        image_size: The side that images were resized to.
        model: The model that embedded the images or the text.
        model_version: Its commit, or a digest of its folder.
        shape: One sample's shape in the end.
        classes: The names that the labels of test data are matched to.
        has_numbers: Whether the labels are numbers to predict, as those of test data then are.
    """

    columns: tuple[Column, ...] = ()
    label: str | None = None
    image_size: int | None = None
    model: str | None = None
    model_version: str | None = None
    shape: tuple[int, ...] = ()
    classes: tuple[str, ...] = ()
    has_numbers: bool = False

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Encoding":
        """The reverse of ``dataclasses.asdict``, also after a trip through JSON."""
        columns = [Column(**c | {"categories": tuple(c["categories"])}) for c in saved["columns"]]
        lists = {key: tuple(value) for key, value in saved.items() if isinstance(value, list)}
        return replace(cls(**{**saved, **lists}), columns=tuple(columns))


class SplitKey(NamedTuple):
    """A group or a time for each sample.

    ``values`` are a group's text, which is empty if it is unknown, or a time as a number, which is
    then NaN. ``standing`` says whether the user ``asked`` for this key, its column is ``named``
    like one, or its values alone make it ``possible``.
    """

    role: Role
    name: str
    values: np.ndarray
    standing: Literal["asked", "named", "possible"]

    def numbers(self) -> np.ndarray:
        """An unknown time counts as the earliest, and a row of an unknown group as a group."""
        values, codes = self.values, dict[object, int]()
        if self.role == "time":
            return np.where(np.isnan(values), np.nanmin(values, initial=np.inf), values)
        groups = (codes.setdefault(value or row, len(codes)) for row, value in enumerate(values))
        return np.fromiter(groups, np.int64)


def column_named(option: Any) -> str | None:
    """The column that ``group=`` or ``time=`` names, if it holds neither values nor "none"."""
    is_name = isinstance(option, str | int) and str(option).lower() != "none"
    return str(option) if is_name else None


@dataclass(frozen=True)
class Request:
    """The options of ``load_dataset``, checked.

    Attributes:
        split_by: ``group`` and ``time``, where they were given.
        earlier_keys: The split keys of the data set that the source is ``like``.
    """

    y: Any
    split: str
    label: str | None
    image_size: int | None
    need_labels: bool
    limit: int | None
    seed: int
    drop: tuple[str, ...]
    embed: str | None
    classes: list[Any] | None
    per_class: int | None
    like: Encoding | None
    device: Any
    target_kind: str | None
    split_by: Mapping[Role, Any]
    earlier_keys: tuple[SplitKey, ...]

    @property
    def key_columns(self) -> dict[Role, str]:
        """The columns or arrays that the split is asked to go by."""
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


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples and their labels, which are classes or numbers.

    Attributes:
        name: The canonical name, the path, or "arrays".
        X: Images ``(N, H, W, C)``, uint8 or float32, or float vectors ``(N, D)``; finite, unscaled.
        y: Each sample's position in ``classes``. For numbers, use ``values``.
        classes: The user's name for each class.
        labels: The user's label value for each class: ``labels[y]`` restores their column.
        sources: Each sample's file within its image folder, for showing.
        feature_names: Each feature's name, for tables.
        warnings: What the user should know about how the source was read.
        leak_warnings: Those of the warnings that name a column as a leak, by that column.
        encoding: How the source became ``X``.
        files: Each sample's file, for opening.
        texts: The cells of a table's columns of free text, ``(N, columns)``.
        embedded_pictures: The images behind an embedding.
        table: The whole table that the samples came from.
        taken: The rows that ``take`` has kept of those that were loaded.
        target: Whether the labels of the whole source are classes or numbers, and how many.
        raw_targets: Targets that ``y`` can't hold: rows of numbers, or numbers with gaps.
        split_keys: The groups and times that a split is to go by, or could.
    """

    name: str
    X: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    classes: tuple[str, ...]
    labels: np.ndarray = field(repr=False)
    sources: np.ndarray | None = field(default=None, repr=False)
    feature_names: tuple[str, ...] | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
    leak_warnings: Mapping[str, str] = field(default_factory=dict, repr=False)
    encoding: Encoding = field(default=Encoding(), repr=False)
    files: np.ndarray | None = field(default=None, repr=False)
    texts: np.ndarray | None = field(default=None, repr=False)
    embedded_pictures: np.ndarray | None = field(default=None, repr=False)
    table: "Table | None" = field(default=None, repr=False)
    taken: np.ndarray | None = field(default=None, repr=False)
    target: Target = field(default=Target())
    raw_targets: np.ndarray | None = field(default=None, repr=False)
    split_keys: tuple[SplitKey, ...] = field(default=(), repr=False)

    @property
    def has_numbers(self) -> bool:
        """Whether the labels are numbers to predict, and no classes."""
        return self.target.kind == "numbers"

    @property
    def values(self) -> np.ndarray:
        """Each sample's label as the user gave it, or as a float if the labels are numbers."""
        return self.labels[self.y].astype(float) if self.has_numbers else self.labels[self.y]

    def need_classes(self, command: str) -> None:
        """Stop ``command`` from making classes out of measurements."""
        if self.has_numbers:
            raise InputError(
                f"{command} needs classes, and the labels of {self.name} are measurements: "
                f"{len(self.labels):,} different numbers. Choose another column, or cut this one "
                "into bins. If the numbers do name classes, give --target-kind classes."
            )

    @property
    def is_images(self) -> bool:
        return self.X.ndim == 4

    @property
    def may_be_series(self) -> bool:
        """Floats shaped ``(N, A, B)`` are kept as grey images; `is_series` tells the two apart."""
        return self.X.shape[3:] == (1,) and self.X.dtype != np.uint8 and self.files is None

    @property
    def pictures(self) -> np.ndarray | None:
        """The samples as images, also if ``X`` holds their embeddings."""
        return self.X if self.is_images else self.embedded_pictures

    @property
    def columns(self) -> dict[str, str]:
        """How each column of a table was read, or why it was left out."""
        label = {} if self.encoding.label is None else {self.encoding.label: "the label"}
        return label | {column.name: column.note for column in self.encoding.columns}

    @property
    def leaks(self) -> tuple[str, ...]:
        """The columns of a table that give the label away."""
        return tuple(self.leak_warnings)

    @property
    def kept_leaks(self) -> tuple[str, ...]:
        """Those of the `leaks` that are features, which a leaking identifier is not."""
        return tuple(leak for leak in self.leaks if self.features_of(leak).any())

    @property
    def source_rows(self) -> np.ndarray:
        """Each sample's position among those that were loaded."""
        return np.arange(len(self.y)) if self.taken is None else self.taken

    def table_rows(self) -> "pd.DataFrame | None":
        """These samples as the table's own rows, with every column as it was written."""
        return None if self.table is None else self.table.as_written().iloc[self.source_rows]

    def scaled(self, rows: Any = None) -> np.ndarray:
        """``X[rows]`` as float32: pixels 0 to 1, or columns standardised over the whole set."""
        offset, scale = self._offset_and_scale
        values = (self.X if rows is None else self.X[rows]) - offset
        values /= scale
        return values.astype(np.float32, copy=False)

    def class_index(self, name: object) -> int:
        """The position in ``classes`` of a class, given by its name or its official number."""
        wanted = str(name).strip()
        for spellings, key in (
            (self.classes, str(name)),
            ([known.casefold() for known in self.classes], wanted.casefold()),
            ([str(label) for label in self.labels], wanted),
        ):
            if spellings.count(key) == 1:
                return spellings.index(key)
        shown = ", ".join(self.classes[:100]) + (", ..." if len(self.classes) > 100 else "")
        raise InputError(f"{self.name} has no class {wanted!r}. Choose from: {shown}.")

    def take(self, rows: Any) -> "Dataset":
        """These rows alone. ``classes`` stays whole, so codes keep their meaning."""
        whole = {name: getattr(self, name) for name in PER_SAMPLE}
        kept = {name: values[rows] for name, values in whole.items() if values is not None}
        keys = tuple(key._replace(values=key.values[rows]) for key in self.split_keys)
        return replace(self, taken=self.source_rows[rows], split_keys=keys, **kept)

    def with_target_kind(self, kind: str | None) -> "Dataset":
        """With its labels taken as "classes" or as "numbers"."""
        if kind in (None, self.target.kind) or self.classes == (UNLABELLED,):
            return self
        if kind == "classes":
            return replace(self, target=Target("classes", len(self.classes)))
        try:
            return replace(self, labels=self.labels.astype(float), target=Target("numbers", 1))
        except ValueError as error:
            raise InputError(
                f"The labels of {self.name} are not all numbers ({error}). Correct them, or give "
                "--target-kind classes."
            ) from error

    def features_of(self, *names: str) -> np.ndarray:
        """Whether each feature comes from one of these columns of a table."""
        owners = [how.name for how in self.encoding.columns for _ in how.feature_names]
        embedded = self.X[0].size - len(owners)
        return np.array([owner in names for owner in owners] + [False] * embedded, bool)

    def without(self, *names: str, note: str = DROPPED) -> "Dataset":
        """As if these columns had been dropped, also from the encoding and the warnings."""
        if not set(names) & {how.name for how in self.encoding.columns}:
            return self
        kept = ~self.features_of(*names)
        if not kept.any() and (self.texts is None or self.encoding.model):
            raise InputError(
                f"{self.name} has no column of features but {', '.join(map(repr, names))}, which "
                f"is {note}. Add columns, or give --group none and --time none."
            )
        columns = tuple(
            Column(how.name, "left out", note) if how.name in names else how
            for how in self.encoding.columns
        )
        leaks = {name: text for name, text in self.leak_warnings.items() if name not in names}
        settled = [self.leak_warnings.get(name) for name in names]
        return replace(
            self,
            X=np.ascontiguousarray(self.X[:, kept]),
            feature_names=tuple(compress(self.feature_names or (), kept)),
            encoding=replace(self.encoding, columns=columns, shape=(int(kept.sum()),)),
            leak_warnings=leaks,
            warnings=tuple(text for text in self.warnings if text not in settled),
        )

    @cached_property
    def _offset_and_scale(self) -> tuple[Any, Any]:
        return _pixel_range(self.X) if self.is_images else _column_statistics(self.X)


def is_series(shape: tuple[int, ...]) -> bool:
    """Whether a sample of floats has two sides, one of them at least twice the other."""
    return len(shape) == 2 and max(shape) >= 2 * min(shape)


def _pixel_range(images: np.ndarray) -> tuple[Any, Any]:
    """The value of black, and the span from there to white, as float32."""
    if images.dtype == np.uint8:
        return np.float32(0), np.float32(255)
    low = images.min(axis=0).min(axis=(0, 1)).astype(np.float32)
    high = images.max(axis=0).max(axis=(0, 1)).astype(np.float32)
    if low.min() >= 0 and (high.max() <= 1 or DIMMEST_BYTE_SCALE <= high.max() <= 255):
        return np.float32(0), np.float32(1 if high.max() <= 1 else 255)
    # Stretching each channel on its own undoes a per-channel normalisation.
    return low, np.where(high > low, high - low, np.float32(1))


def _column_statistics(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, without a float64 copy of the whole table."""
    mean = vectors.mean(axis=0, dtype=np.float64)
    blocks = np.array_split(vectors, 1 + vectors.size // BLOCK_VALUES)
    deviation = np.sqrt(sum(np.square(block - mean).sum(axis=0) for block in blocks) / len(vectors))
    # The mean of equal numbers can be off by a rounding error, which scaling would blow up.
    constant = (vectors.min(axis=0) == vectors.max(axis=0)) | (deviation == 0)
    return np.where(constant, vectors[0], mean), np.where(constant, 1.0, deviation)


def from_arrays(
    name: str, X: Any, y: Any, need_labels: bool = True, is_laid_out: bool = False
) -> Dataset:
    """Check samples and labels. Every reader ends here."""
    samples = checked_samples(name, as_array(name, X), is_laid_out)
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
