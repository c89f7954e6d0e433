"""Proposing networks to train, and learning from how they did."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from entanglement.common import InputError
from nasprobe.measures.agreement import standard_ranks
from nasprobe.methods.calibration import MIN_CALIBRATED, fit_calibration, statistics_of
from nasprobe.result import OK, Result, undefined_score
from nasprobe.searching.candidates import Candidates

FIRST_DRAWS = 200
PARENTS = 4  # of the best trained, and as many of the highest priority
CHILDREN = 3
FRESH_DRAWS = 4
CHUNK = 8  # screened between two looks at the clock
# Of the Gaussian process. They were chosen on other tasks of NAS-Bench-201 and TransNAS than those
# that the benchmarks report.
CHOICES_SHARE, NOISE = 0.5, 0.2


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
        self.candidates, self.meter, self.space = candidates, candidates.meter, candidates.space
        self.screen = scorer.screening or scorer
        self.pool: list[Result] = []
        """All that were screened and have a score."""
        self._scales = {name: Scale(values) for name, values in self.space.options.items()}
        self._places: list[list[int]] = []  # of each choice, for each of the pool
        self._statistics: list[dict[str, float]] = []  # likewise
        self._by_priority: list[str] = []
        self._accuracies: dict[str, float] = {}
        self._screened: set[str] = set()
        self._used: set[str | None] = set()
        self._pending: set[str | None] = set()
        self._barren: set[str] = set()

    def ask(
        self, adapt: Callable[[str], str] = str, has_time: Callable[[], object] | None = None
    ) -> str | None:
        """The network of the highest priority that is not yet asked for or told of, if any.

        ``adapt`` gives the nearest architecture that the caller can take. Those that it leaves
        as they are come first. The pool stops growing once ``has_time`` gives false.
        """
        self._grow(has_time)
        self._reconsider()
        unchanged = (arch for arch in self._by_priority if adapt(arch) == arch)
        for arch in itertools.chain(unchanged, map(adapt, self._by_priority)):
            if (network := self.space.simplify(arch)) is None or network in self._used:
                continue
            self._used.add(network)
            if self.meter.confirms(arch, carefully=True):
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
        self._used.add(self.space.simplify(arch))

    def release(self, arch: str | None) -> None:
        """Give back a proposal that was not trained."""
        self._pending.discard(arch)
        if arch and arch not in self._accuracies:
            self._used.discard(self.space.simplify(arch))

    def best(self, adapt: Callable[[str], str] = str) -> str:
        """The most accurate within the limits or, before any has been told of, the best scored."""
        pool = sorted(self.pool, key=lambda result: -result.score)
        ordered = [*self._best_trained(), *(result.arch for result in pool)]
        if best := next(filter(self.meter.allows, map(adapt, ordered)), None):
            return best
        raise self.meter.unmet("those with a score")

    def _best_trained(self) -> list[str]:
        return sorted(self._accuracies, key=self._accuracies.__getitem__, reverse=True)

    def _grow(self, has_time: Callable[[], object] | None) -> None:
        is_first = not self._by_priority
        if is_first:
            self._screen_while(self._drawn(FIRST_DRAWS), has_time)
            self._reconsider()
        if not has_time or has_time():
            fresh = self._drawn(0 if is_first else FRESH_DRAWS)
            self._screen_while(itertools.chain(self._children(), fresh), has_time)

    def _drawn(self, count: int) -> Iterator[str]:
        return (arch for _ in range(count) for arch in self.candidates.sample(1))

    def _children(self) -> Iterator[str]:
        parents = self._best_trained()[:PARENTS] + self._by_priority[:PARENTS]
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
        self.meter.note(results)
        undefined = undefined_score(self.screen.method.disconnected_score)
        for result in results:
            if result.status == OK and result.score > undefined:
                self.pool.append(result)
                self._statistics.append(statistics_of(result))
                chosen = self.space.choices(self.space.simplify(result.arch) or result.arch)
                self._places.append([scale.place(chosen[n]) for n, scale in self._scales.items()])

    def _reconsider(self) -> None:
        if self.pool:
            order = (-self._priorities()).argsort(kind="stable")
            self._by_priority = [self.pool[at].arch for at in order]

    def _priorities(self) -> np.ndarray:
        """For each of the pool, the expected rank of its accuracy plus one standard deviation.

        That is the calibrated score, and a Gaussian process for what it gets wrong. Those like a
        pending network are less in doubt, so trainings that run together differ.
        """
        archs, untold = [result.arch for result in self.pool], self._pending - set(self._accuracies)
        known = [at for at, arch in enumerate(archs) if arch in self._accuracies]
        tried = known + [at for at, arch in enumerate(archs) if arch in untold]
        expected = standard_ranks([result.score for result in self.pool])
        if not tried:
            return expected
        likeness = self._likeness(tried)
        covariance = likeness[tried] + NOISE * np.eye(len(tried))
        explained = (likeness @ np.linalg.inv(covariance) * likeness).sum(1)
        deviation = np.sqrt((1 - explained).clip(0))
        if not (count := len(known)):
            return expected + deviation
        ranks = standard_ranks([self._accuracies[archs[at]] for at in known])
        if count >= MIN_CALIBRATED:
            fitted = fit_calibration([self.pool[at] for at in known], ranks)
            expected = fitted.predict(self._statistics)
        errors = ranks - expected[known]
        weights = np.linalg.solve(covariance[:count, :count], errors - errors.mean())
        return expected + deviation + likeness[:, :count] @ weights

    def _likeness(self, tried: list[int]) -> np.ndarray:
        """Two networks are taken to err alike if their choices and their statistics are alike.

        Each distance counts as a share of that between any two of the pool.
        """
        by_choices, usual = np.zeros((len(self.pool), len(tried))), 0.0
        for scale, places in zip(self._scales.values(), np.array(self._places).T, strict=True):
            by_choices += scale.distances(places[:, None], places[tried])
            usual += scale.mean_distance(places)
        by_choices /= usual or 1
        table = [[row.get(name, 0) for name in self._statistics[0]] for row in self._statistics]
        points = np.apply_along_axis(standard_ranks, 0, np.nan_to_num(np.array(table, float)))
        by_statistics = cdist(points, points[tried], "sqeuclidean") / (2 * points.var(0).sum() or 1)
        return np.exp(-(CHOICES_SHARE * by_choices + (1 - CHOICES_SHARE) * by_statistics))


class Scale:
    """A choice's values, of which two differ by at most 1.

    Numbers differ by their places in the sorted list, and other values all or nothing.
    """

    def __init__(self, values: Sequence[Any]) -> None:
        self._is_numeric = all(isinstance(value, Real) for value in values)
        keys = sorted(values) if self._is_numeric else map(repr, values)
        self._places = {key: place for place, key in enumerate(keys)}
        self._span = max(len(values) - 1, 1)

    def place(self, value: Any) -> int:
        return self._places.get(value if self._is_numeric else repr(value), -1)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.abs(first - second) / self._span if self._is_numeric else first != second

    def mean_distance(self, places: np.ndarray) -> float:
        """Over all pairs of ``places``."""
        distinct, counts = np.unique(places, return_counts=True)
        shares = counts / len(places)
        if not self._is_numeric:
            return float(1 - shares @ shares)
        below = shares.cumsum()[:-1]
        return float(2 * (below * (1 - below)) @ np.diff(distinct) / self._span)
