"""Elementwise functions of one tensor, known by their values and not by their names.

``relu(x)``, ``x.clamp(min=0)`` and ``x * (x > 0)`` are one curve, and ``2 * x + 1`` is straight.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

POINTS = 64
STRAIGHT = 1e-6  # a share below this is rounding


@dataclass(frozen=True, eq=False)
class Curve:
    """A function's ``values`` at evenly spaced quantiles of the standard normal distribution."""

    values: Tensor
    nonlinearity: float
    """The share of their variance that a line leaves unexplained: 0.27 for a ReLU."""
    is_rectifier: bool = False
    """Whether it is flat on the left and rises on the right."""


class Level(NamedTuple):
    """Stands for a tensor that does not depend on the curve's argument."""

    value: float
    dtype: torch.dtype = torch.float32


@functools.cache
def line() -> Curve:
    quantiles = (torch.arange(POINTS, dtype=torch.float32, device="cpu") + 0.5) / POINTS
    return Curve(torch.special.ndtri(quantiles), 0.0)


@functools.lru_cache(maxsize=4096)
def composed(operation: Any, args: tuple, kwargs: tuple[tuple[str, Any], ...]) -> Curve:
    """What ``operation`` gives on curves, levels and plain arguments."""
    try:
        result = operation(*map(_as_argument, args), **dict(kwargs))
    except RuntimeError:  # it is not for real numbers
        return line()
    values = result if isinstance(result, Tensor) else result[0]
    is_rectifier = values.is_floating_point() and bool(
        values[0] == values[1] < values[-2] < values[-1]
    )
    return Curve(values, _nonlinearity(values.real), is_rectifier)


def _as_argument(arg: Any) -> Any:
    if isinstance(arg, Level):
        return torch.full((POINTS,), arg.value, dtype=arg.dtype, device="cpu")
    return arg.values.clone() if isinstance(arg, Curve) else arg  # it may be changed in place


def _nonlinearity(values: Tensor) -> float:
    is_defined = values.isfinite()  # a logarithm has no value below 0
    x, y = (points[is_defined].double() for points in (line().values, values))
    if len(y) < 3 or y.min() == y.max():
        return 0.0
    share = 1 - torch.corrcoef(torch.stack([x, y]))[0, 1].item() ** 2
    return share if share > STRAIGHT else 0.0
