"""Holding architectures to limits, with as few measurements as will do."""

from __future__ import annotations

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from torch import nn

from entanglement.common import InputError, check_choice
from nasprobe.costs import COSTS, Limits
from nasprobe.networks.probe import ModuleProbe, isolated
from nasprobe.result import Result
from nasprobe.running.runner import Runner
from nasprobe.spaces.space import module_probe

# A timing is spared where this many networks of the nearest sizes all miss, or all meet, the
# limit by this factor. A factor of 1.25 can overlook all of the best: see benchmarks/limits.py.
NEIGHBOURS = 10
MARGIN = 1.5


class Meter:
    """The costs of a scorer's architectures, each measured once and only when it is asked for.

    Args:
        front: The cost to trade against the score. ``True`` is the last one that has a limit.
        models: Modules that the meter may change, by name, in place of the space's networks.
    """

    def __init__(
        self,
        scorer: Runner,
        limits: Limits,
        front: str | bool | None = None,
        models: Mapping[str, nn.Module] | None = None,
    ) -> None:
        self.scorer, self.limits = scorer, limits
        if front is True:
            front = next((name for name in reversed(COSTS) if name in limits), "flops")
        names = {spelling: name for name in COSTS for spelling in (name, COSTS[name].field)}
        self.front = names[check_choice("front", front, names)] if front else None
        self.names = [name for name in COSTS if name in limits or name == self.front]
        self.noisy = {name: again for name in self.names if (again := COSTS[name].remeasure)}
        self._models = models
        self._probe = functools.lru_cache(maxsize=1)(self._new_probe)
        self._passes = functools.cache(limits.where or (lambda arch: True))
        self._costs: dict[str, dict[str, float]] = defaultdict(dict)
        self._noisy_archs: dict[str, list[str]] = {name: [] for name in self.noisy}
        self._confirmed: set[str] = set()

    def note(self, results: Iterable[Result]) -> None:
        """Take the sizes that scoring found, since a space may have to build a network for them."""
        for result in results if self.names else ():
            self._costs[result.arch].update(params=result.params, flops=result.flops)

    def cost(self, arch: str, name: str) -> float:
        costs = self._costs[arch]
        if name not in costs:
            costs[name] = COSTS[name].measure(self._probe(arch))
            if name in self.noisy:
                self._noisy_archs[name].append(arch)
                self._size(arch)
        return costs[name]

    def estimate(self, arch: str, name: str, limit: float) -> float:
        """The cost or, where networks of its size leave no doubt about ``limit``, theirs."""
        if name in self.noisy and name not in self._costs[arch]:
            smaller, larger = (self._neighbours(arch, name, side) for side in (-1, 1))
            if len(smaller) == NEIGHBOURS and min(smaller) > limit * MARGIN:
                return min(smaller)
            if len(larger) == NEIGHBOURS and max(larger) < limit / MARGIN:
                return max(larger)
        return self.cost(arch, name)

    def passes(self, arch: str) -> bool:
        """Whether the user's rule lets it through."""
        return bool(self._passes(arch))

    def excess(self, arch: str, with_noisy: bool = True) -> float:
        """The largest ratio of a cost to its limit. What is already too large is not timed."""
        exact = [name for name in self.limits if name not in self.noisy]
        worst = max((self.cost(arch, name) / self.limits[name] for name in exact), default=0.0)
        for name in self.noisy if with_noisy and worst <= 1 else ():
            if limit := self.limits.get(name):
                worst = max(worst, self.estimate(arch, name, limit) / limit)
        return worst

    def allows(self, arch: str, with_noisy: bool = True) -> bool:
        return self.passes(arch) and self.excess(arch, with_noisy) <= 1

    def confirms(self, arch: str, carefully: bool) -> bool:
        """As `allows`, but never on an estimate. ``carefully`` measures noisy costs afresh."""
        if not self.allows(arch):
            return False
        if carefully and arch not in self._confirmed:
            self._confirmed.add(arch)
            for name, remeasure in self.noisy.items():
                self._costs[arch][name] = remeasure(self._probe(arch))
        return all(self.cost(arch, name) <= self.limits.get(name, math.inf) for name in self.names)

    def fields(self, arch: str) -> dict[str, float]:
        """The costs that are limited or traded, under their names in results."""
        return {COSTS[name].field: self.cost(arch, name) for name in self.names}

    def unmet(
        self, among: str | None = None, is_connected: Callable[[str], object] | None = None
    ) -> InputError:
        """The error for limits that nothing has met, by default of what a search has tried."""
        space = self.scorer.space
        counts = is_connected or space.simplify
        seen = (c for arch, c in self._costs.items() if counts(arch) and self.passes(arch))
        return self.limits.unmet(seen, among or f"those tried from {space.name}")

    def _new_probe(self, arch: str) -> ModuleProbe:
        """Of the network as it would be deployed: a user's model has its own weights."""
        space, protocol = self.scorer.space, self.scorer.protocol
        if self._models:
            model = self._models[arch]
            scored = module_probe(space, model, protocol)
            with isolated(protocol):
                return ModuleProbe(lambda: model, protocol, scored.survey.task, scored.size)
        space.check_task(task := protocol.task)
        size = functools.cache(functools.partial(space.size, arch, task))
        return ModuleProbe(functools.partial(space.build, arch, task), protocol, task, size)

    def _size(self, arch: str) -> tuple[float, float]:
        return self.cost(arch, "flops"), self.cost(arch, "params")

    def _neighbours(self, arch: str, name: str, side: int) -> list[float]:
        """The costs of the nearest measured networks that are no smaller (1) or no larger (-1)."""
        flops, params = self._size(arch)
        gaps = [
            (gap, costs[name])
            for costs in map(self._costs.__getitem__, self._noisy_archs[name])
            if (gap := side * (costs["flops"] - flops)) >= 0
            and side * (costs["params"] - params) >= 0
        ]
        return [cost for _, cost in heapq.nsmallest(NEIGHBOURS, gaps, key=lambda pair: pair[0])]
