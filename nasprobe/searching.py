"""Random search and regularised evolution (Real et al., 2019), under limits on size."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from entanglement.common.console import progress_bar, showing_progress
from entanglement.common.errors import InputError, check_choice, check_integer
from nasprobe.engine import Engine
from nasprobe.limits import Limit, Limits
from nasprobe.ranking import Ranking, best_first, rescore, shortlist_length
from nasprobe.result import Result
from nasprobe.scorer import Scorer

if TYPE_CHECKING:
    import pandas as pd

POPULATION = 30
TOURNAMENT = 10
MUTATION_TRIES = 100
SAMPLING_TRIES = 5000
SHORTLIST_SHARE = 0.1


def search(
    scorer: Scorer,
    algorithm: str = "evolution",
    budget: int = 300,
    *,
    max_params: Limit = None,
    max_flops: Limit = None,
    shortlist: int | None = None,
    top: int | None = None,
) -> pd.DataFrame:
    """Search the scorer's space, with its seed, and return what was found, best first.

    Args:
        algorithm: ``"evolution"`` or ``"random"``.
        budget: The number of distinct networks to try. With the ``geometry`` method they are
            screened, and the best ``shortlist`` of them (a tenth) then get the full score.
        max_params, max_flops: A number, or text such as ``"0.5M"``.
        top: The most rows to return.
    """
    limits = Limits.parse(max_params, max_flops)
    return run_search(scorer, algorithm, budget, limits, shortlist, top).frame(top)


def run_search(
    scorer: Scorer,
    algorithm: str,
    budget: int,
    limits: Limits,
    shortlist: int | None,
    top: int | None,
) -> Ranking:
    explore = ALGORITHMS[check_choice("algorithm", algorithm, ALGORITHMS)]
    budget = check_integer("budget", budget, 1)
    default = max(POPULATION // 3, round(SHORTLIST_SHARE * budget))
    length = shortlist_length(default if shortlist is None else shortlist, top)
    engine = scorer._screen or scorer._engine
    tried = explore(engine, Candidates(engine, limits), budget)
    return rescore(scorer._engine, tried, length) if scorer._screen else Ranking(best_first(tried))


class Candidates:
    """Architectures that are connected, meet the limits, and compute something new."""

    def __init__(self, engine: Engine, limits: Limits) -> None:
        self.space, _, self.protocol = engine.job
        self.limits = limits
        self.rng = random.Random(self.protocol.seed)
        self._seen: set[str] = set()
        self._too_large: list[tuple[int, int]] = []

    def sample(self, count: int) -> list[str]:
        """Fewer than ``count`` if the space runs out."""
        found: list[str] = []
        while len(found) < count and (arch := self._first_new(self.space.sample, SAMPLING_TRIES)):
            found.append(arch)
        if not self._seen:
            among = f"{SAMPLING_TRIES:,} drawn from {self.space.name}"
            raise self.limits.unmet(self._too_large, among)
        return found

    def child(self, parent: str) -> str | None:
        """A mutation of ``parent``; where all its neighbours are known, a random architecture."""
        child = self._first_new(lambda rng: self.space.mutate(parent, rng), MUTATION_TRIES)
        return child or next(iter(self.sample(1)), None)

    def _first_new(self, propose: Callable[[random.Random], str], tries: int) -> str | None:
        rejected = set()
        for _ in range(tries):
            arch = self.space.parse(propose(self.rng))
            network = self.space.simplify(arch)
            if network is None or network in self._seen or arch in rejected:
                continue
            if self.limits and not self.limits.allow(*(size := self._size(arch))):
                rejected.add(arch)
                if not self._seen:
                    self._too_large.append(size)
                continue
            self._seen.add(network)
            return arch
        return None

    def _size(self, arch: str) -> tuple[int, int]:
        return self.space.size(arch, self.protocol.task)


def _random(engine: Engine, candidates: Candidates, budget: int) -> list[Result]:
    return engine.results(candidates.sample(budget))


def _evolution(engine: Engine, candidates: Candidates, budget: int) -> list[Result]:
    """Mutate the best of a random few of the population; the oldest member makes room."""
    if engine.job.method._needs_pool:
        raise InputError(
            f"{engine.job.method.name} scores only a whole pool, so it can't guide evolution. "
            "Use the random algorithm."
        )
    tried = _random(engine, candidates, min(POPULATION, budget))
    population = deque(tried, maxlen=POPULATION)
    with progress_bar("evolution", budget, initial=len(tried)) as bar, showing_progress(False):
        while len(tried) < budget:
            rivals = candidates.rng.sample(population, min(TOURNAMENT, len(population)))
            if (child := candidates.child(best_first(rivals)[0].arch)) is None:
                break
            tried += engine.results([child])
            population.append(tried[-1])
            bar.update()
    return tried


ALGORITHMS = {"evolution": _evolution, "random": _random}
