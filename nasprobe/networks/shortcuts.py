"""Other arguments for a layer's operation, on which it runs faster."""

import functools
import math

import torch
from torch import Tensor

from nasprobe.networks.initialisation import kaiming_from_bank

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


def laid_out(args: tuple) -> tuple:
    """A convolution's, with the channels last in memory, as its output then is too.

    Norms and pooling run four to eight times as fast on that. But the weight must be reordered.
    """
    inputs, weight = args[:2]
    if inputs.ndim != 4:
        return args
    if inputs.numel() < weight.numel():
        return inputs.contiguous(), *args[1:]
    return inputs.to(memory_format=torch.channels_last), *args[1:]
