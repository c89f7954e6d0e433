"""Tasks: the shape of the problem that a network is built for."""

from dataclasses import dataclass

from entanglement.common.errors import check_choice, check_integer


@dataclass(frozen=True)
class Task:
    """Classify square images of ``resolution`` pixels and ``channels`` colours."""

    name: str
    classes: int
    resolution: int
    channels: int = 3

    def __post_init__(self) -> None:
        for name in ("classes", "resolution", "channels"):
            object.__setattr__(self, name, check_integer(name, getattr(self, name), 1))

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return self.channels, self.resolution, self.resolution


TASKS = {
    task.name: task
    for task in (
        Task("cifar10", 10, 32),
        Task("cifar100", 100, 32),
        Task("ImageNet16-120", 120, 16),
    )
}


def get_task(task: str | Task | None, dataset: object = None) -> Task:
    """The named task; by default the data set's, where it is one, and else CIFAR-10."""
    if task is None:
        from entanglement.data.named import canonical_name

        name = canonical_name(dataset) if isinstance(dataset, str) else None
        return TASKS.get(name or "", TASKS["cifar10"])
    return task if isinstance(task, Task) else TASKS[check_choice("task", task, TASKS)]
