"""The trade-off between the score and one cost."""

import bisect
import math
from collections.abc import Callable, Iterable

from nasprobe.result import OK, Result
from nasprobe.searching.meter import Meter


def pareto_front(results: Iterable[Result], cost: Callable[[Result], float]) -> list[Result]:
    """From the best down, each result that costs less than every better one."""
    front: list[Result] = []
    for result in sorted(results, key=lambda row: (-row.score, cost(row), row.params)):
        if not front or (result.status == OK and cost(result) < cost(front[-1])):
            front.append(result)
    return front


def near_front(meter: Meter, name: str, depth: int) -> Callable[[Result], bool]:
    """A test for results that come best first: fewer than ``depth`` better ones cost no more."""
    cheapest: list[float] = []

    def is_near(result: Result) -> bool:
        bar = cheapest[depth - 1] if len(cheapest) >= depth else math.inf
        if meter.estimate(result.arch, name, bar) >= bar or not meter.confirms(result.arch, False):
            return False
        bisect.insort(cheapest, meter.cost(result.arch, name))
        return True

    return is_near
