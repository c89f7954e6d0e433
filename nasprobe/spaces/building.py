"""From a pick to a network that can be trained."""

from collections.abc import Sequence
from typing import Any
from torch import nn
from entanglement.data import is_series
from nasprobe.inputs.tasks import DATA
from nasprobe.inputs.tasks import Task
from nasprobe.inputs.tasks import get_task
from nasprobe.inputs.tasks import named_task
from nasprobe.inputs.tasks import resized
from nasprobe.spaces.layer_plan import PlannedSpace
from nasprobe.spaces.space import Space
from nasprobe.spaces.space import get_space


def build(arch: Any, space: str | Space = "nb201", task: str | Task = "cifar10") -> nn.Module:
    """The architecture as a new ``torch.nn.Module``, from the task's inputs to logits.

    >>> model = build(6111, task=Task("leaves", classes=5, resolution=64))
    >>> model.classifier.out_features
    5
    """
    space, task = get_space(space), get_task(task)
    space.check_task(task)
    return space.build(space.parse(arch), task)


def task_for(
    space: Space, task: str | Task | None, dataset: Any, own: Sequence[Task], side: int | None
) -> Task:
    """The given task, else a benchmark's, else the one of the data's ``own`` that suits."""
    task = task or named_task(dataset) or space.default_task or DATA
    chosen = _suited(space, own) if task == DATA else get_task(task)
    if side and chosen.form == "images":
        return resized(chosen, (chosen.channels, side, side))
    return chosen


def _suited(space: Space, own: Sequence[Task]) -> Task:
    """Series come before the grey images that the same array could hold, if `is_series`."""
    suited = [task for task in own if task.form in space.forms] or own
    series = [task for task in suited if task.form == "series" and is_series(task.input_shape)]
    if isinstance(space, PlannedSpace):  # the built-in networks take their channels first
        other = min(suited, key=lambda task: task.form == "series")
        return min(series, key=lambda task: task.channels, default=other)
    # A subclass that declares neither forms nor options may have been written for images alone.
    return series[0] if series and (space.options or space.forms != Space.forms) else suited[0]
