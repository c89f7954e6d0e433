"""Where to search for a network: the spaces for the data's form, and a range of sizes."""

import copy
import math
from typing import Any

from entanglement.data import Dataset, choose_rows, distinct_rows
from nasprobe.costs import COSTS, Limits
from nasprobe.inputs.samples import MIN_SAMPLES
from nasprobe.picking.evidence import Evidence
from nasprobe.picking.models import Labelled, scaling_of, task_of
from nasprobe.picking.settings import PickSettings
from nasprobe.scorer import Scorer
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.guide import Guide
from nasprobe.searching.meter import Meter
from nasprobe.spaces.layer_plan import PlannedSpace
from nasprobe.spaces.mixed import MixedSpace, own_space
from nasprobe.spaces.space import get_space

SPACES_FOR = {"images": ("convnet",), "series": ("convnet", "transformer"), "vectors": ("mlp",)}
# In a minute on a CPU, the best-scored of these learn less than a linear model.
GPU_SPACES_FOR = {"images": ("mobilenet",)}
PROBING_SAMPLES = 2000
PARAMS_PER_VALUE = 4
ENTANGLEMENT_WEIGHT = 10
MIN_PARAMS = 5000
# Work trained through in a second: see `work_of`. The GPU's figure is a guess.
TRAINING_SPEED = {"cpu": 5e9, "cuda": 3e11}
POSITION_WORK, LAYER_WORK = 270, 25_000
TABLE_EPOCHS = 6  # as a multiple of those that images need
FINAL_SHARE = 0.5  # of the whole run, about
WORK_PER_SEEN = 15  # more time goes half to a larger network, and half to seeing more samples
# The range is raised until it holds this many of a first look at the space.
FIRST_LOOK, LEAST_FITTING = 48, 4
LARGEST_OF = 4


def scorer_for(data: Dataset, settings: PickSettings, **options: Any) -> Scorer:
    """It probes with ``data``, in the user's space or in those for the data's form as one."""
    if settings.space is None:
        task = task_of(data)
        more = () if settings.compute.device.type == "cpu" else GPU_SPACES_FOR.get(task.form, ())
        spaces = [get_space(name) for name in (*SPACES_FOR[task.form], *more)]
        space = MixedSpace(*spaces) if spaces[1:] else spaces[0]
    else:
        space = get_space(settings.space)
        space.check_task(task := task_of(data, space.forms))
    options = {"task": task, **vars(settings.compute), **settings.scoring, **options}
    some = data.take(choose_rows(len(data.y), PROBING_SAMPLES, seed=0))
    if len(distinct_rows(some.X)) < MIN_SAMPLES:  # as in a table of one column with two values
        return Scorer(space, input_shape=task.input_shape, **options)
    if task.form != "series":
        return Scorer(space, data, **options)
    series, y = Labelled.of(some, task)
    mean, deviation = scaling_of(series)
    return Scorer(space, ((series - mean) / deviation, y), **options)


def most_params(evidence: Evidence, data: Dataset) -> int:
    """They grow with the samples, their dimension, and what a linear model gets wrong."""
    dimension = evidence.dimensions["mle"] or data.X[0].size ** 0.5
    difficulty = 1 + ENTANGLEMENT_WEIGHT * evidence.linear_error
    return round(max(PARAMS_PER_VALUE * len(data.y) * dimension * difficulty, MIN_PARAMS))


def most_work(seconds: float, device: str) -> int:
    all_work = TRAINING_SPEED[device] * FINAL_SHARE * seconds
    return math.ceil(math.sqrt(WORK_PER_SEEN * all_work))


def work_of(meter: Meter, arch: str) -> float:
    """The time to learn from one sample, in multiply-adds. Each layer and position adds to it."""
    own, task = own_space(meter.scorer.space, arch), meter.scorer.protocol.task
    flops = meter.cost(arch, "flops")
    if task.form == "vectors":
        return TABLE_EPOCHS * flops
    positions = own.positions(arch, task) if isinstance(own, PlannedSpace) else []
    return flops + LAYER_WORK * len(positions) + POSITION_WORK * sum(positions)


class RangeMeter(Meter):
    """Holds networks to the user's limits, and to the most ``params`` and ``work``.

    Those two are raised together if the space has next to nothing so small.
    """

    def __init__(self, scorer: Scorer, limits: Limits, params: int, work: int) -> None:
        untimed, capped = copy.copy(limits), copy.copy(limits)
        for name in limits:
            if COSTS[name].remeasure:
                del untimed[name]
        meter = Meter(scorer, untimed)
        fills = sorted(
            max(meter.cost(arch, "params") / params, work_of(meter, arch) / work)
            for arch in Candidates(meter).sample(FIRST_LOOK)
        )
        factor = max(1, *fills[:LEAST_FITTING])
        self._most_work = math.ceil(factor * work)
        for name, most in ("params", math.ceil(factor * params)), ("flops", self._most_work):
            capped[name] = min(most, limits.get(name, most))
        super().__init__(scorer, capped)

    def excess(self, arch: str, with_noisy: bool = True) -> float:
        slowness = work_of(self, arch) / self._most_work
        return max(slowness, super().excess(arch, with_noisy and slowness <= 1))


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


def guide_for(
    data: Dataset, scorer: Scorer, evidence: Evidence, settings: PickSettings, seconds: float
) -> Guide:
    """It proposes networks that the data can use, and that so many ``seconds`` can train."""
    caps = most_params(evidence, data), most_work(seconds, settings.compute.device.type)
    return Guide(LargeCandidates(RangeMeter(scorer, settings.limits, *caps)))


def capacity_of(guide: Guide) -> dict[str, int]:
    """The top of the range that it searches."""
    return {name: int(guide.meter.limits[name]) for name in ("params", "flops")}
