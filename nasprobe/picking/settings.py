"""What ``pick`` and ``write_report`` are both asked for, as one record."""

import contextlib
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from entanglement.common import (
    Compute,
    InputError,
    at_most_threads,
)
from entanglement.data import Dataset, GivenData, resolve_data_dir
from nasprobe.costs import COSTS, Limits
from nasprobe.result import NetworkWarning
from nasprobe.spaces.space import Space, get_space


@dataclass(frozen=True)
class PickSettings:
    """The arguments, checked.

    Attributes:
        space: As it was given. With ``None``, the data's form chooses.
        scoring: The ``store`` and the ``scheduler``, which are for the candidates' scores.
    """

    minutes: float
    limits: Limits
    space: str | Space | None
    data: GivenData
    compute: Compute
    scoring: Mapping[str, Any]

    @classmethod
    def of(cls, source: Any, given: Mapping[str, Any]) -> Self:
        """From the arguments of either function, by name."""
        minutes, space = given["minutes"], given["space"]
        is_number = isinstance(minutes, Real) and not isinstance(minutes, bool)
        if not (is_number and 0 < minutes < sys.float_info.max / 60):
            raise InputError(
                f"minutes must be a positive number, such as 5 or 0.5, not {minutes!r}."
            )
        for name in given["other_limits"]:
            if not name.startswith("max_"):
                raise TypeError(f"Got an unexpected keyword argument {name!r}.")
        costs = {f"max_{name}": given.get(f"max_{name}") for name in COSTS}
        limits = Limits.parse(given.get("where"), **costs | given["other_limits"])
        return cls(
            minutes,
            limits,
            space if space is None or isinstance(space, str) else get_space(space),
            data=GivenData.of(source, given),
            compute=Compute.checked(given["seed"], given["jobs"], given["device"]),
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
            at_most_threads(self.compute.jobs),
        ):
            yield

    def to_dict(self, dataset: Dataset, name: str) -> dict[str, Any]:
        """As a result records them, with the data's own name under ``name``."""
        settings = self.data.settings(dataset, self.compute)
        settings[name] = settings.pop("data")
        return settings | {
            "minutes": self.minutes,
            **self.limits.settings(),
            "space": self.space.name if isinstance(self.space, Space) else self.space,
            "data_dir": resolve_data_dir(self.data.data_dir),
            "jobs": self.compute.jobs,
            **self.scoring,
        }
