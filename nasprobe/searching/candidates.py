"""Drawing new architectures from a space, within limits however tight."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterator

from nasprobe.searching.meter import Meter
from nasprobe.spaces.space import Space

MUTATION_TRIES = 100
SAMPLING_TRIES = 5000
# To measure a draw may mean to build it, so rejection is given up below one fit in so many.
MISSES_A_FIT = 25
WALKS = 3
PATIENCE = 150  # steps of a walk that bring it no nearer to the limits
STRIDE = 4  # moves between two architectures from one walk, so that they differ


class Candidates:
    """Architectures that are connected, meet the limits, and compute something new.

    They are the space's own draws for as long as enough of those fit. Otherwise a walk by
    mutation goes downhill until it is within the limits, and then wanders there.
    """

    def __init__(self, meter: Meter, seed: int | None = None) -> None:
        self.meter, self.space = meter, meter.scorer.space
        self.rng = random.Random(meter.scorer.protocol.seed if seed is None else seed)
        self._seen: set[str] = set()
        can_walk = type(self.space).mutate is not Space.mutate
        self._misses_left = 2 * MISSES_A_FIT if can_walk else math.inf
        self._walker: str | None = None
        self._listed = self._shuffled()
        self._has_run_out = False

    def sample(self, count: int) -> list[str]:
        """Fewer than ``count`` if the space runs out."""
        archs: list[str] = []
        while len(archs) < count and not self._has_run_out:
            if arch := self._drawn() or self._walked() or self._left_over():
                archs.append(arch)
            self._has_run_out = not arch
        if count and not self._seen:
            raise self.meter.unmet()
        return archs

    def child(self, parent: str) -> str | None:
        """A mutation of ``parent``; where all its neighbours are known, a random architecture."""
        return self.neighbour(parent) or next(iter(self.sample(1)), None)

    def neighbour(self, parent: str) -> str | None:
        mutations = self._proposals(lambda: self.space.mutate(parent, self.rng), MUTATION_TRIES)
        return next(filter(self.take, mutations), None)

    def take(self, arch: str) -> bool:
        """Whether ``arch`` is a candidate. If so, it and its equals are not offered again."""
        network = self.space.simplify(arch)
        if network is None or network in self._seen or not self.meter.allows(arch):
            return False
        self._seen.add(network)
        return True

    def _proposals(self, propose: Callable[[], str], tries: int) -> Iterator[str]:
        return (self.space.parse(propose()) for _ in range(tries))

    def _is_worth_measuring(self, arch: str) -> bool:
        network = self.space.simplify(arch)
        return network is not None and network not in self._seen and self.meter.passes(arch)

    def _drawn(self) -> str | None:
        for arch in self._proposals(lambda: self.space.sample(self.rng), SAMPLING_TRIES):
            if self._misses_left <= 0:
                break
            if self._is_worth_measuring(arch):
                if self.take(arch):
                    self._misses_left += MISSES_A_FIT
                    return arch
                self._misses_left -= 1
                if self.meter.noisy:  # timings give a walk little slope, so start it nearby
                    self._walker = min(self._walker or arch, arch, key=self.meter.excess)
        return None

    def _walked(self) -> str | None:
        if not self.meter.limits or self._misses_left == math.inf:
            return None
        for _ in range(WALKS):
            start = self._walker or self.space.parse(self.space.sample(self.rng))
            self._walker = self._walk(start)
            if self._walker and self.take(self._walker):
                return self._walker
        return None

    def _walk(self, arch: str) -> str | None:
        """Never step further from the limits. Stop at a new architecture within them."""
        height, moves, idle, new = self._height(arch), 0, 0, None
        while idle < PATIENCE and not (new and moves >= STRIDE):
            step = self.space.parse(self.space.mutate(arch, self.rng))
            next_height = self._height(step)
            idle = 0 if next_height < height else idle + 1
            if next_height <= height:
                arch, height, moves = step, next_height, moves + 1
                if height == 0 and self._is_worth_measuring(arch):
                    new = arch
        return new

    def _height(self, arch: str) -> float:
        """Zero within the limits. To break the user's rule is worse than any cost."""
        if self.space.simplify(arch) is None or not self.meter.passes(arch):
            return math.inf
        excess = self.meter.excess(arch)
        return excess if excess > 1 else 0

    def _left_over(self) -> str | None:
        """The last resort, for a rule that few pass and for the last few that fit."""
        unmeasured = filter(self._is_worth_measuring, self._listed)
        return next(filter(self.take, itertools.islice(unmeasured, PATIENCE)), None)

    def _shuffled(self) -> Iterator[str]:
        archs = self.space.all() or ()
        yield from self.rng.sample(archs, len(archs))
