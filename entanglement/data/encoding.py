"""How a source became numbers, as plain data, so that new samples can go the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

Kind = Literal["number", "category", "date", "duration", "vector", "text", "left out"]
DROPPED = "left out: dropped"
IDENTIFIER = "left out: an identifier"
SPLIT_BY = {"group": "left out: the split's groups", "time": "left out: the split's time"}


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
        return [self.name] if self.kind in ("number", "date", "duration") else []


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
