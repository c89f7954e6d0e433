"""Step 1: what the data and the time say about where to search."""

import math
from dataclasses import dataclass
from typing import Any

from entanglement.data import Dataset, choose_rows, distinct_rows
from nasprobe.costs import COSTS, Limits
from nasprobe.inputs.samples import MIN_SAMPLES
from nasprobe.inputs.tasks import Task
from nasprobe.picking.models import Labelled, scaling_of, task_of
from nasprobe.report.evidence import Evidence
from nasprobe.scorer import Scorer
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.meter import Meter
from nasprobe.spaces import get_space
from nasprobe.spaces.layer_plan import PlannedSpace
from nasprobe.spaces.mixed import MixedSpace, own_space
from nasprobe.spaces.space import Space

SPACES_FOR = {
    "images": ("convnet",),
    "series": ("convnet", "transformer"),
    "vectors": ("mlp",),
}
# In a minute on a CPU, the best-scored of these learn less than a linear model.
CARD_SPACES_FOR = {"images": ("mobilenet",)}
PROBING_SAMPLES = 2000
PARAMS_PER_VALUE = 4
ENTANGLEMENT_WEIGHT = 10
MIN_PARAMS = 5000
# Work trained through in a second: see `work_of`. The card's figure is a guess.
TRAINING_SPEED = {"cpu": 5e9, "cuda": 3e11}
POSITION_WORK, LAYER_WORK = 270, 25_000
TABLE_EPOCHS = 6  # as a multiple of those that images need
FINAL_SHARE = 0.5  # of the whole run, about
WORK_PER_SEEN = 15  # more time goes half to a larger network, and half to seeing more samples
# The range is raised until it holds this many of a first look at the space.
FIRST_LOOK, LEAST_FITTING = 48, 4
LARGEST_OF = 4


@dataclass(frozen=True)
class Capacity:
    """The most parameters, and the most work in multiply-adds."""

    params: int
    flops: int


class RangeMeter(Meter):
    """Holds networks to the user's limits, and to what the data can use and the time can train."""

    def __init__(self, scorer: Scorer, limits: Limits, top: Capacity) -> None:
        untimed = {name: most for name, most in limits.items() if not COSTS[name].remeasure}
        factor = _needed_factor(Meter(scorer, _with(limits, untimed)), top)
        raised = {name: math.ceil(factor * most) for name, most in vars(top).items()}
        self._most_work = raised["flops"]
        self.capacity = {name: int(min(n, limits.get(name, n))) for name, n in raised.items()}
        super().__init__(scorer, _with(limits, limits | self.capacity))

    def excess(self, arch: str, with_noisy: bool = True) -> float:
        slowness = work_of(self, arch) / self._most_work
        return max(slowness, super().excess(arch, with_noisy and slowness <= 1))


def _needed_factor(meter: Meter, top: Capacity) -> float:
    fills = sorted(
        max(meter.cost(arch, "params") / top.params, work_of(meter, arch) / top.flops)
        for arch in Candidates(meter).sample(FIRST_LOOK)
    )
    return max(1, *fills[:LEAST_FITTING])


class LargeCandidates(Candidates):
    """The largest of every few draws, since on images and series most are far below the caps."""

    def __init__(self, meter: Meter) -> None:
        super().__init__(meter)
        self._group = 1 if meter.scorer.protocol.task.form == "vectors" else LARGEST_OF
        self._passed_over: list[str] = []

    def sample(self, count: int) -> list[str]:
        chosen = []
        for _ in range(count):
            drawn = super().sample(self._group)
            drawn.sort(key=lambda arch: self.meter.cost(arch, "flops"))
            self._passed_over += drawn
            chosen += [self._passed_over.pop()] if self._passed_over else []
        return chosen


def space_for(data: Dataset, space: Any, device: str) -> tuple[Space, Task]:
    """The user's space, or those for the data's form as one; and the task to build for."""
    if space is None:
        task = task_of(data)
        more = () if device == "cpu" else CARD_SPACES_FOR.get(task.form, ())
        spaces = [get_space(name) for name in (*SPACES_FOR[task.form], *more)]
        return MixedSpace(*spaces) if spaces[1:] else spaces[0], task
    own = get_space(space)
    own.check_task(task := task_of(data, own.forms))
    return own, task


def scorer_for(space: Space, task: Task, data: Dataset, **options: Any) -> Scorer:
    """A scorer that probes with ``data``, and reads its targets."""
    some = data.take(choose_rows(len(data.y), PROBING_SAMPLES, seed=0))
    if len(distinct_rows(some.X)) < MIN_SAMPLES:  # as in a table of one column with two values
        return Scorer(space, input_shape=task.input_shape, task=task, **options)
    if task.form != "series":
        return Scorer(space, data, task=task, **options)
    series, y = Labelled.of(some, task)
    mean, deviation = scaling_of(series)
    return Scorer(space, ((series - mean) / deviation, y), task=task, **options)


def capacity_for(evidence: Evidence, data: Dataset, seconds: float, device: str) -> Capacity:
    """Parameters grow with the samples, their dimension, and what a linear model gets wrong."""
    samples, dimension = len(data.y), evidence.dimensions["mle"] or data.X[0].size ** 0.5
    difficulty = 1 + ENTANGLEMENT_WEIGHT * evidence.linear_error
    params = max(PARAMS_PER_VALUE * samples * dimension * difficulty, MIN_PARAMS)
    all_work = TRAINING_SPEED[device.partition(":")[0]] * FINAL_SHARE * seconds
    return Capacity(round(params), math.ceil(math.sqrt(WORK_PER_SEEN * all_work)))


def work_of(meter: Meter, arch: str) -> float:
    """The time to learn from one sample, in multiply-adds. Each layer and position adds to it."""
    own, task = own_space(meter.scorer.space, arch), meter.scorer.protocol.task
    flops = meter.cost(arch, "flops")
    if task.form == "vectors":
        return TABLE_EPOCHS * flops
    positions = own.positions(arch, task) if isinstance(own, PlannedSpace) else []
    return flops + LAYER_WORK * len(positions) + POSITION_WORK * sum(positions)


def _with(limits: Limits, costs: dict[str, float]) -> Limits:
    """Other ``costs``, under the same rule of the user's."""
    other = Limits(costs)
    other.where = limits.where
    return other
