"""Quasi-orthogonality: the angles between centred features (Zhou et al., 2022)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from entanglement.common import InputError
from entanglement.measures import centred, directions, pair_cosines
from nasprobe.measures.points import as_points, to_user

ANGLES = ("f_mean", "f_std", "cmean", "cstd", "cmean_all", "cstd_all")


@dataclass(frozen=True)
class AngleStats:
    """Means and standard deviations of angles, in degrees."""

    f_mean: float
    """Between all pairs of samples."""
    f_std: float
    cmean: float | None = None
    """Between each sample and the centroid of its own class."""
    cstd: float | None = None
    cmean_all: float | None = None
    """Between each sample and the centroid of every class."""
    cstd_all: float | None = None


def angle_stats(features: Any, labels: Any = None) -> AngleStats:
    """The angles between centred ``features`` and, given ``labels``, to their class centroids.

    ``features`` is ``(samples, dimensions)``, or a stack of such arrays, which gives arrays.
    Constant features give NaN. The centroid angles need at least two classes, and are
    otherwise ``None``.

    >>> round(angle_stats([[1, 0], [0, 1], [-1, 0], [0, -1]]).f_mean)
    120
    """
    points = as_points(features)
    codes = None
    if labels is not None:
        labels = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
        if labels.shape != points.shape[-2:-1]:
            raise InputError(
                f"labels must hold one value for each of the {points.shape[-2]} samples, "
                f"but their shape is {labels.shape}."
            )
        codes = torch.from_numpy(np.unique(labels, return_inverse=True)[1]).to(points.device)
    return AngleStats(**{name: to_user(value) for name, value in angles(points, codes).items()})


def angles(points: Tensor, labels: Tensor | None) -> dict[str, Tensor]:
    """`angle_stats` on a tensor of ``(..., samples, dimensions)`` and integer labels."""
    points = centred(points)
    units = directions(points)
    found = _mean_and_spread(pair_cosines(units))
    if labels is not None and len(classes := labels.unique()) > 1:
        members = labels[:, None] == classes
        cosines = units @ directions(members.T.to(points.dtype) @ points).mT
        found += _mean_and_spread([(cosines * members).sum(-1)])
        found += _mean_and_spread([cosines.flatten(-2)])
    varies = points.flatten(-2).any(-1)
    return {
        name: torch.where(varies, value, math.nan)
        for name, value in zip(ANGLES, found, strict=False)
    }


def _mean_and_spread(cosine_blocks: Iterable[Tensor]) -> list[Tensor]:
    count, sums, squares = 0, [], []
    for cosines in cosine_blocks:
        radians = cosines.clamp(-1, 1).acos_()
        count += radians.shape[-1]
        sums.append(radians.sum(-1))
        squares.append(radians.square_().sum(-1))
    mean = torch.stack(sums).sum(0) / count
    variance = torch.stack(squares).sum(0) / count - mean**2
    return [mean.rad2deg(), variance.clamp(min=0).sqrt().rad2deg()]
