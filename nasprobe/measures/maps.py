"""What a layer's input looks like, from maps shaped ``(..., samples, height, width, channels)``."""

import math

import torch
from torch import Tensor

from nasprobe.measures.activations import TINY, Activations, log_volume

SILENT = 0.01  # of the variance
UNMOVED = 1e-9  # a squared difference below this share of the mean square is rounding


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


def changed_share(values: Tensor, samples: int) -> float:
    """The share of the first sample's values in which the second differs, in any layout.

    Rows of different samples differ everywhere, so the layout that changes least is the real one.
    """
    if values.layout is not torch.strided or not values.numel():
        return 1.0
    shape = values.shape
    if shape[:1] == (samples,) and samples not in shape[1:]:
        layouts = [values]
    else:
        folded = [(axis, side // samples) for axis, side in enumerate(shape) if not side % samples]
        layouts = [values.unflatten(a, (samples, n)).movedim(a, 0) for a, n in folded]
        layouts += [values.unflatten(a, (n, samples)).movedim(a + 1, 0) for a, n in folded if n > 1]
    shares = [1.0]
    for layout in layouts:
        first, second = layout[:2].real.float()
        is_moved = (first - second).square_() > UNMOVED * first.square().mean()
        shares.append(is_moved.count_nonzero().item() / is_moved.numel())
    return min(shares)
