"""`search`, with random search and regularised evolution (Real et al., 2019)."""

from __future__ import annotations

import os
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from torch import nn

from entanglement.common import (
    InputError,
    check_choice,
    check_integer,
    progress_bar,
    showing_progress,
)
from nasprobe.costs import Limit, Limits, Rule
from nasprobe.result import OK, Result
from nasprobe.running.runner import Runner
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.front import pareto_front
from nasprobe.searching.meter import Meter
from nasprobe.searching.ranking import (
    Measure,
    Ranking,
    best_first,
    checked_plot,
    select,
    shortlist_length,
)
from nasprobe.searching.trainings import Evaluate, guided_search

if TYPE_CHECKING:
    import pandas as pd

GUIDED = "guided"
BUDGETS = {"evolution": 300, "random": 300, GUIDED: 40}
POPULATION = 30
TOURNAMENT = 10
SHORTLIST_SHARE = 0.1
MIN_SHORTLIST = 10


def search(
    scorer: Runner,
    algorithm: str = "evolution",
    budget: int | None = None,
    *,
    max_params: Limit = None,
    max_flops: Limit = None,
    shortlist: int | None = None,
    top: int | None = None,
    evaluate: Evaluate | None = None,
    max_latency: Limit = None,
    where: Rule | None = None,
    front: str | bool | None = None,
    plot: str | os.PathLike | None = None,
    baseline: Any = None,
    **other_limits: Limit,
) -> pd.DataFrame:
    """Search the scorer's space, with its seed, and return what was found, best first.

    Args:
        algorithm: ``"evolution"``, ``"random"`` or ``"guided"``.
        budget: The number of distinct networks to try (300) or, if guided, to train (40). With the
            ``geometry`` method, tries are screened and the best ``shortlist`` (a tenth) rescored.
        max_params: A number, or text such as ``"0.5M"``. So is ``max_flops``.
        top: The most rows to return.
        evaluate: For a guided search, a function that trains the architecture that it is given
            and returns its accuracy. It adds the columns ``accuracy``, ``error`` and ``training``.
        max_latency: Milliseconds, or text such as ``"5ms"``, for one sample on one thread of the
            scorer's device. It adds the column ``latency_ms``.
        where: A rule of your own: only architectures for which it is true are tried.
        front: ``"params"``, ``"flops"`` or ``"latency"``, to get only the networks that no other
            beats on both the score and that cost.
        plot: A .png, .svg or .pdf file to draw the front to.
        baseline: An architecture of the space to start from. It adds the column ``gain``, and its
            own row is in ``attrs["baseline"]``.
    """
    if not isinstance(scorer, Runner):
        raise InputError(f"search takes a Scorer, as in search(Scorer('nb201')), not {scorer!r}.")
    limits = Limits.parse(
        where, max_params=max_params, max_flops=max_flops, max_latency=max_latency, **other_limits
    )
    path = checked_plot(plot, front)
    meter = Meter(scorer, limits, front)
    ranking = run_search(meter, algorithm, budget, shortlist, top, evaluate, baseline)
    ranking.draw(path)
    return ranking.frame(top)


def run_search(
    meter: Meter,
    algorithm: str,
    budget: int | None,
    shortlist: int | None,
    top: int | None,
    evaluate: Evaluate | None = None,
    baseline: Any = None,
) -> Ranking:
    algorithm, budget = checked_budget(algorithm, budget)
    default = max(MIN_SHORTLIST, round(SHORTLIST_SHARE * budget))
    length = shortlist_length(default if shortlist is None else shortlist, top)
    if algorithm != GUIDED and evaluate is not None:
        raise InputError(f"{algorithm} search trains nothing. To use evaluate, choose {GUIDED}.")
    own = None if baseline is None else _measured_baseline(meter.scorer, baseline)
    start = own.arch if own else None
    if algorithm == GUIDED:
        return replace(guided_search(meter, evaluate, budget, start), baseline=own)
    explore, candidates = _random if algorithm == "random" else _evolution, Candidates(meter)
    ranking = select(
        meter, lambda measure: explore(measure, candidates, budget, start), length, top
    )
    columns = {start: meter.fields(start)} if start else {}
    return replace(ranking, baseline=own, columns={**columns, **ranking.columns})


def _measured_baseline(scorer: Runner, baseline: Any) -> Result:
    if isinstance(baseline, nn.Module):
        raise InputError(
            "baseline must be an architecture of the space, since the search varies its choices. "
            "Describe your network and its variants with Space.from_choices."
        )
    if (result := scorer.measure(baseline)).status != OK:
        raise InputError(f"The baseline {result.arch} is {result.status}, so it has no score.")
    return result


def checked_budget(algorithm: str, budget: int | None) -> tuple[str, int]:
    algorithm = check_choice("algorithm", algorithm, BUDGETS)
    return algorithm, BUDGETS[algorithm] if budget is None else check_integer("budget", budget, 1)


def _random(
    measure: Measure, candidates: Candidates, budget: int, start: str | None
) -> list[Result]:
    given = [start] if start and candidates.take(start) else []
    return measure([*given, *candidates.sample(budget - len(given))])


def _evolution(
    measure: Measure, candidates: Candidates, budget: int, start: str | None
) -> list[Result]:
    """Mutate the best of a random few of the population; the oldest member makes room.

    With a ``start``, half of the first population are its mutations.
    """
    if (method := candidates.meter.scorer.method).needs_pool:
        raise InputError(
            f"{method.name} scores only a whole pool, so it can't guide evolution. "
            "Use the random algorithm."
        )
    size = min(POPULATION, budget)
    near = [arch for _ in range(size // 2) if start and (arch := candidates.neighbour(start))]
    tried = _random(measure, candidates, size - len(near), start) + measure(near)
    population = deque(tried, maxlen=POPULATION)
    with progress_bar("evolution", budget, initial=len(tried)) as bar, showing_progress(False):
        while len(tried) < budget:
            if (child := candidates.child(_parent(candidates, population, tried).arch)) is None:
                break
            tried += measure([child])
            population.append(tried[-1])
            bar.update()
    return tried


def _parent(candidates: Candidates, population: deque[Result], tried: list[Result]) -> Result:
    """For a front, any of its members, so that the cheap end is improved too."""
    meter, rng = candidates.meter, candidates.rng
    if name := meter.front:
        meter.note(population)
        return rng.choice(pareto_front(tried, lambda result: meter.cost(result.arch, name)))
    return best_first(rng.sample(population, min(TOURNAMENT, len(population))))[0]
