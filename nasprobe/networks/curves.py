"""Elementwise functions of one tensor, known by their values and not by their names.

``relu(x)``, ``x.clamp(min=0)`` and ``x * (x > 0)`` are one curve, and ``2 * x + 1`` is straight.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

POINTS = 64
SCALES = [2 ** (step / 2) for step in range(-8, 7)]  # weights can scale a function's argument
STRAIGHT = 0.005  # of the variance; a leaky ReLU of slope 0.9 leaves less
FULL = 0.5  # of a ReLU's bend, which PReLU, tanh and a sigmoid all reach
RAMP = 0.95  # the correlation with a ReLU, where a line has 0.86


@dataclass(frozen=True, eq=False)
class Curve:
    """A function's ``values`` at quantiles of the normal distribution, a row for each scale."""

    values: Tensor
    nonlinearity: float = 0.0
    """From 0 for a line to 1 for a function that bends as usefully as the common ones."""
    is_rectifier: bool = False
    """Whether it is flat on the left and rises on the right."""
    is_ramp: bool = False
    """Whether it is that, or looks like a ReLU from afar, as GELU does, and tanh does not."""
    form: int = 0
    """Equal for curves that differ only in the scale and the offset of their values."""


class Level(NamedTuple):
    """Stands for a tensor that does not depend on the curve's argument."""

    value: float
    dtype: torch.dtype = torch.float32


@functools.cache
def line() -> Curve:
    quantiles = (torch.arange(POINTS, dtype=torch.float32, device="cpu") + 0.5) / POINTS
    return Curve(quantiles.new_tensor(SCALES)[:, None] * torch.special.ndtri(quantiles))


@functools.lru_cache(maxsize=1024)
def composed(operation: Any, args: tuple, kwargs: tuple[tuple[str, Any], ...]) -> Curve:
    """What ``operation`` gives on curves, levels and plain arguments."""
    try:
        result = operation(*map(_as_argument, args), **dict(kwargs))
    except RuntimeError:  # it is not for real numbers
        return line()
    values = result if isinstance(result, Tensor) else result[0]
    y, relu = values.real.double().nan_to_num(0, 0, 0), line().values.double().relu()
    rectifies = (y[:, 0] == y[:, 1]) & (y[:, 1] < y[:, -2]) & (y[:, -2] < y[:, -1])
    likeness = torch.corrcoef(torch.stack([y[-1], relu[-1]]))[0, 1]
    is_defined = values.is_floating_point() and bool(values.isfinite().all())
    return Curve(
        values,
        nonlinearity=min(_bend(y) / (FULL * _bend(relu)), 1),
        is_rectifier=is_defined and bool(rectifies.any()),
        is_ramp=is_defined and bool(rectifies.any() or likeness > RAMP),
        form=hash(
            tuple(((y[-1] - y[-1].mean()) / y[-1].std()).nan_to_num().round(decimals=3).tolist())
        ),
    )


def _as_argument(arg: Any) -> Any:
    if isinstance(arg, Level):
        return torch.full_like(line().values, arg.value, dtype=arg.dtype)
    return arg.values.clone() if isinstance(arg, Curve) else arg  # it may be changed in place


def _bend(values: Tensor) -> float:
    """At the best scale: the variance that a line leaves, times the share that has a slope."""
    x, y = line().values.double(), values - values.mean(1, keepdim=True)
    unexplained = 1 - (x * y).sum(1).square() / (x.square().sum(1) * y.square().sum(1))
    slopes = (y.diff() / x.diff()).abs()
    sloping = slopes.mean(1).square() / slopes.square().mean(1)
    return (unexplained * sloping * (unexplained > STRAIGHT)).nan_to_num(0, 0, 0).max().item()
