"""Ranking in two stages: screen every candidate, then spend the full score on the best."""

from __future__ import annotations

import bisect
import itertools
import math
import os
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from entanglement.common import (
    PLOT_SUFFIXES,
    InputError,
    atomic_path,
    check_integer,
    checked_output,
    progress,
)
from nasprobe.costs import COSTS
from nasprobe.result import OK, Result
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.front import draw_front, draw_numbered, pareto_front
from nasprobe.searching.meter import Meter

if TYPE_CHECKING:
    import pandas as pd

SHORTLIST = 24  # see docs/method.md
FINALISTS = 10  # are timed a second time, and for longer
FRONT_DEPTH = 3  # those that fewer others beat could reach the front when measured again

Measure = Callable[[Sequence[str]], list[Result]]
Explore = Callable[[Measure], Iterable[Result]]


@dataclass(frozen=True)
class Ranking:
    """Results with the method's own score, best first.

    Attributes:
        screened: All those that the screen saw.
        behind: Those that a front leaves behind.
        columns: For each architecture, what is known beside its result, such as its latency.
        front: The cost that the results are the front of.
        n_omitted: How many more were scored, but were too slow, untimed, or behind the front.
        baseline: The user's own network, which every row is set beside. It may miss the limits.
    """

    results: list[Result]
    screened: Sequence[Result] = ()
    behind: Sequence[Result] = ()
    columns: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    front: str | None = None
    n_omitted: int = 0
    warnings: Sequence[str] = ()
    baseline: Result | None = None

    def row(self, result: Result) -> dict[str, Any]:
        return result.to_dict() | self.more(result)

    def more(self, result: Result) -> dict[str, Any]:
        """Its ``columns``, and its ``gain`` over the baseline: in accuracy, or else in score."""
        columns = dict(self.columns.get(result.arch, {}))
        if self.baseline:
            own, base = (
                self.columns.get(network.arch, {}).get("accuracy", network.score)
                for network in (result, self.baseline)
            )
            columns["gain"] = None if None in (own, base) else own - base
        return columns

    def rows(self, top: int | None = None) -> list[dict[str, Any]]:
        """The ``results``, with their screening scores if they were screened."""
        screens = {result.arch: {"screen_score": result.score} for result in self.screened}
        return [self.row(result) | screens.get(result.arch, {}) for result in self.results[:top]]

    def screened_rows(self) -> list[dict[str, Any]]:
        """Those that were only screened. They have a ``screen_score``, and no ``score``."""
        scored = {result.arch for result in self.results}
        shared = "arch", "index", "status", "params", "flops", "method"
        return [
            {name: getattr(result, name) for name in shared} | {"screen_score": result.score}
            for result in self.screened
            if result.arch not in scored
        ]

    def frame(self, top: int | None) -> pd.DataFrame:
        import pandas as pd

        table = pd.DataFrame(self.rows(top))
        table.attrs["warnings"] = list(self.warnings)
        if self.baseline:
            table.attrs["baseline"] = self.row(self.baseline)
        return table

    def draw(self, plot: Path | None) -> None:
        if not (plot and self.front):
            return
        from matplotlib.figure import Figure

        cost, figure = COSTS[self.front], Figure(figsize=(7, 4.5), layout="constrained")
        front, behind = (
            [(self.row(row)[cost.field], row.score) for row in results if row.status == OK]
            for results in (self.results, self.behind)
        )
        draw_numbered(axes := figure.add_subplot(), front)
        draw_front(axes, front, behind, cost.unit)
        axes.set_ylabel(f"{self.results[0].method} score (higher is better)", parse_math=False)
        with atomic_path(plot) as scratch:
            figure.savefig(scratch, dpi=120)


def checked_plot(plot: str | os.PathLike | None, front: object) -> Path | None:
    if plot is not None and not front:
        raise InputError(
            "The plot shows a front, so ask for one, as with front='flops' or --front."
        )
    return checked_output(plot, PLOT_SUFFIXES)


def best_first(results: Iterable[Result]) -> list[Result]:
    """Between equal scores, as with cells that differ on a dead edge, the smaller comes first."""
    return sorted(results, key=lambda result: (-result.score, result.params, result.arch))


def shortlist_length(shortlist: int | None, top: int | None) -> int:
    """Long enough that every row shown has the full score."""
    length = SHORTLIST if shortlist is None else check_integer("shortlist", shortlist, 1)
    return length if top is None else max(length, check_integer("top", top, 1))


def select(
    meter: Meter, explore: Explore, shortlist: int, top: int | None, among: str | None = None
) -> Ranking:
    """The best of what ``explore`` finds that meets the limits, or the front of it.

    It explores with the scorer's cheap part, if there is one, and gives the best the full score.
    """
    scorer = meter.scorer
    if scorer.screening is None:
        return finalists(meter, explore(scorer.measure_many), top, among)
    tried = best_first(explore(scorer.screening._measure_briefly))
    scored = scorer.measure_many(_shortlisted(meter, tried, shortlist))
    return replace(finalists(meter, scored, top, among), screened=tried)


def _shortlisted(meter: Meter, tried: list[Result], length: float) -> list[str]:
    """The first ``length`` distinct networks that fit, with their equals; or those near a front."""
    meter.note(tried)
    admits = _fitting(meter)
    if meter.front:
        length, admits = math.inf, _near_front(meter, meter.front, FRONT_DEPTH)
    chosen: list[str] = []
    networks: set[str | None] = set()
    for result in progress(tried, "shortlist", len(tried)):
        if result.status != OK and chosen:
            break
        network = meter.scorer.space.simplify(result.arch)
        if (len(networks) < length or network in networks) and admits(result):
            networks.add(network)
            chosen.append(result.arch)
    return chosen


def finalists(
    meter: Meter, scored: Iterable[Result], top: int | None, among: str | None
) -> Ranking:
    """Those that meet the limits, or their front. Nothing is timed past the ``top`` that fit."""
    results = best_first(scored)
    if not (meter.limits or meter.front):
        return Ranking(results)
    meter.note(results)
    behind: list[Result] = []
    with_bar = progress(results, "limits", len(results))
    if name := meter.front:
        near = list(filter(_near_front(meter, name, FRONT_DEPTH), with_bar))
        confirmed = [result for result in near if meter.confirms(result.arch, carefully=True)]
        kept = pareto_front(confirmed, lambda result: meter.cost(result.arch, name))
        on_front = {result.arch for result in kept}
        others = confirmed if meter.noisy else [r for r in results if meter.allows(r.arch)]
        behind = [result for result in others if result.arch not in on_front]
    else:
        kept = list(
            itertools.islice(filter(_fitting(meter), with_bar), top if meter.noisy else None)
        )
    connected = {result.arch for result in results if result.status == OK}
    if not kept or (connected and kept[0].arch not in connected):
        raise meter.unmet(among, lambda arch: arch in connected or not connected)
    columns = {result.arch: meter.fields(result.arch) for result in (*kept, *behind)}
    return Ranking(kept, (), behind, columns, meter.front, len(results) - len(kept))


def _fitting(meter: Meter) -> Callable[[Result], bool]:
    """A test for results that come best first, which is careful with the first to pass it."""
    passed: list[str] = []

    def fits(result: Result) -> bool:
        if verdict := meter.confirms(result.arch, carefully=len(passed) < FINALISTS):
            passed.append(result.arch)
        return verdict

    return fits


def _near_front(meter: Meter, name: str, depth: int) -> Callable[[Result], bool]:
    """A test for results that come best first: fewer than ``depth`` better ones cost no more."""
    cheapest: list[float] = []

    def is_near(result: Result) -> bool:
        bar = cheapest[depth - 1] if len(cheapest) >= depth else math.inf
        if meter.estimate(result.arch, name, bar) >= bar or not meter.confirms(result.arch, False):
            return False
        bisect.insort(cheapest, meter.cost(result.arch, name))
        return True

    return is_near


def rank_space(meter: Meter, top: int | None, shortlist: int | None) -> Ranking:
    scorer = meter.scorer
    if (every := scorer.space.all()) is None:
        raise InputError(
            f"The space {scorer.space.name} is too large to list. Name architectures, draw some "
            "with --sample N, or use search."
        )
    length, among = shortlist_length(shortlist, top), f"all of {scorer.space.name}"
    archs = within(meter, every, among)
    if length >= len(archs) or (scorer.protocol.is_paper and shortlist is None):
        return finalists(meter, scorer.measure_many(archs), top, among)
    return select(meter, lambda measure: measure(archs), length, top, among)


def within(meter: Meter, archs: Sequence[str], among: str) -> Sequence[str]:
    """Those of ``archs`` that meet the limits which need no timing. One must be connected."""
    if not meter.limits:
        return archs
    fitting = [arch for arch in archs if meter.allows(arch, with_noisy=False)]
    if not any(map(meter.scorer.space.simplify, fitting)):
        raise meter.unmet(among)
    return fitting


def sample_archs(meter: Meter, count: int) -> list[str]:
    """``count`` different random architectures that meet the limits, or as many as were found."""
    scorer = meter.scorer
    if meter.limits or (archs := scorer.space.all()) is None:
        return Candidates(meter).sample(count)
    return random.Random(scorer.protocol.seed).sample(archs, min(count, len(archs)))
