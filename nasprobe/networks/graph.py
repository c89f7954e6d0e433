"""The graph of a forward pass: what each tensor was computed from, and by what kind of step."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from nasprobe.networks.curves import Curve

FED = 1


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
