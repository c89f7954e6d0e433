"""The record that every source of accuracies is read into."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from entanglement.common import InputError
from nasprobe.evaluation.arch_files import FACTORY, NB101_CELL
from nasprobe.registry import import_model
from nasprobe.spaces import SPACES, get_space

if TYPE_CHECKING:
    from torch import nn

    from nasprobe.spaces.space import Space


@dataclass(frozen=True, eq=False)
class Truth:
    """Architectures and their trained accuracies on one task.

    Attributes:
        archs: Each architecture as it was written: a space's string, an index, or a factory.
        accuracies: In the same order. Any metric where higher is better.
        split: What the accuracy is, in plain words.
        source: Where it was read from.
        warnings: What the user should know about how the source was read.
        lines: Each architecture's line, if the source is a text file.
        indices: The column ``index``, if it was there and the architectures came from another.
        is_accuracy: False if the column was named by the user, or has the name of another metric.
    """

    archs: tuple[str, ...] = field(repr=False)
    accuracies: np.ndarray = field(repr=False)
    split: str
    source: str
    warnings: tuple[str, ...] = ()
    lines: tuple[int, ...] = field(default=(), repr=False)
    indices: tuple[int | None, ...] = field(default=(), repr=False)
    is_accuracy: bool = True

    def networks(
        self, space: Space, rows: Sequence[int] | None = None
    ) -> tuple[list[str | nn.Module], list[str]]:
        """What a scorer takes for each of ``rows``, and all the warnings.

        A row that the space refuses, and that is written ``package.module:factory``, is imported
        and called. Every row is parsed, so that a bad one is an error whichever are asked for.
        """
        parsed = [self._parsed(space, row) for row in range(len(self.archs))]
        wanted = range(len(parsed)) if rows is None else rows
        networks = [parsed[row] or self._imported(row) for row in wanted]
        return networks, [*self.warnings, *self._repeats(parsed), *self._conflicts(space, parsed)]

    @property
    def likely_space(self) -> str:
        """The first built-in space that takes the first row, or else the nearest benchmark."""
        for name in SPACES:
            with suppress(InputError):
                get_space(name).parse(self.archs[0])
                return name
        return "nb101" if NB101_CELL.match(self.archs[0]) else "nb201"

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}" if self.lines else self.source

    def _parsed(self, space: Space, row: int) -> str | None:
        try:
            return space.parse(self.archs[row])
        except InputError as error:
            if FACTORY.fullmatch(self.archs[row]):
                return None
            raise InputError(f"{self.place(row)}: {error}") from error

    def _imported(self, row: int) -> nn.Module:
        try:
            return import_model(self.archs[row])
        except InputError as error:
            raise InputError(f"{self.place(row)}: {error}") from error

    def _repeats(self, parsed: list[str | None]) -> list[str]:
        counts = Counter(arch or text for arch, text in zip(parsed, self.archs, strict=True))
        if not (repeated := [arch for arch, count in counts.items() if count > 1]):
            return []
        return [
            f"{self.source} lists {len(repeated):,} architecture(s) more than once, such as "
            f"{repeated[0]}. Every row counts."
        ]

    def _conflicts(self, space: Space, parsed: list[str | None]) -> list[str]:
        pairs = zip(parsed, self.indices, strict=False)
        conflicts = [
            (row, given, official)
            for row, (arch, given) in enumerate(pairs)
            if arch and given is not None
            if (official := space.official_index(arch)) not in (None, given)
        ]
        if not conflicts:
            return []
        row, given, official = conflicts[0]
        return [
            f"The column 'index' conflicts with the architectures in {len(conflicts):,} row(s), "
            f"and was not used. In {self.place(row)}, it is {given}, but the architecture's "
            f"official index is {official}."
        ]
