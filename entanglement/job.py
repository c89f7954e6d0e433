"""The arguments that the jobs have in common, and their part of a result's settings."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from entanglement.common import VERSION, check_integer, checked_output, resolve_device, resolve_jobs
from entanglement.data import Dataset, described, load_dataset


@dataclass(frozen=True)
class Compute:
    """The seed of a job, and what it runs on."""

    seed: int
    jobs: int
    device: torch.device

    @classmethod
    def checked(cls, seed: int, jobs: int | None, device: str | torch.device) -> "Compute":
        return cls(check_integer("seed", seed, 0), resolve_jobs(jobs), resolve_device(device))

    @property
    def training_jobs(self) -> int:
        """Work on a GPU stays in this process."""
        return self.jobs if self.device.type == "cpu" else 1


@dataclass(frozen=True)
class GivenData:
    """The caller's data, and the keywords of `load_dataset` that say how to read it."""

    source: Any
    y: Any
    label: Any
    split: str
    image_size: int | None
    drop: Any
    embed: Any
    target_kind: str | None
    group: Any
    time: Any
    data_dir: Any

    def output(self, path: Any, suffixes: Collection[str], *others: object) -> Path | None:
        """A path that can be written, and is neither the data nor one of the ``others``."""
        return checked_output(path, suffixes, [self.source, self.label, *others])

    def load(self, compute: Compute, **options: Any) -> Dataset:
        return load_dataset(**vars(self), seed=compute.seed, device=compute.device, **options)

    def rows_of(self, dataset: Dataset) -> np.ndarray:
        """Each sample's position in the source, of which ``dataset`` may hold only some classes."""
        if isinstance(self.source, Dataset):
            return np.flatnonzero(np.isin(self.source.y, dataset.y))
        return dataset.source_rows

    def settings(self, dataset: Dataset, compute: Compute) -> dict[str, Any]:
        as_given = "label", "split", "image_size", "drop", "embed", "target_kind"
        return {
            "version": VERSION,
            "data": dataset.name,
            **{name: getattr(self, name) for name in as_given},
            "group": described(self.group),
            "time": described(self.time),
            "seed": compute.seed,
            "device": str(compute.device),
        }
