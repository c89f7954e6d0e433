"""What the geometry methods need from a group of networks."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nasprobe.inputs.batches import Batch, count, leading, map_samples, take
from nasprobe.inputs.samples import vocabulary_of
from nasprobe.measures.activations import Activations, linearity
from nasprobe.networks.weights import generator
from nasprobe.protocol import Protocol

# A cell space repeats one cell, so a few small images in its first stage stand for the whole.
CELL_IMAGES = 4
CELL_PIXELS = 16
CELL_FEATURE_PIXELS = 8
PERTURBATION = 0.01  # small enough to stay in the linear regime, large enough for float32


class BlockMeasures(NamedTuple):
    """What one block does, or the weighted mean over several."""

    isotropy: Tensor
    linearity: Tensor
    growth: Tensor
    fullness: Tensor
    """The sum of `fullness` over the block's weight layers."""


def fullness(layer_input: Activations) -> Tensor:
    """From 0 to about 1: the squared geometric mean of the input's scaled eigenvalues."""
    return (2 * layer_input.channel_isotropy()).exp()


def measure_block(before: Activations, after: Activations, layer_fullness: Tensor) -> BlockMeasures:
    growth = after.sensitivity - before.sensitivity
    measures = after.isotropy(), linearity(before, after), growth, layer_fullness
    return BlockMeasures(*torch.broadcast_tensors(*measures))


def with_twin(inputs: Batch, samples: int, seed: int, number: int) -> Batch:
    """The samples of draw ``number``, then a perturbed twin of the first of them."""
    samples = min(samples, count(inputs))
    rows = (number * samples + torch.arange(samples + 1) % samples) % count(inputs)
    batch, source = take(inputs, rows), generator(seed, number, "twin")

    def perturb(values: Tensor) -> None:
        if values.is_floating_point():
            noise = torch.randn(values[-1:].shape, dtype=values.dtype, generator=source)
            values[-1:] += PERTURBATION * noise

    map_samples(perturb, batch)
    if vocabulary_of(batch) and (ids := leading(batch)).ndim == 2:
        place = ids.shape[1] // 4  # an id can't be moved a little, so one early token is replaced
        ids[-1, place] = ids.min() if ids[-1, place] == ids.max() else ids.max()
    return batch


class Probe(ABC):
    """A group of networks. Results are shaped ``(networks, draws, ...)``."""

    protocol: Protocol
    has_blocks = True
    """If false, it is one network that is read by its layers."""

    @abstractmethod
    def live_sizes(self) -> list[tuple[int, int]]:
        """Each network's parameters and multiply-adds, without those that reach no output."""

    @abstractmethod
    def blocks(self, draws: range, limit: int | None = None) -> BlockMeasures:
        """The mean over blocks; in a cell space, over at most ``limit`` of the first stage."""

    @abstractmethod
    def features(self, draws: range, full_size: bool) -> Tensor:
        """``(networks, draws, samples, dimensions)``: what the classifier would be given."""

    def facts(self) -> dict[str, Any]:
        """What was learnt on the way about the one network, for its result."""
        return {}
