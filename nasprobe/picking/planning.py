"""Step 1: what the data says about where to search."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from entanglement.data import Dataset
from nasprobe.inputs.tasks import Task
from nasprobe.picking.models import task_of
from nasprobe.report.evidence import Evidence
from nasprobe.result import Result
from nasprobe.spaces import get_space
from nasprobe.spaces.space import Space

SPACES_FOR = {
    "images": ("convnet",),
    "series": ("convnet", "transformer"),
    "vectors": ("mlp",),
}
# In a minute on a CPU, the best-scored of these learn less than a linear model.
CARD_SPACES_FOR = {"images": ("mobilenet",)}
PARAMS_PER_VALUE = 4
ENTANGLEMENT_WEIGHT = 10
MIN_PARAMS = 5000
# Work trained through in a second: see `work_of`. The card's figure is a guess.
TRAINING_SPEED = {"cpu": 3.8e9, "cuda": 3e11}
POSITION_WORK, LAYER_WORK = 270, 25_000
FINAL_SHARE = 0.5  # of the whole run, about
# The samples to train through, over the root of their number: 10 and 35 epochs of 10,000.
LEAST_SEEN, AMPLY_SEEN = 1000, 3500
WIDTH = 4  # the range reaches down to this fraction of its top
ENOUGH_PARAMS = 1 / 8
# What it takes from the score to be e times too slow, or too small.
SLOW_PENALTY, SMALL_PENALTY = 1.75, 1.5
SHALLOW_DEPTH = 5  # weight layers on a route to the output


@dataclass(frozen=True)
class Capacity:
    """The most parameters and multiply-adds."""

    params: int
    flops: int

    def within(self, limits: Mapping[str, float]) -> "Capacity":
        return Capacity(*(int(min(most, limits.get(n, most))) for n, most in vars(self).items()))

    def times(self, factor: float) -> "Capacity":
        return Capacity(math.ceil(self.params * factor), math.ceil(self.flops * factor))

    def filled_by(self, params: float, flops: float) -> float:
        """1 at the top of the range."""
        return max(params / self.params, flops / self.flops)


@dataclass(frozen=True)
class Plan:
    """The top of the range, the parameters that are enough, and the work that time is ample for."""

    top: Capacity
    enough_params: float
    ample_work: float

    def handicap(self, params: int, work: float) -> float:
        """What to take from a network's score, which knows neither the data's size nor the time."""
        slowness = math.log(max(work / self.ample_work, 1))
        smallness = math.log(max(self.enough_params / max(params, 1), 1))
        return SLOW_PENALTY * slowness + SMALL_PENALTY * smallness


def spaces_for(data: Dataset, space: Any, device: str) -> tuple[list[Space], Task]:
    """The user's space, or those for the data's form; and the task to build their networks for."""
    if space is None:
        task = task_of(data)
        more = () if device == "cpu" else CARD_SPACES_FOR.get(task.form, ())
        return [get_space(name) for name in (*SPACES_FOR[task.form], *more)], task
    own = get_space(space)
    own.check_task(task := task_of(data, own.forms))
    return [own], task


def plan_for(evidence: Evidence, data: Dataset, seconds: float, device: str) -> Plan:
    """Parameters grow with the samples, their dimension, and what a linear model gets wrong."""
    samples, dimension = len(data.y), evidence.dimensions["mle"] or data.X[0].size ** 0.5
    difficulty = 1 + ENTANGLEMENT_WEIGHT * evidence.linear_error
    params = max(PARAMS_PER_VALUE * samples * dimension * difficulty, MIN_PARAMS)
    work = TRAINING_SPEED[device.partition(":")[0]] * FINAL_SHARE * seconds / math.sqrt(samples)
    top = Capacity(round(params), math.ceil(work / LEAST_SEEN))
    return Plan(top, ENOUGH_PARAMS * params, work / AMPLY_SEEN)


def work_of(result: Result, task: Task) -> float:
    """The effort of learning from one sample, in multiply-adds.

    Each layer and each position adds to the time of a step, and a deep network needs more steps.
    """
    if "log_layers" not in result.readings or task.form == "vectors":
        return result.flops
    activations, channels, layers, depth = (
        math.exp(result.readings[name])
        for name in ("log_activations", "mean_log_channels", "log_layers", "log_depth")
    )
    step = result.flops + POSITION_WORK * activations / channels + LAYER_WORK * layers
    return step * (depth / SHALLOW_DEPTH) ** 2
