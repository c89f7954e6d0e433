"""What ``pick`` and ``write_report`` are both asked for, as one record."""

import contextlib
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from entanglement.common import (
    VERSION,
    InputError,
    at_most_threads,
    check_integer,
    resolve_device,
    resolve_jobs,
)
from entanglement.data import described, resolve_data_dir
from nasprobe.costs import COSTS, Limits
from nasprobe.result import NetworkWarning
from nasprobe.spaces.space import Space, get_space

READING = "label", "target_kind", "group", "time", "drop", "embed", "image_size", "data_dir"


@dataclass(frozen=True)
class PickSettings:
    """The arguments, checked.

    Attributes:
        space: As it was given. With ``None``, the data's form chooses.
        reading: The keywords of `load_dataset`.
        computing: The ``seed``, the ``jobs`` and the ``device``.
        scoring: The ``store`` and the ``scheduler``, which are for the candidates' scores.
    """

    minutes: float
    limits: Limits
    space: str | Space | None
    reading: Mapping[str, Any]
    computing: Mapping[str, Any]
    scoring: Mapping[str, Any]

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From the arguments of either function, by name."""
        minutes, space = given["minutes"], given["space"]
        is_number = isinstance(minutes, Real) and not isinstance(minutes, bool)
        if not (is_number and 0 < minutes < sys.float_info.max / 60):
            raise InputError(
                f"minutes must be a positive number, such as 5 or 0.5, not {minutes!r}."
            )
        costs = {f"max_{name}": given.get(f"max_{name}") for name in COSTS}
        limits = Limits.parse(given.get("where"), **costs)
        seed, jobs = check_integer("seed", given["seed"], 0), resolve_jobs(given["jobs"])
        device = str(resolve_device(given["device"]))
        return cls(
            minutes,
            limits,
            space if space is None or isinstance(space, str) else get_space(space),
            reading={name: given[name] for name in READING} | {"seed": seed, "device": device},
            computing={"seed": seed, "jobs": jobs, "device": device},
            scoring={"store": given["store"], "scheduler": given["scheduler"]},
        )

    @property
    def seconds(self) -> float:
        return 60 * float(self.minutes)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Keep to the cores. Warnings about one candidate among hundreds are of no use."""
        with (
            warnings.catch_warnings(action="ignore", category=NetworkWarning),
            at_most_threads(self.computing["jobs"]),
        ):
            yield

    def to_dict(self) -> dict[str, Any]:
        """As a result records them."""
        return {
            "version": VERSION,
            "minutes": self.minutes,
            **self.limits.settings(),
            "space": self.space.name if isinstance(self.space, Space) else self.space,
            **self.reading,
            "group": described(self.reading["group"]),
            "time": described(self.reading["time"]),
            "data_dir": resolve_data_dir(self.reading["data_dir"]),
            **self.computing,
            **self.scoring,
        }
