"""What the samples' inner products give: distances, cosines and leave-one-out errors."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

# Cosines held at once: on a CPU few enough to stay in cache, on a GPU enough to fill it.
CPU_BLOCK = 2**17
GPU_BLOCK = 2**27


def squared_lengths(X: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X, dtype=np.float64)


def squared_distances(A: np.ndarray, B: np.ndarray | None = None) -> np.ndarray:
    """From each row of ``A`` to each of ``B``, by default ``A`` itself, in their precision."""
    # Centring keeps the rounding in proportion to the samples' spread, wherever they lie.
    centre = A.mean(axis=0) if B is None else (A.mean(axis=0) + B.mean(axis=0)) / 2
    A = A - centre
    B = A if B is None else B - centre
    squares = A @ B.T
    squares *= -2
    squares += np.vecdot(A, A)[:, None]
    squares += np.vecdot(B, B)
    if B is A:
        np.fill_diagonal(squares, 0)
    return squares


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


def left_out_errors(
    values: Any, vectors: Any, targets: Any, penalties: Iterable[float]
) -> list[float]:
    """The sum of the squared errors under each penalty, as ``RidgeCV`` finds it.

    ``values`` and ``vectors`` are the eigenpairs of the samples' inner products, of which those
    that are 0 may be missing. ``targets`` has a row for each sample. All are arrays, or tensors.
    """
    rotated, squares, errors = vectors.T @ targets, vectors**2, []
    for penalty in penalties:
        kept = values / (values + penalty)
        residuals = (targets - vectors @ (kept[:, None] * rotated)) / (1 - squares @ kept)[:, None]
        errors.append(float((residuals**2).sum()))
    return errors
