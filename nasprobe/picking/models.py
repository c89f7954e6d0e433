"""A network together with the scaling of its inputs, and samples in the layout that it takes."""

import itertools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from entanglement.common import InputError
from entanglement.data import Dataset, choose_rows, is_series
from nasprobe.inputs.tasks import Task

SCALING_VALUES = 10_000_000
BATCH_VALUES = 1 << 17  # a batch this small stays in a core's cache
BATCH_SIZES = 16, 512  # and trees take memory for each sample, however few its values


class Labelled(NamedTuple):
    X: Tensor
    y: Tensor

    @classmethod
    def of(cls, data: Dataset, task: Task) -> "Labelled":
        return cls(
            as_inputs(data.X, task), torch.tensor(data.values if data.has_numbers else data.y)
        )

    def to(self, device: str) -> "Labelled":
        return Labelled(self.X.to(device), self.y.to(device))


class Scaled(nn.Module):
    """From float32 samples in the data's own units to logits, or to numbers in the target's.

    ``scale`` and ``shift`` apply to the network's outputs, where those need any.
    """

    BUFFERS = "mean", "deviation", "scale", "shift"
    mean: Tensor
    deviation: Tensor
    scale: Tensor | None
    shift: Tensor | None

    def __init__(self, network: nn.Module, *buffers: Tensor | None) -> None:
        super().__init__()
        self.network = network
        for name, buffer in itertools.zip_longest(self.BUFFERS, buffers):
            self.register_buffer(name, None if buffer is None else buffer.clone())

    def forward(self, x: Tensor) -> Tensor:
        outputs = self.network((x - self.mean) / self.deviation)
        return outputs if self.scale is None else outputs * self.scale + self.shift


def task_of(data: Dataset, forms: Collection[str] = ("series",)) -> Task:
    """Long and flat arrays of floats, ``(N, channels, steps)``, are series if ``forms`` allows."""
    shape = data.X.shape[1:]
    if data.is_images:
        height, width, channels = shape
        are_series = data.may_be_series and is_series((height, width)) and "series" in forms
        shape = tuple(sorted((height, width))) if are_series else (channels, height, width)
    return Task.for_shape(shape, 1 if data.has_numbers else len(data.classes))


def as_inputs(X: np.ndarray, task: Task) -> Tensor:
    """Rows of `Dataset.X` with their channels first. Bytes stay bytes, to save memory."""
    dtype = np.uint8 if X.dtype == np.uint8 else np.float32
    with np.errstate(over="ignore"):  # `Predictor.answers` names the sample
        samples = torch.from_numpy(np.require(X, dtype, ["C", "W"]))
    if task.form == "series":
        return samples[..., 0].mT if X.shape[1] > X.shape[2] else samples[..., 0]
    return samples.permute(0, 3, 1, 2) if task.form == "images" else samples


def brightest_of(data: Dataset) -> float:
    """The largest value, which is an ``int`` if the values are bytes."""
    return data.X.max().item()


def check_units(new: Dataset, brightest: float) -> None:
    """Pixels of 0 to 1 would all look black to a model of bytes, and the reverse all white."""
    one_is_bytes = (new.X.dtype == np.uint8) != isinstance(brightest, int)
    if new.is_images and one_is_bytes and (new.X.max() <= 1) != (brightest <= 1):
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
def outputs_of(model: nn.Module, X: Tensor) -> Tensor:
    """In eval mode, wherever the model is; the result is on the CPU."""
    device = next(model.buffers(), X).device
    size = int(np.clip(BATCH_VALUES // X[0].numel(), *BATCH_SIZES))
    batches = X.split(size * (1 if device.type == "cpu" else 16))
    return torch.cat([model.eval()(as_floats(batch.to(device))).cpu() for batch in batches])
