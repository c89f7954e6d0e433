"""What an architecture costs, and limits on that.

A new cost is one more entry in `COSTS`. That gives it a ``--max-<name>`` option, a ``max_<name>``
keyword, a column in the results, and a front.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from entanglement.common import InputError, check_choice

if TYPE_CHECKING:
    from nasprobe.networks.probe import ModuleProbe

MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
MICROSECONDS = {"us": 1, "\N{GREEK SMALL LETTER MU}s": 1, "ms": 10**3, "": 10**3, "s": 10**6}
# A comma passes only between groups of three digits: 0,5M could be a half or five.
NUMBER = r"[1-9]\d{0,2}(?:,\d{3})+(?!\s*[^\W\d])|\d*\.?\d+(?:e[-+]?\d{1,2})?"

Limit = float | str | None
Costs = Mapping[str, float]
Rule = Callable[[str], Any]


def _amount(limit: Limit, units: Mapping[str, int]) -> float:
    """A number times its unit; 0 for anything else, and past the range of floats."""
    text = str(limit).strip().casefold().replace("_", "")
    match = re.fullmatch(rf"({NUMBER})\s*({'|'.join(units)})", text)
    amount = float(match[1].replace(",", "")) * units[match[2]] if match else 0
    return amount if amount < math.inf else 0


def parse_count(name: str, limit: Limit) -> int:
    if (count := round(_amount(limit, MULTIPLES))) < 1:
        raise InputError(
            f"{name} must be a finite count of at least 1, such as 500000, 500k or 0.5M, "
            f"not {limit!r}."
        )
    return count


def parse_milliseconds(name: str, limit: Limit) -> float:
    if not (microseconds := _amount(limit, MICROSECONDS)):
        raise InputError(
            f"{name} must be a finite time above zero, such as 5ms, 800us or 0.1s, not {limit!r}. "
            "A plain number is in milliseconds."
        )
    return microseconds / 1000


class Cost(NamedTuple):
    field: str
    """Its name in results."""
    unit: str
    parse: Callable[[str, Limit], float]
    example: str
    measure: Callable[[ModuleProbe], float]
    remeasure: Callable[[ModuleProbe], float] | None = None
    """For a cost that is slow to measure and noisy, the more careful way that finalists get."""


COSTS = {
    "params": Cost("params", "parameters", parse_count, "0.5M", lambda network: network.size()[0]),
    "flops": Cost("flops", "multiply-adds", parse_count, "60M", lambda network: network.size()[1]),
    "latency": Cost(
        "latency_ms",
        "milliseconds for one sample",
        parse_milliseconds,
        "5ms",
        measure=lambda network: network.latency_ms(runs=3, seconds=0.01),
        remeasure=lambda network: network.latency_ms(runs=9, seconds=0.2),
    ),
}


class Limits(dict[str, float]):
    """The most that each named cost may be, and the user's own rule."""

    where: Rule | None = None

    @classmethod
    def parse(cls, where: Rule | None = None, **given: Limit) -> Limits:
        """From keywords such as ``max_params="0.5M"``."""
        names = {f"max_{name}": name for name in COSTS}
        if not (where is None or callable(where)):
            raise InputError(f"where must be a function of the architecture, not {where!r}.")
        limits = cls()
        limits.where = where
        for keyword, limit in given.items():
            name = names[check_choice("argument", keyword, names)]
            if limit is not None:
                limits[name] = COSTS[name].parse(keyword, limit)
        return limits

    def __bool__(self) -> bool:
        return len(self) > 0 or self.where is not None

    def settings(self) -> dict[str, float | None]:
        return {f"max_{name}": self.get(name) for name in COSTS}

    def unmet(self, seen: Iterable[Costs], among: str) -> InputError:
        """The error for limits that none meets, from whichever costs were measured."""
        least: dict[str, float] = {}
        for costs in seen:
            least |= {n: min(costs[n], least.get(n, costs[n])) for n in self if n in costs}
        if not least:
            lacking = "that passes the rule given as where" if self.where else "that is connected"
            return InputError(f"There is no architecture {lacking} among {among}.")
        return InputError(
            f"No architecture among {among} {'passes the rule and ' if self.where else ''}has at "
            f"most {_listed(self)}. The fewest are {_listed(least)}. Raise the limit"
            + ("; 0.5M is half a million." if self.keys() & {"params", "flops"} else ".")
        )


def _listed(costs: Costs) -> str:
    return " and ".join(
        f"{value:{',' if value == int(value) else '.3g'}} {COSTS[name].unit}".replace(".0 ", " ")
        for name, value in costs.items()
    )
