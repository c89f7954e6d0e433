"""What a layer's input looks like, from maps shaped ``(..., samples, height, width, channels)``."""

import math

import torch
from torch import Tensor

from nasprobe.measures.activations import TINY, Activations, log_volume

SILENT = 0.01  # of the variance


def map_readings(maps: Tensor) -> dict[str, Tensor]:
    """The last sample is the perturbed twin of the first. docs/method.md defines each reading."""
    found, axes = Activations.of(maps), (-4, -3, -2, -1)
    samples, squares = maps[..., :-1, :, :, :], found.maps.square()
    variance = squares.mean(axes) + TINY
    standard = squares.div_(spread := variance[..., None, None, None, None])
    return {
        "channel_volume": found.channel_isotropy(),
        "spatial_volume": spatial_volume(found.maps),
        "sensitivity": ((found.moved + TINY) / variance).log() / 2,
        "log_variance": variance.log(),
        "log_kurtosis": (standard.square_().mean(axes) + TINY).log(),
        "silent_share": (samples.square() < SILENT * spread).float().mean(axes),
        "sample_share": found.maps.mean((-3, -2)).square().mean((-2, -1)) / variance,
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
    return log_volume((points @ points.mT).double())
