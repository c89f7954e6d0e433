"""FisherS: intrinsic dimension from Fisher separability (Albergante, Bac and Zinovyev, 2019)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from entanglement.common.errors import InputError
from nasprobe.measures.points import as_points, centred, directions, pair_cosines, to_user

ALPHAS = np.arange(0.6, 1, 0.02)
CONDITION_NUMBER = 10
REFERENCE_ALPHA = 0.9


def fisher_s(features: Any, *, reference_alpha: float = REFERENCE_ALPHA) -> Any:
    """The dimension of the sphere whose points would be as separable as ``features`` are.

    The leading principal components are whitened and projected onto the unit sphere. With ``p``
    the share of pairs whose cosine reaches ``a``, and ``w = -ln(1 - a²)``, the dimension is
    ``W(w / (2π p² a² (1 - a²))) / w``, for Lambert's ``W``.

    Args:
        features: ``(samples, dimensions)``, or a stack of such arrays, which gives an array.
        reference_alpha: ``a`` is this share of the largest margin that some pair still reaches.
            scikit-dimension uses 0.9; the text of Zhou et al. (2022) says 0.8.

    Returns:
        NaN where every pair is separable, or the features are constant.

    >>> ball = np.random.default_rng(0).normal(size=(2000, 5))
    >>> round(fisher_s(ball))
    5
    """
    if not 0 < reference_alpha <= 1:
        raise InputError(f"reference_alpha must be above 0 and at most 1, not {reference_alpha}.")
    return to_user(fisher_dimension(as_points(features), reference_alpha))


def fisher_dimension(points: Tensor, reference_alpha: float = REFERENCE_ALPHA) -> Tensor:
    """`fisher_s` on a float64 tensor of ``(..., samples, dimensions)``, on its device."""
    units = directions(_whitened(points))
    alphas = torch.from_numpy(ALPHAS).to(points.device)
    closest = torch.stack([block.amax(-1) for block in pair_cosines(units)]).amax(0)
    reached = torch.bucketize(closest, alphas, right=True)
    wanted = reference_alpha * alphas[(reached - 1).clamp(min=0)]
    alpha = alphas[(alphas - wanted[..., None]).abs().argmin(-1)]

    count = points.shape[-2]
    inseparable = sum((block >= alpha[..., None]).sum(-1) for block in pair_cosines(units))
    share = torch.as_tensor(inseparable).double() / math.comb(count, 2)
    slack = 1 - alpha**2
    dimension = _lambert_w(-slack.log() / (2 * math.pi * (share * alpha) ** 2 * slack))
    return torch.where(reached > 0, dimension / -slack.log(), math.nan)


def _whitened(points: Tensor) -> Tensor:
    """The principal components within `CONDITION_NUMBER` of the first, at equal variance."""
    points = centred(points)
    is_wide = points.shape[-1] > points.shape[-2]
    variances, axes = torch.linalg.eigh(points @ points.mT if is_wide else points.mT @ points)
    kept = variances > variances[..., -1:] / CONDITION_NUMBER
    components = axes if is_wide else points @ axes * variances.rsqrt()[..., None, :]
    most_kept = max(1, int(kept.sum(-1).max()))
    return torch.where(kept[..., None, :], components, 0)[..., -most_kept:]


def _lambert_w(value: Tensor) -> Tensor:
    """Solve ``w exp(w) = value``, for positive values, by Newton's method on its logarithm."""
    root = value.log1p()
    for _ in range(5):
        root = root * (1 + (value / root).log()) / (1 + root)
    return root
