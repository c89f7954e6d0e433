"""The geometry of a cloud of features: its FisherS dimension, and the angles between them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from entanglement.common import InputError
from entanglement.measures import (
    REFERENCE_ALPHA,
    centred,
    directions,
    fisher_dimension,
    pair_cosines,
)

ANGLES = ("f_mean", "f_std", "cmean", "cstd", "cmean_all", "cstd_all")


def fisher_s(features: Any, *, reference_alpha: float = REFERENCE_ALPHA) -> Any:
    """The dimension of the sphere whose points would be as separable as ``features`` are.

    The leading principal components are whitened and projected onto the unit sphere. With ``p``
    the share of pairs whose cosine reaches ``a``, and ``w = -ln(1 - a²)``, the dimension is
    ``W(w / (2π p² a² (1 - a²))) / w``, for Lambert's ``W`` (Albergante, Bac and Zinovyev, 2019).

    Args:
        features: ``(samples, dimensions)``, or a stack of such arrays, which gives an array.
        reference_alpha: ``a`` is this share of the largest margin that some pair still reaches.
            scikit-dimension uses 0.9; the text of Zhou et al. (2022) says 0.8.

    Returns:
        NaN where every pair is separable, or the features are constant.

    Examples:
        >>> import numpy as np
        >>> ball = np.random.default_rng(0).normal(size=(2000, 5))
        >>> round(fisher_s(ball))
        5
    """
    return _to_user(fisher_dimension(_as_points(features), check_alpha(reference_alpha)))


def check_alpha(value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"reference_alpha must be above 0 and at most 1, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class AngleStats:
    """Means and standard deviations of angles, in degrees (Zhou et al., 2022)."""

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

    Examples:
        >>> round(angle_stats([[1, 0], [0, 1], [-1, 0], [0, -1]]).f_mean)
        120
    """
    points = _as_points(features)
    codes = None
    if labels is not None:
        labels = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
        if labels.shape != points.shape[-2:-1]:
            raise InputError(
                f"labels must hold one value for each of the {points.shape[-2]} samples, "
                f"but their shape is {labels.shape}."
            )
        codes = torch.from_numpy(np.unique(labels, return_inverse=True)[1]).to(points.device)
    return AngleStats(**{name: _to_user(value) for name, value in angles(points, codes).items()})


def angles(points: Tensor, labels: Tensor | None) -> dict[str, Tensor]:
    """`angle_stats` on a tensor of ``(..., samples, dimensions)`` and integer labels."""
    points = centred(points)
    units = directions(points)
    measures = _mean_and_spread(pair_cosines(units))
    if labels is not None and len(classes := labels.unique()) > 1:
        members = labels[:, None] == classes
        cosines = units @ directions(members.T.to(points.dtype) @ points).mT
        measures += _mean_and_spread([(cosines * members).sum(-1)])
        measures += _mean_and_spread([cosines.flatten(-2)])
    varies = points.flatten(-2).any(-1)
    return {
        name: torch.where(varies, value, math.nan)
        for name, value in zip(ANGLES, measures, strict=False)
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


def _as_points(features: Any) -> Tensor:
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


def _to_user(values: Tensor) -> Any:
    """A float for one cloud, a NumPy array for a stack of them."""
    return values.item() if values.ndim == 0 else values.cpu().numpy()
