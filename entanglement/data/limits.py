"""How much is read: the size limit, and the seeded choice of rows that keeps a source under it."""

import math
from collections.abc import Sequence

import numpy as np

from entanglement.common import InputError

MAX_VALUES = 1_000_000_000
BLOCK_VALUES = 1 << 22  # work on a large array goes in blocks of about this many


def check_size(name: str, shape: Sequence[int], remedy: str = "Pass a sample of it.") -> None:
    """Refuse data of this shape if it is past the limit. Call it before reading the data."""
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{name} is too large: {' x '.join(f'{side:,}' for side in shape)} values, "
            f"where the limit is {MAX_VALUES:,}. {remedy}"
        )


def choose_rows(count: int, limit: int | None, seed: int) -> np.ndarray:
    """A seeded random ``limit`` of ``count`` row numbers, in order; all of them with no limit."""
    if limit is None or limit >= count:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))
