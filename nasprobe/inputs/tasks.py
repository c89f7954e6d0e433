"""Tasks: the shape of the problem that a network is built for."""

from collections.abc import Sequence
from dataclasses import dataclass

from entanglement.common import InputError, canonical_name, check_choice, check_integer

Shape = tuple[int, ...]

FORMS = {1: "vectors", 2: "series", 3: "images", 4: "volumes"}
DATA = "data"
TOKENS_A_PIXEL = 3  # when inputs are shrunk: 8 pixels go with 24 tokens, and 64 with 192


@dataclass(frozen=True)
class Task:
    """Classify square images of ``resolution`` pixels and ``channels`` colours.

    `for_shape` makes a task for inputs of any other form.
    """

    name: str
    classes: int
    resolution: int
    channels: int = 3
    shape: Shape | None = None
    vocabulary: int | None = None
    """The number of token ids, where the inputs are ids."""

    def __post_init__(self) -> None:
        for name in ("classes", "resolution", "channels"):
            object.__setattr__(self, name, check_integer(name, getattr(self, name), 1))
        if self.vocabulary is not None:
            check_integer("vocabulary", self.vocabulary, 1)

    @classmethod
    def for_shape(
        cls, shape: Sequence[int], classes: int, vocabulary: int | None = None, name: str = DATA
    ) -> "Task":
        """A task whose samples have ``shape``, with the channels first where they have any.

        Examples:
            >>> Task.for_shape((6, 128), classes=5).form
            'series'
        """
        sides = check_shape("shape", shape)
        *others, last = sides or (1,)
        is_square = len(sides) == 3 and sides[1] == sides[2]
        channels = others[0] if others else 1
        return cls(name, classes, last, channels, None if is_square else sides, vocabulary)

    @property
    def input_shape(self) -> Shape:
        """The shape of one sample."""
        square = self.channels, self.resolution, self.resolution
        return square if self.shape is None else self.shape

    @property
    def form(self) -> str:
        """``"images"``, ``"series"``, ``"vectors"``, ``"tokens"`` or ``"volumes"``."""
        return "tokens" if self.vocabulary else FORMS[min(max(len(self.input_shape), 1), 4)]


def resized(task: Task, shape: Shape) -> Task:
    return Task.for_shape(shape, task.classes, task.vocabulary, task.name)


def shrunk(task: Task, side: int) -> Task:
    """The task on images of at most ``side`` pixels, or on text as short. Other forms are kept."""
    if task.form == "tokens" and len(task.input_shape) == 1:
        return resized(task, (min(task.resolution, TOKENS_A_PIXEL * side),))
    if task.form != "images" or (scale := side / max(task.input_shape[1:])) >= 1:
        return task
    return resized(task, (task.channels, *(max(1, round(scale * n)) for n in task.input_shape[1:])))


TASKS = {
    task.name: task
    for task in (
        Task("cifar10", 10, 32),
        Task("cifar100", 100, 32),
        Task("ImageNet16-120", 120, 16),
    )
}


def named_task(dataset: object) -> Task | None:
    """The benchmark task that a named data set stands for."""
    return TASKS.get(canonical_name(dataset) or "") if isinstance(dataset, str) else None


def get_task(task: str | Task | None, dataset: object = None) -> Task:
    """The named task; by default the data set's, where it is one, and else CIFAR-10."""
    if task is None:
        return named_task(dataset) or TASKS["cifar10"]
    return task if isinstance(task, Task) else TASKS[check_choice("task", task, TASKS)]


def check_shape(name: str, shape: object) -> Shape:
    if not hasattr(shape, "__iter__"):
        raise InputError(f"{name} must be like (3, 32, 32), not {shape!r}.")
    return tuple(check_integer(f"each of {name}", side, 1) for side in shape)
