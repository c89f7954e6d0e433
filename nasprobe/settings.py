"""Everything but the architecture that decides a score."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from nasprobe.inputs.batches import Batch, copied_to, count, take
from nasprobe.inputs.samples import Samples
from nasprobe.inputs.tasks import Shape, Task

BATCH = 128
MEMO_SIZE = 16
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Protocol:
    """The fields are `Scorer`'s arguments, checked and with their defaults filled in."""

    task: Task
    data: Samples
    seed: int
    inits: int
    samples: int
    is_paper: bool
    gain: float
    running_statistics: bool
    reference_alpha: float
    device: str
    jobs: int
    blocks: tuple[str, ...] | None = None
    features: str | None = None
    input_shape: Shape | None = None
    image_size: int | None = None
    labelled: Samples | None = None
    """The samples whose targets the score reads, if it does."""
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_memo": {}}

    def settings(self) -> dict[str, Any]:
        """What affects a result, under the names that users give it."""
        settings: dict[str, Any] = {
            "task": self.task.name,
            "classes": self.task.classes,
            "task_shape": self.task.input_shape,
            "images_digest": self.memo("digest", self.data.digest),
            "seed": self.seed,
            "preset": "paper" if self.is_paper else None,
            "inits": self.inits,
            "samples": self.samples,
            "gain": self.gain,
            "batch_norm": "running" if self.running_statistics else "batch",
            "reference_alpha": self.reference_alpha,
            "blocks": self.blocks,
            "features": self.features,
            "input_shape": self.input_shape,
            "device": self.device.partition(":")[0],
        }
        if self.task.vocabulary:
            settings["vocabulary"] = self.task.vocabulary
        if labelled := self.labelled:
            settings["targets_digest"] = self.memo("targets", lambda: labelled.digest(True))
        return settings

    def inputs(self, task: Task, samples: Samples | None = None) -> Batch:
        """Every sample as a network for ``task`` takes it, on the CPU. Don't change them."""
        chosen = samples or self.data
        return self.memo((chosen, task), lambda: chosen.fitted(task))

    def first_input(self, task: Task) -> Batch:
        """A batch of one sample, which spares enlarging all the images."""
        return self.memo(("first", task), lambda: take(self.data.fitted(task, 1), slice(1)))

    def batches(self, task: Task) -> list[Batch]:
        """The first `samples` inputs on the device, in near-equal batches of at most `BATCH`."""
        inputs = self.inputs(task)
        rows = torch.arange(min(self.samples, count(inputs)))
        parts = rows.tensor_split(-(-len(rows) // BATCH))
        return [copied_to(self.device, take(inputs, part)) for part in parts]

    def labels(self) -> Tensor:
        return self.data.labels[: self.samples].to(self.device)

    def memo(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Keep the last few things that every architecture needs."""
        if (value := self._memo.get(key)) is None:
            if len(self._memo) >= MEMO_SIZE:
                self._memo.clear()
            with torch.inference_mode(False), torch.no_grad():  # so that any method can use it
                value = self._memo[key] = compute()
        return value
