"""Kaiming draws that depend on the seed, the draw and the weight's place, and on nothing else.

Two networks get the same weight wherever they have the same layer in the same place. That makes
scores independent of order, and takes much of the noise out of their differences.
"""

import functools
import hashlib
import math
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

KAIMING_GAIN = math.sqrt(2)


def generator(*key: object) -> torch.Generator:
    """A CPU generator of its own for each key, so that every device sees the same numbers."""
    digest = hashlib.blake2b(repr(key).encode(), digest_size=8).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest, "little"))


@contextmanager
def own_random_state(seed: int = 0) -> Iterator[None]:
    """For code that draws from torch's global generator: seed it, then give the caller's back."""
    with _global_generator_lock(os.getpid()), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@functools.cache
def _global_generator_lock(process: int) -> AbstractContextManager:
    """Threads take turns. A forked process gets a new lock, since it may inherit one held."""
    return threading.RLock()


def kaiming_uniform(shape: tuple[int, ...], gain: float, source: torch.Generator) -> Tensor:
    bound = gain * math.sqrt(3 / math.prod(shape[1:]))
    return torch.empty(shape, dtype=torch.float32, device="cpu").uniform_(
        -bound, bound, generator=source
    )


@dataclass(frozen=True)
class Draws:
    """Some re-initialisations, numbered, to be run side by side."""

    seed: int
    numbers: range
    gain: float = KAIMING_GAIN
    device: str = "cpu"

    def __len__(self) -> int:
        return len(self.numbers)

    def weight(self, place: str, shape: tuple[int, ...]) -> Tensor:
        """Each draw's convolution kernel, joined along the output channels."""
        return _kernels(self, place, shape)


@functools.lru_cache(maxsize=512)  # a few times the 187 places of NAS-Bench-201
def _kernels(draws: Draws, place: str, shape: tuple[int, ...]) -> Tensor:
    kernels = [
        kaiming_uniform(shape, draws.gain, generator(draws.seed, number, place, shape))
        for number in draws.numbers
    ]
    return torch.cat(kernels).to(draws.device, memory_format=torch.channels_last)
