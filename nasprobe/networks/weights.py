"""Kaiming draws that depend on the seed, the draw and the weight's place, and on nothing else.

Two networks get the same weight wherever they have the same layer in the same place. That makes
scores independent of order, and takes much of the noise out of their differences.
"""

import functools
import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from nasprobe.inputs.tasks import Shape

KAIMING_GAIN = math.sqrt(2)
BANK_SIZE = 1_048_573  # a prime, so that no two rows of a weight read the same stretch of it
ROW_STEP = 251


def generator(*key: object) -> torch.Generator:
    """A CPU generator of its own for each key, so that every device sees the same numbers."""
    return torch.Generator().manual_seed(_number_of(key))


def _number_of(key: tuple) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest(), "little")


def kaiming_uniform(shape: Shape, gain: float, seed: int, number: int, place: str) -> Tensor:
    bound = gain * math.sqrt(3 / math.prod(shape[1:]))
    weight = torch.empty(shape, dtype=torch.float32, device="cpu")
    return weight.uniform_(-bound, bound, generator=generator(seed, number, place, shape))


def kaiming_from_bank(shape: Shape, gain: float, seed: int, number: int, place: str) -> Tensor:
    """The same distribution, copied from a ring of random numbers, which spares drawing them."""
    bound = gain * math.sqrt(3 / math.prod(shape[1:]))
    start = _number_of((number, place, shape)) % BANK_SIZE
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
    blocks: Mapping[str, Block], shape: Shape, gain: float, seed: int, number: int, place: str
) -> Tensor:
    """A weight's block of one endless random matrix for its stage.

    So a layer that is renamed or cut into slices gets the same weights, and a wider one gets more.
    """
    rows, fan_in = shape[0], math.prod(shape[1:])
    if place not in blocks or rows * ROW_STEP + fan_in > BANK_SIZE:
        return kaiming_from_bank(shape, gain, seed, number, place)
    stage, row, column, whole_fan_in = blocks[place]
    start = (_number_of((number, stage)) + row * ROW_STEP + column) % BANK_SIZE
    block = _bank(seed).as_strided((rows, fan_in), (ROW_STEP, 1), start)
    return (block.contiguous() * (gain * math.sqrt(3 / max(fan_in, whole_fan_in)))).view(shape)


@functools.lru_cache(maxsize=2)
@torch.inference_mode(False)
def _bank(seed: int) -> Tensor:
    values = torch.empty(BANK_SIZE, dtype=torch.float32, device="cpu")
    return values.uniform_(-1, 1, generator=generator(seed, "bank")).repeat(2)


@dataclass(frozen=True)
class Draws:
    """Some re-initialisations, numbered, to be run side by side."""

    seed: int
    numbers: range
    gain: float = KAIMING_GAIN
    device: str = "cpu"

    def __len__(self) -> int:
        return len(self.numbers)

    def weight(self, place: str, shape: Shape) -> Tensor:
        """Each draw's convolution kernel, joined along the output channels."""
        return _kernels(self, place, shape)


@functools.lru_cache(maxsize=512)  # a few times the 187 places of NAS-Bench-201
def _kernels(draws: Draws, place: str, shape: Shape) -> Tensor:
    kernels = [kaiming_uniform(shape, draws.gain, draws.seed, n, place) for n in draws.numbers]
    return torch.cat(kernels).to(draws.device, memory_format=torch.channels_last)
