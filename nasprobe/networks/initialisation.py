"""What each parameter starts from, so that nothing of the weights a model came with is left.

Kaiming weights depend on the seed, the initialisation and their place, and on nothing else.
Two networks get the same weight wherever they have the same layer in the same place. That makes
scores independent of order, and takes much of the noise out of their differences.
"""

import functools
import hashlib
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from nasprobe.inputs.tasks import Shape

KAIMING_GAIN = math.sqrt(2)
BANK_SIZE = 1_048_573  # a prime, so that no two rows of a weight read the same stretch of it
ROW_STEP = 251
EMBEDDING_DEVIATION = 0.02
ALMOST_ZERO = 1e-6
PRELU_SLOPE = 0.25

Kaiming = Callable[[Shape, float, int, int, str], Tensor]


def generator(*key: object) -> torch.Generator:
    """A CPU generator of its own for each key, so that every device sees the same numbers."""
    return torch.Generator().manual_seed(_number_of(key))


def _number_of(key: tuple) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest(), "little")


def kaiming_uniform(shape: Shape, gain: float, seed: int, init: int, place: str) -> Tensor:
    bound = gain * math.sqrt(3 / math.prod(shape[1:]))
    weight = torch.empty(shape, dtype=torch.float32, device="cpu")
    return weight.uniform_(-bound, bound, generator=generator(seed, init, place, shape))


def kaiming_from_bank(shape: Shape, gain: float, seed: int, init: int, place: str) -> Tensor:
    """The same distribution, copied from a ring of random numbers, which spares drawing them."""
    bound = gain * math.sqrt(3 / math.prod(shape[1:]))
    start = _number_of((init, place, shape)) % BANK_SIZE
    stretch = _bank(seed)[start : start + BANK_SIZE]
    if (size := math.prod(shape)) <= BANK_SIZE:
        return (stretch[:size] * bound).view(shape)
    weight = stretch.new_empty(shape)
    for part in weight.view(-1).split(BANK_SIZE):
        torch.mul(stretch[: len(part)], bound, out=part)
    return weight


class Block(NamedTuple):
    """Where a layer's weights lie, if those of its whole stage are seen as one matrix."""

    stage: int
    row: int
    column: int
    fan_in: int = 0
    """With that of the layers that read the other slices of the same values."""


def kaiming_by_stage(
    blocks: Mapping[str, Block], shape: Shape, gain: float, seed: int, init: int, place: str
) -> Tensor:
    """A weight's block of one endless random matrix for its stage.

    So a layer that is renamed or cut into slices gets the same weights, and a wider one gets more.
    """
    rows, fan_in = shape[0], math.prod(shape[1:])
    if place not in blocks or rows * ROW_STEP + fan_in > BANK_SIZE:
        return kaiming_from_bank(shape, gain, seed, init, place)
    stage, row, column, whole_fan_in = blocks[place]
    start = (_number_of((init, stage)) + row * ROW_STEP + column) % BANK_SIZE
    block = _bank(seed).as_strided((rows, fan_in), (ROW_STEP, 1), start)
    bound = gain * math.sqrt(3 / max(fan_in, whole_fan_in))
    return torch.mul(block, bound, out=block.new_empty(block.shape)).view(shape)


@functools.lru_cache(maxsize=2)
@torch.inference_mode(False)
def _bank(seed: int) -> Tensor:
    values = torch.empty(BANK_SIZE, dtype=torch.float32, device="cpu")
    return values.uniform_(-1, 1, generator=generator(seed, "bank")).repeat(2)


def is_matrix(module: nn.Module, name: str, shape: Shape) -> bool:
    """Whether it mixes channels, and is not a scale, a shift or a token."""
    if len(shape) < 2 or isinstance(module, nn.LayerNorm | nn.RMSNorm):
        return False
    if isinstance(module, nn.Linear | _ConvNd | nn.RNNBase):
        return True
    is_flat = sum(side > 1 for side in shape) < 2
    return not is_flat and ("weight" in name or shape[0] > 1)


def is_kept(module: nn.Module, name: str, values: Tensor) -> bool:
    """An integer, or a constant such as a layer scale, is part of the design."""
    if not (values.is_floating_point() or values.is_complex()):
        return True
    if "weight" in name or "bias" in name or is_matrix(module, name, values.shape):
        return False
    return bool((values == values.flatten()[:1]).all())


def constant_start(module: nn.Module, name: str, values: Tensor) -> Tensor | None:
    """The value of a parameter that is the same in every initialisation, or None if random."""
    if is_matrix(module, name, values.shape):
        return None
    if values.is_floating_point() and ("weight" in name or "bias" in name):
        level = 0.0 if "bias" in name else PRELU_SLOPE if isinstance(module, nn.PReLU) else 1.0
        return torch.full(values.shape, level, dtype=torch.float32, device="cpu")
    if not is_kept(module, name, values):
        return None  # a placeholder, or values that were drawn or trained
    if not values.is_floating_point():
        return values.detach()
    # A branch whose scale starts at zero will learn, so it must not look dead.
    return values.detach().float().masked_fill(values == 0, ALMOST_ZERO)


def small_normal(shape: Shape, gain: float, seed: int, init: int, place: str) -> Tensor:
    source = generator(seed, init, place, shape)
    return EMBEDDING_DEVIATION * torch.randn(shape, generator=source, dtype=torch.float32)
