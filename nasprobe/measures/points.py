"""Clouds of points: checking a user's, and walking over the cosines between their pairs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from entanglement.common.errors import InputError

# Cosines held at once: on a CPU few enough to stay in cache, on a GPU enough to fill the card.
CPU_BLOCK = 2**17
GPU_BLOCK = 2**27


def as_points(features: Any) -> Tensor:
    """A user's ``(samples, dimensions)`` array, or a stack of them, as a float64 tensor."""
    if not isinstance(features, Tensor):
        try:
            features = torch.from_numpy(np.array(features, dtype=np.float64))
        except (TypeError, ValueError) as error:
            raise InputError(f"features must be an array of numbers ({error}).") from error
    if features.ndim < 2 or features.shape[-2] < 2 or features.numel() == 0:
        raise InputError(
            "features must have the shape (samples, dimensions), with at least 2 samples, "
            f"not {tuple(features.shape)}."
        )
    if not features.isfinite().all():
        raise InputError("features hold NaN or infinity. Remove those samples.")
    return features.detach().double()


def centred(points: Tensor) -> Tensor:
    # Shifting by one sample first makes constant features exactly zero, not rounding noise.
    shifted = points - points[..., :1, :]
    return shifted - shifted.mean(-2, keepdim=True)


def directions(points: Tensor) -> Tensor:
    """Unit vectors. A point at the origin has no direction and stays there."""
    return torch.nn.functional.normalize(points, dim=-1, eps=torch.finfo(points.dtype).tiny)


def pair_cosines(units: Tensor) -> Iterator[Tensor]:
    """Yield the cosine of each unordered pair once, in blocks shaped ``(..., pairs)``."""
    count = units.shape[-2]
    block = GPU_BLOCK if units.is_cuda else CPU_BLOCK
    rows = max(2, min(count, block // units[..., 0].numel()))
    for start in range(0, count, rows):
        near, far = units[..., start : start + rows, :], units[..., start + rows :, :]
        size = near.shape[-2]
        if size > 1:
            first, second = torch.triu_indices(size, size, 1, device=units.device)
            yield (near @ near.mT).flatten(-2).index_select(-1, first * size + second)
        if far.numel():
            yield (near @ far.mT).flatten(-2)


def to_user(values: Tensor) -> Any:
    """A float for one cloud, a NumPy array for a stack of them."""
    return values.item() if values.ndim == 0 else values.cpu().numpy()
