"""Step 2: hundreds of networks within the limits, scored untrained."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from entanglement.common.console import progress_bar, showing_progress
from entanglement.common.errors import InputError
from entanglement.data import Dataset
from entanglement.data.equal_rows import distinct_rows
from entanglement.data.limits import choose_rows
from nasprobe.costs import COSTS, Limits
from nasprobe.inputs.sources import MIN_SAMPLES
from nasprobe.inputs.tasks import Task
from nasprobe.methods.calibration import MIN_CALIBRATED, fit_calibration
from nasprobe.picking.clock import Timer
from nasprobe.picking.models import Labelled, scaling_of
from nasprobe.picking.planning import WIDTH, Capacity, Plan, work_of
from nasprobe.result import OK, Result
from nasprobe.scorer import Scorer
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.meter import Meter
from nasprobe.spaces.space import Space

CHUNK = 48
# The range is raised until this many of a first look at the spaces fit in it.
FIRST_LOOK, LEAST_FITTING = 48, 4
PARENTS = 3
# In promise, for a space or for options that no finalist has had yet.
NEW_SPACE, NOVELTY = 100, 10
PROBING_SAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Candidate:
    """Its ``promise`` is its score, less the plan's handicap."""

    space: Space
    result: Result
    promise: float

    @property
    def as_promised(self) -> Result:
        return replace(self.result, score=self.promise)


class Pool:
    """Scored candidates, the most promising first, from the plan's range in each scorer's space."""

    def __init__(self, scorers: Sequence[Scorer], limits: Limits, plan: Plan) -> None:
        self.plan = plan
        self.capacity, usable = _reachable(scorers, limits, plan.top.within(limits))
        narrowed = _with(limits, {**limits, **vars(self.capacity)})
        self._sources = {each.space.name: Candidates(Meter(each, narrowed)) for each in usable}
        self.candidates: list[Candidate] = []

    def fill(self, most: int, timer: Timer) -> None:
        """Draw from each space at random, then in turn near the most promising and at random."""
        with progress_bar("Scoring", most) as bar, showing_progress(False):
            for source in self._sources.values():
                self._score(source, _drawn(source), timer)
            if not self.candidates:
                raise self._unmet()
            count = 0
            while count < len(self.candidates) < most and timer.left:
                bar.update(len(self.candidates) - count)
                count = len(self.candidates)
                self.add_neighbours(self.candidates[:PARENTS], timer)
                source = self._source(self.candidates[0])
                self._score(source, _drawn(source), timer)

    def add_neighbours(self, parents: Sequence[Candidate], timer: Timer) -> None:
        for parent in parents:
            source = self._source(parent)
            near = iter(functools.partial(source.neighbour, parent.result.arch), None)
            self._score(source, itertools.islice(near, CHUNK // PARENTS), timer)

    def choose(
        self, tried: Mapping[Candidate, float], count: int, carefully: bool = True
    ) -> list[Candidate]:
        """The most promising of the others, given the scores of those ``tried``."""
        others = (each for each in self.ordered(tried) if each not in tried)
        fitting = (c for c in others if self._source(c).meter.confirms(c.result.arch, carefully))
        if not (chosen := list(itertools.islice(fitting, count))) and not tried:
            raise self._unmet()
        return chosen

    def ordered(self, tried: Mapping[Candidate, float]) -> Iterable[Candidate]:
        if len(set(tried.values())) < MIN_CALIBRATED:
            return _varied(self.candidates)
        learnt = fit_calibration([each.as_promised for each in tried], list(tried.values()))
        scores = learnt.scores([each.as_promised for each in self.candidates])
        return [self.candidates[place] for place in (-scores).argsort(kind="stable")]

    def costs(self, candidate: Candidate) -> dict[str, float]:
        """Its parameters and multiply-adds, and whatever else has a limit."""
        return self._source(candidate).meter.fields(candidate.result.arch)

    def _score(self, source: Candidates, draws: Iterator[str], timer: Timer) -> None:
        """Score a chunk of the draws: those within the range, if any is."""
        meter, scorer, archs = source.meter, source.meter.scorer, []
        for arch in itertools.islice(draws, CHUNK):
            archs.append(arch)
            if len(archs) >= LEAST_FITTING and not timer.left:  # a draw may have to be timed
                break
        large = [arch for arch in archs if _filled(self.capacity, meter, arch) >= 1 / WIDTH]
        for result in (scorer.screening or scorer).measure_many(large or archs):
            if result.status == OK:
                handicap = self.plan.handicap(result.params, work_of(result, scorer.protocol.task))
                self.candidates.append(Candidate(scorer.space, result, result.score - handicap))
        self.candidates.sort(key=lambda each: -each.promise)

    def _source(self, candidate: Candidate) -> Candidates:
        return self._sources[candidate.space.name]

    def _unmet(self) -> InputError:
        name, source = next(iter(self._sources.items()))
        return source.meter.unmet(f"those tried from {name}", source.space.simplify)


def scorer_for(space: Space, task: Task, data: Dataset, **options: Any) -> Scorer:
    """A scorer that probes with ``data``."""
    some = data.take(choose_rows(len(data.y), PROBING_SAMPLES, seed=0))
    if len(distinct_rows(some.X)) < MIN_SAMPLES:  # as in a table of one column with two values
        return Scorer(space, input_shape=task.input_shape, task=task, **options)
    if task.form != "series":
        return Scorer(space, data, task=task, **options)
    series, y = Labelled.of(some, task)
    mean, deviation = scaling_of(series)
    return Scorer(space, ((series - mean) / deviation, y), task=task, **options)


def _varied(candidates: Sequence[Candidate]) -> Iterator[Candidate]:
    """By promise, with a bonus for new options: calibration learns nothing from near twins."""
    bonuses = {each: _bonuses(each) for each in candidates}
    while bonuses:
        best = max(bonuses, key=lambda each: each.promise + sum(bonuses[each].values()))
        for option, others in itertools.product(bonuses.pop(best), bonuses.values()):
            others.pop(option, None)
        yield best


def _bonuses(candidate: Candidate) -> dict[Any, float]:
    """Each space gets a finalist. A space with many choices earns no more than one with few."""
    space, options = candidate.space, candidate.space.options
    chosen = space.choices(candidate.result.arch) if options else {}
    return {space.name: NEW_SPACE} | {
        (name, repr(value)): NOVELTY / len(options) / len(options[name])
        for name, value in chosen.items()
    }


def _reachable(
    scorers: Sequence[Scorer], limits: Limits, capacity: Capacity
) -> tuple[Capacity, list[Scorer]]:
    """The range, raised if the spaces have nothing so small, and the scorers that reach into it."""
    untimed = _with(limits, {n: most for n, most in limits.items() if not COSTS[n].remeasure})
    meters = [Meter(scorer, untimed) for scorer in scorers]
    fills = {
        meter: [
            _filled(capacity, meter, arch)
            for arch in itertools.islice(_drawn(Candidates(meter)), FIRST_LOOK)
        ]
        for meter in meters
    }
    if not (smallest := sorted(itertools.chain(*fills.values()))[:LEAST_FITTING]):
        space = scorers[0].space
        raise meters[0].unmet(f"those tried from {space.name}", space.simplify)
    factor = max(smallest[-1], 1)
    usable = [meter.scorer for meter in meters if any(each <= factor for each in fills[meter])]
    return capacity.times(factor).within(limits), usable


def _with(limits: Limits, costs: Mapping[str, float]) -> Limits:
    """Other ``costs``, under the same rule of the user's."""
    other = Limits(costs)
    other.where = limits.where
    return other


def _filled(capacity: Capacity, meter: Meter, arch: str) -> float:
    return capacity.filled_by(meter.cost(arch, "params"), meter.cost(arch, "flops"))


def _drawn(source: Candidates) -> Iterator[str]:
    """One space may have nothing within the limits, as long as another has."""
    with contextlib.suppress(InputError):
        while found := source.sample(1):
            yield found[0]
