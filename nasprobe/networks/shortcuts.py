"""Other arguments for a layer's operation, on which it runs faster."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from nasprobe.networks.graph import Node
from nasprobe.networks.initialisation import kaiming_from_bank
from nasprobe.networks.operations import Operation

RANK = 8
LEAST_CHANNELS = 3 * RANK
LEAST_PRODUCTS = 2**19  # fewer take no longer than a second operation does
WEIGHT_PLACES = {"convolution": 1, "mm": 1, "addmm": 2}


def sketched(args: tuple, place: int) -> tuple:
    """A wide layer at a low rank, for a pass that only follows where values go.

    The channels are mixed down to a few, which meet a part of the random weight at ``place``.
    Each output then depends on the same inputs as before, and has the same scale.
    """
    inputs, weight = args[place - 1 : place + 1]
    channels, is_convolution = inputs.shape[1], weight.ndim > 2
    if (
        channels < LEAST_CHANNELS
        or inputs.numel() // channels * weight.numel() < LEAST_PRODUCTS
        or not inputs.dtype == weight.dtype == torch.float32
        or 0 in weight.stride()
        or (is_convolution and (args[6] or args[8] > 1))  # transposed, or in groups
    ):
        return args
    narrow = (inputs.movedim(1, -1) @ _mixer(channels, inputs.device)).movedim(-1, 1)
    shape = (len(weight), RANK, *weight.shape[2:]) if is_convolution else (RANK, weight.shape[1])
    part = weight.as_strided([math.prod(shape)], [1]).view(shape)
    return *args[: place - 1], narrow, part, *args[place + 1 :]


@functools.lru_cache(maxsize=256)
def _mixer(channels: int, device: torch.device) -> Tensor:
    return kaiming_from_bank((channels, RANK), 1, 0, 0, "mixer").to(device)


@dataclass
class Layout:
    """Images with their channels last in memory, where norms and pooling run 4 to 8 times as fast.

    A model may count on the usual layout, so the passes in which it ``is_tried`` watch for that.
    """

    is_on: bool
    is_tried: bool
    is_watched: bool = False
    """Whether it is being tried, and has been applied."""
    may_matter: bool = False
    _copied: set[Node] = field(default_factory=set)

    def laid_out(self, args: tuple) -> tuple:
        """A convolution's arguments. Its output follows its input."""
        inputs, weight = args[:2]
        if not self.is_on or inputs.ndim != 4:
            return args
        if inputs.numel() < weight.numel() and not self.is_tried:  # the weight must be reordered
            return inputs.contiguous(), *args[1:]
        self.is_watched = self.is_tried
        return inputs.to(memory_format=torch.channels_last), *args[1:]

    def watch(self, kind: Operation, args: tuple, node_of: Callable[[Tensor], Node]) -> None:
        """The layout decides whether ``reshape`` copies, and so what a later write reaches."""
        if kind.name == "clone":
            self._copied.add(node_of(args[0]))
        elif kind.name == "as_strided":
            self.may_matter |= not kind.is_in_place
        elif kind.is_in_place and isinstance(target := args[0], Tensor):
            node = node_of(target)
            is_reshaped = len(node.shape) == 4 and target.shape != node.shape
            self.may_matter |= is_reshaped or node.operation == "clone" or node in self._copied
