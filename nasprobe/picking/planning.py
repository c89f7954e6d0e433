"""Step 1: what the data and the time say about where to search."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from entanglement.common.randomness import own_random_state
from entanglement.data import Dataset
from entanglement.data.equal_rows import distinct_rows
from entanglement.data.limits import choose_rows
from nasprobe.costs import COSTS, Limits
from nasprobe.inputs.samples import MIN_SAMPLES
from nasprobe.inputs.tasks import Task
from nasprobe.picking.models import Labelled, scaling_of, task_of
from nasprobe.report.evidence import Evidence
from nasprobe.scorer import Scorer
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.meter import Meter
from nasprobe.spaces import get_space
from nasprobe.spaces.mixed import MixedSpace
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
# The range is raised until it holds this many of the smallest third of a first look.
FIRST_LOOK, LEAST_FITTING = 48, 4
TOO_LARGE = 1000


@dataclass(frozen=True)
class Capacity:
    """The most parameters, and the most work in multiply-adds."""

    params: int
    flops: int


class RangeMeter(Meter):
    """Holds networks to the user's limits, and to what the data can use and the time can train."""

    def __init__(self, scorer: Scorer, limits: Limits, top: Capacity) -> None:
        self._work = functools.cache(lambda arch: work_of(scorer.space, arch, scorer.protocol.task))
        untimed = {name: most for name, most in limits.items() if not COSTS[name].remeasure}
        factor = self._needed_factor(Meter(scorer, _with(limits, untimed)), top)
        raised = {name: math.ceil(factor * most) for name, most in vars(top).items()}
        self._most_work = raised["flops"]
        self.capacity = {name: int(min(n, limits.get(name, n))) for name, n in raised.items()}
        super().__init__(scorer, _with(limits, limits | self.capacity))

    def excess(self, arch: str, with_noisy: bool = True) -> float:
        """One that is too large is not built, and counts as worse than any that is only slow."""
        if (size := super().excess(arch, with_noisy=False)) > 1:
            return TOO_LARGE * size
        slowness = self._work(arch) / self._most_work
        return slowness if slowness > 1 else super().excess(arch, with_noisy)

    def _needed_factor(self, meter: Meter, top: Capacity) -> float:
        def filled(arch: str, work: float) -> float:
            return max(meter.cost(arch, "params") / top.params, work / top.flops)

        drawn = Candidates(meter).sample(FIRST_LOOK)
        drawn.sort(key=lambda arch: filled(arch, meter.cost(arch, "flops")))
        fills = sorted(filled(arch, self._work(arch)) for arch in drawn[: FIRST_LOOK // 3])
        return max(1, *fills[:LEAST_FITTING])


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


def work_of(space: Space, arch: str, task: Task) -> float:
    """The time to learn from one sample, in multiply-adds. Each layer and position adds to it."""
    work = space.size(arch, task)[1]
    if task.form == "vectors":
        return TABLE_EPOCHS * work

    def add(layer: Any, _: Any, output: Tensor) -> None:
        nonlocal work
        work += LAYER_WORK + POSITION_WORK * output[0].numel() // len(layer.weight)

    with own_random_state(), torch.no_grad():
        model = space.build(arch, task).eval()
        for layer in model.modules():
            if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
                layer.register_forward_hook(add)
        model(torch.zeros(1, *task.input_shape))
    return work


def _with(limits: Limits, costs: dict[str, float]) -> Limits:
    """Other ``costs``, under the same rule of the user's."""
    other = Limits(costs)
    other.where = limits.where
    return other
