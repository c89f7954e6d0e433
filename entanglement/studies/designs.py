"""The paper's three studies, and the settings that fix every result of one."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from entanglement.common import InputError, check_integer
from entanglement.samples.curves import check_target, halvings

SMALLEST_SIZE = 4
MAX_SIZE = 2**17
MAX_DIMENSION = 1000
MAX_LEVEL = 100
# The dimensions that each kind of data has before any are added.
OWN_INTRINSIC = {"spiral": 1, "step": 2, "images": 0}
OWN_EXTRINSIC = 2


class GridPoint(NamedTuple):
    entanglement: float
    intrinsic: int
    extrinsic: int

    def seed(self, study_seed: int) -> tuple[int, ...]:
        """Depends on this run alone, so that it gives the same result in any grid or order."""
        return (study_seed, round(self.entanglement * 10**6), self.intrinsic, self.extrinsic)


@dataclass(frozen=True)
class Design:
    """A grid of runs, and how each measures its sample complexity.

    For images a level is the share kept by pruning, ``intrinsic`` counts the added dimensions, and
    ``extrinsic`` is the number of values in an image.
    """

    kind: str
    levels: tuple[float, ...]
    intrinsic: tuple[int, ...]
    extrinsic: tuple[int, ...]
    target: float
    max_size: int
    repeats: int
    steps: int
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_target(self.target)
        check_integer("repeats", self.repeats, 1)
        check_integer("steps", self.steps, 1)
        if check_integer("max-size", self.max_size, 2 * SMALLEST_SIZE) > MAX_SIZE:
            raise InputError(f"max-size must be at most {MAX_SIZE:,}, not {self.max_size:,}.")
        for level in self.levels:
            _check_level(self.kind, level)
        for dimension in self.intrinsic:
            check_integer("An intrinsic dimension", dimension, OWN_INTRINSIC[self.kind])
        if self.kind == "images":
            return
        for dimension in self.extrinsic:
            check_integer("An extrinsic dimension", dimension, OWN_EXTRINSIC)
        if (widest := max(*self.intrinsic, *self.extrinsic)) > MAX_DIMENSION:
            raise InputError(f"A dimension must be at most {MAX_DIMENSION:,}, not {widest:,}.")

    @property
    def runs(self) -> list[GridPoint]:
        points = itertools.product(self.levels, self.intrinsic, self.extrinsic)
        return [GridPoint(*point) for point in points]

    @property
    def sizes(self) -> list[int]:
        return halvings(self.max_size, SMALLEST_SIZE)

    def thinned(self) -> "Design":
        """The first, middle and last value on each axis; of the extrinsic one, the two ends."""

        def spread(values: Sequence) -> tuple:
            return tuple(sorted({values[0], values[len(values) // 2], values[-1]}))

        return replace(
            self,
            levels=spread(self.levels),
            intrinsic=spread(self.intrinsic),
            extrinsic=self.extrinsic[:: max(1, len(self.extrinsic) - 1)],
        )


def _check_level(kind: str, level: float) -> None:
    if kind == "images" and not 0 < level <= 1:
        raise InputError(
            f"A level is the share of images kept, above 0 and at most 1, not {level:g}."
        )
    if not 0 < level <= MAX_LEVEL:
        raise InputError(f"A level must be above 0 and at most {MAX_LEVEL}, not {level:g}.")
    if kind == "step" and level % 1:
        raise InputError(f"A level is a number of treads, so it must be whole, not {level:g}.")


_TWO_TO_TWELVE = tuple(range(2, 13))
_SPIRAL = Design(
    "spiral",
    levels=(1.0, 1.25, 1.5, 1.75, 2.0),
    intrinsic=tuple(range(1, 12)),
    extrinsic=_TWO_TO_TWELVE,
    target=0.9,
    max_size=2048,
    repeats=4,
    steps=600,
)
PAPER_DESIGNS = {
    "spiral": _SPIRAL,
    "step": replace(
        _SPIRAL, kind="step", levels=(1.0, 2.0, 3.0, 4.0, 5.0), intrinsic=_TWO_TO_TWELVE
    ),
    "images": Design(
        "images",
        levels=(0.1, 0.5, 1.0),
        intrinsic=(0, 5, 10, 15, 30, 60, 90, 120, 150),
        extrinsic=(),
        target=0.6,
        max_size=4096,
        repeats=3,
        steps=300,
    ),
}
