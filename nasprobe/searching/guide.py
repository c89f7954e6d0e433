"""Proposing networks to train, and learning from how they did."""

import itertools
import math
from collections.abc import Callable, Iterator

from entanglement.common import InputError
from nasprobe.result import OK, Result, undefined_score
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.forecast import Forecast

FIRST_DRAWS = 200
PARENTS = 4  # of the best trained, and as many of the most promising
CHILDREN = 3
FRESH_DRAWS = 4
CHUNK = 8  # screened between two looks at the clock


class Guide:
    """`ask` for an architecture within the limits, train it, and `tell` its accuracy.

    It screens a pool of candidates, which grows around the best before each proposal.

    >>> from nasprobe import Scorer
    >>> from nasprobe.costs import Limits
    >>> from nasprobe.searching.meter import Meter
    >>> guide = Guide(Candidates(Meter(Scorer(jobs=1), Limits.parse(max_params="0.1M"))))
    >>> guide.tell(first := guide.ask(), 0.7)
    >>> guide.ask() != first
    True
    """

    def __init__(self, candidates: Candidates) -> None:
        scorer = candidates.meter.scorer
        if scorer.method.needs_pool:
            raise InputError(
                f"{scorer.method.name} scores only a whole pool, so it can't guide a search. "
                "Choose another method."
            )
        self.candidates, self.screen = candidates, scorer.screening or scorer
        self._forecast = Forecast(scorer.space)
        self._accuracies: dict[str, float] = {}
        self._screened: set[str] = set()
        self._used: set[str | None] = set()
        self._pending: set[str | None] = set()
        self._promising: list[str] = []
        self._barren: set[str] = set()

    @property
    def pool(self) -> list[Result]:
        """All that were screened and have a score."""
        return self._forecast.results

    def ask(
        self, adapt: Callable[[str], str] = str, has_time: Callable[[], object] | None = None
    ) -> str | None:
        """The most promising network not yet asked for or told of; ``None`` if there is none.

        ``adapt`` gives the nearest architecture that the caller can take. Those that it leaves
        as they are come first. The pool stops growing once ``has_time`` gives false.
        """
        self._grow(has_time)
        self._reconsider()
        simplify = self.candidates.space.simplify
        unchanged = (arch for arch in self._promising if adapt(arch) == arch)
        for arch in itertools.chain(unchanged, map(adapt, self._promising)):
            if (network := simplify(arch)) is None or network in self._used:
                continue
            self._used.add(network)
            if self.candidates.meter.confirms(arch, carefully=True):
                self._pending.add(arch)
                return arch
        return None

    def tell(self, arch: str, accuracy: float | None) -> None:
        """Higher is better. ``None`` or NaN is a failure, which counts as the worst of all."""
        self.reserve(arch)
        self._screen([arch])
        value = accuracy if accuracy is not None and math.isfinite(accuracy) else -math.inf
        self._accuracies[arch] = max(value, self._accuracies.get(arch, value))

    def reserve(self, arch: str) -> None:
        """Never propose this network, since someone else is training it."""
        self._used.add(self.candidates.space.simplify(arch))

    def release(self, arch: str | None) -> None:
        """Give back a proposal that was not trained."""
        self._pending.discard(arch)
        if arch and arch not in self._accuracies:
            self._used.discard(self.candidates.space.simplify(arch))

    def best(self, adapt: Callable[[str], str] = str) -> str:
        """The most accurate within the limits or, before any has been told of, the best scored."""
        meter = self.candidates.meter
        pool = sorted(self.pool, key=lambda result: -result.score)
        ordered = [*self._best_trained(), *(result.arch for result in pool)]
        if best := next(filter(meter.allows, map(adapt, ordered)), None):
            return best
        raise meter.unmet("those with a score")

    def _best_trained(self) -> list[str]:
        return sorted(self._accuracies, key=self._accuracies.__getitem__, reverse=True)

    def _reconsider(self) -> None:
        if self.pool:
            order = (-self._forecast.promise(self._accuracies, self._pending)).argsort(
                kind="stable"
            )
            self._promising = [self.pool[at].arch for at in order]

    def _grow(self, has_time: Callable[[], object] | None) -> None:
        is_first = not self._promising
        if is_first:
            self._screen_while(self._drawn(FIRST_DRAWS), has_time)
            self._reconsider()
        if not has_time or has_time():
            fresh = self._drawn(0 if is_first else FRESH_DRAWS)
            self._screen_while(itertools.chain(self._children(), fresh), has_time)

    def _drawn(self, count: int) -> Iterator[str]:
        return (arch for _ in range(count) for arch in self.candidates.sample(1))

    def _children(self) -> Iterator[str]:
        parents = self._best_trained()[:PARENTS] + self._promising[:PARENTS]
        for parent in parents * CHILDREN:
            if parent not in self._barren and (child := self.candidates.neighbour(parent)):
                yield child
            else:
                self._barren.add(parent)

    def _screen_while(self, archs: Iterator[str], has_time: Callable[[], object] | None) -> None:
        while chunk := list(itertools.islice(archs, CHUNK if has_time else None)):
            self._screen(chunk)
            if has_time and self.pool and not has_time():
                return

    def _screen(self, archs: list[str]) -> None:
        new = [arch for arch in archs if arch not in self._screened]
        self._screened.update(new)
        results = self.screen.measure_many(new)
        self.candidates.meter.note(results)
        undefined = undefined_score(self.screen.method.disconnected_score)
        for result in results:
            if result.status == OK and result.score > undefined:
                self._forecast.add(result)
