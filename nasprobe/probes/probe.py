"""What the geometry methods need from a group of networks."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from nasprobe.measures.activations import Activations, linearity

# A cell space repeats one cell, so a few small images in its first stage stand for the whole.
CELL_IMAGES = 4
CELL_PIXELS = 16
CELL_FEATURE_PIXELS = 8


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
    growth = after.sensitivity() - before.sensitivity()
    measures = after.isotropy(), linearity(before, after), growth, layer_fullness
    return BlockMeasures(*torch.broadcast_tensors(*measures))


class Probe(ABC):
    """A group of working networks. Results are shaped ``(networks, draws, ...)``."""

    is_connected = True
    """False if running the one network showed that its output ignores its input."""

    @abstractmethod
    def live_sizes(self) -> list[tuple[int, int]]:
        """Each network's parameters and multiply-adds, without those that reach no output."""

    @abstractmethod
    def blocks(self, draws: range, limit: int | None = None) -> BlockMeasures:
        """The mean over blocks; in a cell space, over at most ``limit`` of the first stage."""

    @abstractmethod
    def features(self, draws: range, full_size: bool) -> Tensor:
        """``(networks, draws, samples, dimensions)``: what the classifier would be given."""
