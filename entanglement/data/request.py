"""What the caller of ``load_dataset`` asked for, as the readers need it."""

from dataclasses import dataclass
from typing import Any

from entanglement.common.errors import InputError, MissingSplit
from entanglement.data.encoding import Encoding


@dataclass(frozen=True)
class Request:
    y: Any
    split: str
    label: Any
    size: int | None
    need_labels: bool
    limit: int | None
    seed: int
    drop: tuple[str, ...]
    embed: str | None
    like: Encoding | None

    def refuse(self, name: object, *options: str) -> None:
        """Stop if an option was given that this source can't honour."""
        if "split" in options and self.split != "train":
            raise MissingSplit(f"{name} has no {self.split} split. Leave out --split.")
        if "label" in options and self.label is not None:
            raise InputError(f"{name} has no columns to choose from. Leave out --label.")
        if "y" in options and self.y is not None:
            raise InputError(f"{name} brings its own labels. Leave out y.")
