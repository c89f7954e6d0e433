"""FisherS: intrinsic dimension from Fisher separability (Albergante, Bac and Zinovyev, 2019)."""

import math

import numpy as np
import torch
from torch import Tensor

from entanglement.measures.products import centred, directions, pair_cosines

ALPHAS = np.arange(0.6, 1, 0.02)
CONDITION_NUMBER = 10
REFERENCE_ALPHA = 0.9


def fisher_dimension(points: Tensor, reference_alpha: float = REFERENCE_ALPHA) -> Tensor:
    """The estimate for a float64 tensor of ``(..., samples, dimensions)``, on its device."""
    units = directions(_whitened(points))
    alphas = torch.from_numpy(ALPHAS).to(points.device)
    closest = torch.stack([block.amax(-1) for block in pair_cosines(units)]).amax(0)
    reached = torch.bucketize(closest, alphas, right=True)
    wanted = reference_alpha * alphas[(reached - 1).clamp(min=0)]
    alpha = alphas[(alphas - wanted[..., None]).abs().argmin(-1)]

    count = points.shape[-2]
    inseparable = sum((block >= alpha[..., None]).sum(-1) for block in pair_cosines(units))
    share = torch.as_tensor(inseparable).double() / math.comb(count, 2)
    return torch.where(reached > 0, _sphere_dimension(share, alpha), math.nan)


def most_fisher_dimension(samples: int) -> float:
    """The most that so many samples can show: just one pair is inseparable, at the least margin."""
    share, alpha = torch.tensor([1 / math.comb(samples, 2), ALPHAS[0]], dtype=torch.float64)
    return _sphere_dimension(share, alpha).item()


def _sphere_dimension(share: Tensor, alpha: Tensor) -> Tensor:
    slack = 1 - alpha**2
    return _lambert_w(-slack.log() / (2 * math.pi * (share * alpha) ** 2 * slack)) / -slack.log()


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
