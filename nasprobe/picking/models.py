"""A network together with the scaling of its inputs, and samples in the layout that it takes."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from entanglement.common.errors import InputError
from entanglement.data import Dataset
from entanglement.data.dataset import is_series
from entanglement.data.limits import choose_rows
from nasprobe.inputs.tasks import Task

SCALING_VALUES = 10_000_000
BATCH_VALUES = 1 << 17  # a batch this small stays in a core's cache


class Labelled(NamedTuple):
    X: Tensor
    y: Tensor

    @classmethod
    def of(cls, data: Dataset, task: Task) -> "Labelled":
        return cls(as_inputs(data.X, task), torch.tensor(data.y))

    def to(self, device: str) -> "Labelled":
        return Labelled(self.X.to(device), self.y.to(device))


class Scaled(nn.Module):
    """From float32 samples in the data's own units to logits."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: nn.Module, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", mean.clone())
        self.register_buffer("deviation", deviation.clone())

    def forward(self, x: Tensor) -> Tensor:
        return self.network((x - self.mean) / self.deviation)


def task_of(data: Dataset, forms: Collection[str] = ("series",)) -> Task:
    """Long and flat arrays of floats, ``(N, channels, steps)``, are series if ``forms`` allows."""
    shape = data.X.shape[1:]
    if data.is_images:
        height, width, channels = shape
        are_series = data.may_be_series and is_series((height, width)) and "series" in forms
        shape = tuple(sorted((height, width))) if are_series else (channels, height, width)
    return Task.for_shape(shape, len(data.classes))


def as_inputs(X: np.ndarray, task: Task) -> Tensor:
    """Rows of `Dataset.X` with their channels first. Bytes stay bytes, to save memory."""
    dtype = np.uint8 if X.dtype == np.uint8 else np.float32
    samples = torch.from_numpy(np.require(X, dtype, ["C", "W"]))
    if task.form == "series":
        return samples[..., 0].mT if X.shape[1] > X.shape[2] else samples[..., 0]
    return samples.permute(0, 3, 1, 2) if task.form == "images" else samples


def check_units(new: Dataset, brightest: np.number) -> None:
    """Pixels of 0 to 1 would all look black to a model of bytes, and the reverse all white."""
    one_is_bytes = (new.X.dtype == np.uint8) != (brightest.dtype == np.uint8)
    if new.is_images and one_is_bytes and (new.X.max() <= 1) != (float(brightest) <= 1):
        raise InputError(
            "Of these images and the training images, one set is bytes from 0 to 255, and the "
            "other floats of at most 1. Give both in the same units."
        )


def as_floats(X: Tensor) -> Tensor:
    """In the usual memory layout, which a user's network may rely on."""
    return X.to(torch.float32, copy=True, memory_format=torch.contiguous_format)


def scaling_of(X: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation of each channel or column."""
    rows = choose_rows(len(X), max(1000, SCALING_VALUES // X[0].numel()), seed=0)
    axes = 0, *range(2, X.ndim)
    deviation, mean = torch.std_mean(X[rows].double(), axes, correction=0, keepdim=True)
    return mean.float().contiguous(), deviation.where(deviation > 0, 1).float().contiguous()


@torch.no_grad()
def logits_of(model: nn.Module, X: Tensor) -> Tensor:
    """In eval mode, wherever the model is; the result is on the CPU."""
    device = next(model.buffers()).device
    batches = X.split(max(BATCH_VALUES // X[0].numel(), 16) * (1 if device.type == "cpu" else 16))
    return torch.cat([model.eval()(as_floats(batch.to(device))).cpu() for batch in batches])


class Marks(NamedTuple):
    """For each sample: whether its class was named, and its Brier loss, from 0 to 2."""

    right: Tensor
    loss: Tensor

    @classmethod
    def of(cls, model: nn.Module, data: Labelled) -> "Marks":
        shares, y = logits_of(model, data.X).softmax(1).nan_to_num(0), data.y.cpu()
        truth = y[:, None] == torch.arange(shares.shape[1])
        return cls(shares.argmax(1) == y, (shares - truth.float()).square().sum(1))

    @property
    def accuracy(self) -> float:
        return int(self.right.sum()) / len(self.right)

    @property
    def merit(self) -> tuple[float, float]:
        """Higher is better. On a small split, equal accuracies are common."""
        return self.accuracy, -float(self.loss.mean())
