"""The graph of a forward pass: what each tensor was computed from, and by what kind of step."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import torch
from torch import Tensor

FED = 1
POINTS = 64
SCALES = [2 ** (step / 2) for step in range(-8, 7)]  # weights can scale a function's argument
STRAIGHT = 0.005  # of the variance; a leaky ReLU of slope 0.9 leaves less
FULL = 0.5  # of a ReLU's bend, which PReLU, tanh and a sigmoid all reach
RAMP = 0.95  # the correlation with a ReLU, where a line has 0.86


@dataclass(eq=False)
class Layer:
    """One weight, over all its uses."""

    key: tuple
    """The same in every trace of a network."""
    name: str
    kind: str
    sources: int
    params: int
    fan_in: int
    channels: int
    flops: float = 0
    """For one sample, as are the `activations` that it gives and its `positions`."""
    activations: float = 0
    positions: float = 0
    """How often each weight is applied. It is below 1 for an expert that few samples reach."""
    uses: int = 0
    depth: float = 0.0
    is_fed: bool = False
    windows: tuple[tuple[int, ...], ...] = ()
    """For each axis of a convolution, its kernel's size, stride, padding and dilation."""


class Step(Enum):
    OTHER = auto()
    """An input, or values that are joined, gathered, pooled or transformed. None is learnt."""
    LAYER = auto()
    """One use of a weight."""
    ELEMENTWISE = auto()
    """A function of one tensor, which `Node.curve` gives."""
    PRODUCT = auto()
    """Attention, a gate, or any elementwise function of several tensors but their sum."""
    SUM = auto()
    SAME = auto()
    """The same values, copied or normalised."""
    MAXIMUM = auto()
    """Max pooling, which may come before an activation or after it."""


class Read(NamedTuple):
    """The ``size`` distinct values of a node that a step takes, through one ``view`` of them."""

    node: Node
    size: int
    view: tuple | None = None
    """The offset, shape and strides."""

    @property
    def is_whole(self) -> bool:
        return self.size == self.node.size and not (self.view and self.view[1].numel() < self.size)

    @property
    def ratio(self) -> float:
        """Above 1 for windows that overlap."""
        return self.size / self.node.size

    @property
    def share(self) -> float:
        return min(self.size / self.node.size, 1.0)

    @property
    def identity(self) -> Hashable:
        return self.node.identity or self.node, self.view


@dataclass(eq=False, slots=True)
class Node:
    """The result of one operation, for the whole batch."""

    step: Step
    sources: int = 0
    """`FED` if it depends on the input, and a further bit for each parameter that it depends on."""
    size: int = 1
    reads: Sequence[Read] = ()
    operation: str = ""
    shape: tuple[int, ...] = ()
    identity: Hashable = None
    """Equal for nodes that are known to hold the same values."""
    depth: float = 0.0
    """The weight layers on a route from the input, where routes that join count equally."""
    layer: Layer | None = None
    products: float = 0
    """Those of a weight and a value that a layer takes, without its masked weights."""
    curve: Curve | None = None
    blurs: bool = False
    """Whether it is a fixed filter that slides by one position, as some pooling is."""
    normalises: bool = False
    """Whether it shifts or scales its input by statistics that may span many positions."""
    is_repeated: bool = False
    """Whether it ignores the input, and yet may be computed for each sample."""
    bent: Sequence[Read] = ()
    """Those of its `reads` that it is not linear in."""
    changed: Sequence[float] = ()
    """For each of those, the share of its values that moved when one value of the input did."""


CONSTANT = Node(Step.OTHER)


def live_nodes(nodes: Sequence[Node], outputs: Iterable[Node]) -> list[Node]:
    """Those of ``nodes``, in their order, that an output was computed from."""
    live = set(outputs)
    for node in reversed(nodes):
        if node in live:
            live.update(read.node for read in node.reads)
    return [node for node in nodes if node in live]


def hidden_nodes(nodes: Sequence[Node]) -> set[Node]:
    """Those that some layer depends on."""
    return set(
        live_nodes(nodes, (read.node for node in nodes if node.layer for read in node.reads))
    )


def straighten_links(nodes: Sequence[Node]) -> None:
    """A sigmoid or a logarithm after the last layer only says how to read the output."""
    for node in set(nodes) - hidden_nodes(nodes):
        if node.curve and not node.curve.is_ramp:
            node.bent = node.changed = ()


@dataclass(frozen=True, eq=False)
class Curve:
    """An elementwise function, known by its values and not by its name.

    ``relu(x)``, ``x.clamp(min=0)`` and ``x * (x > 0)`` are one curve, and ``2 * x + 1`` is
    straight. Its ``values`` are at quantiles of the normal distribution, with a row for each scale.
    """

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
