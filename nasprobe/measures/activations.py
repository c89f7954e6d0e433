"""How activations fill their space, and what a block does to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

CHANNELS = 16
POINTS_PER_DIMENSION = 4
LEAST_PATCHES = 2 * 4 * CHANNELS  # two for each dimension
EIGENVALUE_FLOOR = 0.01
RIDGE = 1e-4  # only keeps the least-squares problem solvable
TINY = 1e-30
SILENT = 0.01  # of the variance


@dataclass(eq=False)
class Activations:
    """One layer's centred output, shaped ``(..., images, height, width, channels)``.

    ``first`` is the first image's output before centring, and ``perturbed`` its perturbed copy's.
    """

    maps: Tensor
    first: Tensor
    perturbed: Tensor

    @classmethod
    def of(cls, maps: Tensor) -> "Activations":
        """From the output for a batch whose last image is a perturbed copy of its first."""
        kept = maps[..., :-1, :, :, :]
        centred = kept - kept.mean((-4, -3, -2), keepdim=True)
        return cls(centred, maps.select(-4, 0), maps.select(-4, -1))

    def __getitem__(self, rows: slice) -> "Activations":
        """Of the first axis. What is costly is computed once for all such parts."""
        part = Activations(self.maps[rows], self.first[rows], self.perturbed[rows])
        part.covariance, part.sensitivity = self.covariance[rows], self.sensitivity[rows]
        return part

    @cached_property
    def moved(self) -> Tensor:
        """The mean squared change that the perturbation caused."""
        return (self.perturbed - self.first).square_().mean((-3, -2, -1))

    @property
    def points(self) -> Tensor:
        return self.maps.flatten(-4, -2)

    @cached_property
    def supported_points(self) -> Tensor:
        """The points, in as many channels as their number can support."""
        return spaced(self.points, max(1, self.points.shape[-2] // POINTS_PER_DIMENSION))

    @cached_property
    def covariance(self) -> Tensor:
        return _gram(self.supported_points).double()

    @cached_property
    def scatter(self) -> Tensor:
        return _trace(self.covariance)

    @cached_property
    def sensitivity(self) -> Tensor:
        """The log of how far the perturbation moves the maps, relative to their spread."""
        spread = self.scatter / self.supported_points.shape[-2:].numel()
        return ((self.moved + TINY) / (spread + TINY)).log() / 2

    def pooled_to(self, size: Sequence[int]) -> "Activations":
        """Averaged to another height and width."""
        if self.maps.shape[-3:-1] == size:
            return self
        planes = self.maps.movedim(-1, -3)
        pooled = functional.adaptive_avg_pool2d(planes.flatten(0, -4), (size[0], size[1]))
        return replace(self, maps=pooled.unflatten(0, planes.shape[:-3]).movedim(-3, -1))

    def channel_isotropy(self) -> Tensor:
        """`log_volume` of single positions."""
        supported = max(1, self.points.shape[-2] // POINTS_PER_DIMENSION)
        return log_volume(_gram(spaced(self.points, min(CHANNELS, supported))))

    def isotropy(self) -> Tensor:
        """`log_volume` of 2x2 patches, or of single positions where patches would be too few."""
        images, height, width = self.maps.shape[-4:-1]
        if images * (height // 2) * (width // 2) < LEAST_PATCHES:
            return self.channel_isotropy()
        maps = spaced(self.maps[..., : height // 2 * 2, : width // 2 * 2, :], CHANNELS)
        patches = maps.unflatten(-2, (-1, 2)).unflatten(-4, (-1, 2)).transpose(-4, -3)
        return log_volume(_gram(patches.flatten(-3).flatten(-4, -2)))


def log_volume(covariance: Tensor) -> Tensor:
    """The mean log eigenvalue, after scaling their mean to 1 and adding `EIGENVALUE_FLOOR`.

    It is about 0 for a round cloud, and ``ln(EIGENVALUE_FLOOR)`` for one with no extent.
    """
    scaled = _unit_mean_diagonal(covariance)
    scaled.diagonal(0, -2, -1).add_(EIGENVALUE_FLOOR)
    # The matrix is symmetric, and LAPACK takes its transpose without reordering it.
    return 2 * torch.linalg.cholesky_ex(scaled.mT).L.diagonal(0, -2, -1).log().mean(-1).double()


def linearity(before: Activations, after: Activations) -> Tensor:
    """The share of the variance of ``after`` that a linear map of ``before`` explains.

    Positions are the samples. It is the adjusted R², so that wide layers gain nothing by chance.
    """
    before = before.pooled_to(after.maps.shape[-3:-1])
    inputs, outputs = before.supported_points, after.supported_points
    covariance = _unit_mean_diagonal(before.covariance)
    covariance.diagonal(0, -2, -1).add_(RIDGE)
    cross = (inputs.mT @ outputs).double()
    weights = torch.linalg.solve_triangular(
        torch.linalg.cholesky_ex(covariance).L, cross, upper=False
    )
    count, channels = inputs.shape[-2:]
    variances = before.scatter / channels * after.scatter
    unexplained = 1 - weights.square().sum((-2, -1)) / (variances + TINY)
    return (1 - unexplained * (count - 1) / max(1, count - 1 - channels)).clamp(0, 1)


def _gram(points: Tensor) -> Tensor:
    return points.mT @ points


def _trace(matrix: Tensor) -> Tensor:
    return matrix.diagonal(0, -2, -1).sum(-1)


def _unit_mean_diagonal(matrix: Tensor) -> Tensor:
    return matrix * (matrix.shape[-1] / (_trace(matrix) + TINY))[..., None, None]


def spaced(values: Tensor, count: int) -> Tensor:
    """At most ``count`` evenly spaced channels."""
    channels = values.shape[-1]
    if channels <= count:
        return values
    return values.index_select(-1, torch.arange(count, device=values.device) * channels // count)


def map_statistics(maps: Tensor) -> dict[str, Tensor]:
    """The last sample is a perturbed copy of the first. docs/method.md defines each statistic."""
    activations, axes = Activations.of(maps), (-4, -3, -2, -1)
    samples, squares = maps[..., :-1, :, :, :], activations.maps.square()
    variance = squares.mean(axes) + TINY
    standard = squares.div_(spread := variance[..., None, None, None, None])
    return {
        "channel_volume": activations.channel_isotropy(),
        "spatial_volume": spatial_volume(activations.maps),
        "sensitivity": ((activations.moved + TINY) / variance).log() / 2,
        "log_variance": variance.log(),
        "log_kurtosis": (standard.square_().mean(axes) + TINY).log(),
        "silent_share": (samples.square() < SILENT * spread).float().mean(axes),
        "sample_share": activations.maps.mean((-3, -2)).square().mean((-2, -1)) / variance,
    }


def spatial_volume(centred: Tensor) -> Tensor:
    """`log_volume` of a channel's values at 2x2 neighbouring positions; two, along a sequence.

    It is 0 where neighbours are unrelated, and NaN where there is only one position.
    """
    height, width = centred.shape[-3:-1]
    down, across = min(height, 2), min(width, 2)
    if down * across == 1:
        return centred.new_full(centred.shape[:-4], math.nan)
    even = centred[..., : height // down * down, : width // across * across, :]
    corners = [even[..., y::down, x::across, :] for y in range(down) for x in range(across)]
    points = torch.stack(corners, -5).flatten(-4)
    return log_volume(_gram(points.mT))
