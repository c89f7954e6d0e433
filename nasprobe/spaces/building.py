"""From a pick to a network that can be trained."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from nasprobe.inputs.tasks import DATA, Task, get_task, named_task, resized
from nasprobe.spaces import get_space
from nasprobe.spaces.space import Space

SERIES_ASPECT = 2  # a series has at least this many steps for each channel


def build(arch: Any, space: str | Space = "nb201", task: str | Task = "cifar10") -> nn.Module:
    """The architecture as a new ``torch.nn.Module``, from the task's inputs to logits.

    >>> model = build(6111, task=Task("leaves", classes=5, resolution=64))
    >>> model.classifier.out_features
    5
    """
    found, task = get_space(space), get_task(task)
    found.check_task(task)
    return found.build(found.parse(arch), task)


def task_for(
    space: Space, task: str | Task | None, dataset: Any, own: Sequence[Task], side: int | None
) -> Task:
    """The given task, else a benchmark's, else the one of the data's ``own`` that suits."""
    task = task or named_task(dataset) or space.default_task or DATA
    found = _suited(space, own) if task == DATA else get_task(task)
    if side and found.form == "images":
        return resized(found, (found.channels, side, side))
    return found


def _suited(space: Space, own: Sequence[Task]) -> Task:
    """Long series come before the grey images that a file's loader takes them for.

    A subclass that declares neither forms nor options may have been written for images alone.
    """
    suited = [each for each in own if each.form in space.forms] or own
    is_declared = space.options or space.forms != Space.forms
    series = (each for each in suited if is_declared and each.form == "series")
    return next((t for t in series if t.resolution >= SERIES_ASPECT * t.channels), suited[0])
