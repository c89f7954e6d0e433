"""Building the graph as a pass runs. Each tensor's memory is tagged with its `Node`."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, tensors_in
from nasprobe.networks.graph import CONSTANT, FED, Level, Node, Read, Step, composed, line
from nasprobe.networks.operations import BLENDS, COPIES, SUMS, Operation, stored

MOST_PIECES = 8

Operand = tuple[Tensor, Node]


class Wiring:
    """``changed`` measures `Node.changed` on the values that are about to be bent."""

    def __init__(
        self,
        parameters: Mapping[str, Tensor],
        batch: Batch,
        changed: Callable[[Tensor], float] | None,
    ) -> None:
        self.changed = changed
        self.nodes: list[Node] = []
        """Those that depend on the input, in the order that they were computed."""
        self._slices: dict[int, tuple[Node, dict[Any, Node]]] = {}
        """For memory that was written in parts: its node before that, and the node of each part."""
        self._tags = {
            _memory(values): Node(Step.OTHER, 2 << number)
            for number, values in enumerate(parameters.values())
        }
        for place, tensor in enumerate(tensors_in(batch), 1):
            self.tag(Node(Step.OTHER, FED, max(stored(tensor), 1), identity=place), tensor)

    def node_of(self, tensor: Tensor) -> Node:
        node = self._tags.get(memory := _memory(tensor))
        if memory in self._slices:
            before, written = self._slices[memory]
            if (view := _view(tensor)) in written:
                return written[view]
            if all(_are_apart(view, other) for other in written):
                return before
        if node is None and type(tensor) is nn.Parameter:
            raise InputError(
                "The model reaches its parameters in a way that a copy can't follow, such as "
                "through a global object. Let its forward use them through self."
            )
        return node or CONSTANT

    def tag(self, node: Node, result: Any) -> None:
        if node.sources & FED:
            self.nodes.append(node)
        for output in (result,) if type(result) is Tensor else tensors_in(result):
            if memory := _memory(output):  # an empty tensor has none
                self._tags[memory] = node
                self._slices.pop(memory, None)

    def tag_written(self, node: Node, target: Tensor) -> None:
        """After a write into a slice, the memory holds both the old values and the new."""
        memory, view = _memory(target), _view(target)
        whole = self._tags.get(memory, CONSTANT)
        before, written = self._slices.get(memory, (whole, {}))
        self.tag(node, target)
        if target.layout is torch.strided:
            size = target.untyped_storage().nbytes() // target.element_size()
            if size > target.numel():
                reads = [Read(part, part.size) for part in (whole, node) if part.sources & FED]
                joined = Node(Step.OTHER, whole.sources | node.sources, size, reads, "cat")
                joined.depth = max(whole.depth, node.depth)
                self.tag(joined, target)
                if all(other == view or _are_apart(view, other) for other in written):
                    self._slices[memory] = before, written | {view: node}

    def resume(self, tensor: Tensor) -> Node:
        """Take values that were computed out of sight, as in NumPy, to come from the latest."""
        latest = self.nodes[-1]
        node = Node(Step.OTHER, latest.sources, max(tensor.numel(), 1), [Read(latest, latest.size)])
        node.depth = latest.depth
        self.tag(node, tensor)
        return node

    def connect(
        self, node: Node, call: tuple[Any, tuple, dict], kind: Operation, operands: list[Operand]
    ) -> None:
        """Set what ``node`` reads, and what kind of step it is, before its input can change."""
        if not node.sources & FED:
            if node.sources and kind.name in COPIES:  # so that a weight's slices are told apart
                node.identity = operands[0][0].storage_offset() or None
            return
        fed = [(tensor, origin) for tensor, origin in operands if origin.sources & FED]
        node.depth = sum(origin.depth for _, origin in fed) / len(fed)
        carried = [  # indices say where values go, and carry none
            (tensor, _read(origin, tensor))
            for tensor, origin in fed
            if tensor.dtype != torch.int64 and tensor.numel()
        ]
        node.reads = [read for _, read in carried]
        if not carried:
            node.step = Step.OTHER
        elif node.step is Step.ELEMENTWISE:
            self._elementwise(node, call, carried)
        elif node.step is Step.PRODUCT:
            self.bend(node, carried)
        elif kind.name in COPIES and _continues_curve(*carried[0]):
            cast = {"dtype": call[2].get("dtype")}
            self._elementwise(node, (torch.ops.aten._to_copy, (carried[0][0],), cast), carried)
        elif kind.name in COPIES:
            node.identity = node.reads[0].identity

    def bend(self, node: Node, operands: list[tuple[Tensor, Read]]) -> None:
        node.bent = [read for _, read in operands]
        node.changed = [self.changed(tensor) if self.changed else 1.0 for tensor, _ in operands]

    def multiply(self, node: Node, factors: Sequence[Tensor]) -> None:
        """A matrix product of activations, as in attention, takes in all their positions."""
        node.step, origins = Step.PRODUCT, map(self.node_of, factors)
        reads = (_read(n, t) for n, t in zip(origins, factors, strict=True) if n.sources & FED)
        node.reads = node.bent = list(reads)
        node.changed = [1.0] * len(node.bent)

    def reduce(self, node: Node, inputs: Tensor) -> None:
        """The sum of a stack is that of its parts, and the maximum of a few values is a maxout."""
        (read,) = node.reads
        parts = read.node.reads if read.node.operation in ("stack", "cat") and read.is_whole else ()
        if node.step is Step.MAXIMUM and read.size <= MOST_PIECES * node.size:
            node.step = Step.PRODUCT
            self.bend(node, [(inputs, read)])
        elif node.operation in ("sum", "mean") and parts and {p.size for p in parts} == {node.size}:
            node.step, node.reads = Step.SUM, parts

    def make_layer(self, node: Node, inputs: Tensor) -> Node:
        """The node of a weight's use. That is a new one if `addmm` adds something to it."""
        origin = self.node_of(inputs)
        own = [read for read in node.reads if read.node is origin][-1:]
        added = [read for read in node.reads if read not in own]
        node.step, node.reads, node.depth = Step.LAYER, own, origin.depth + 1
        if not added:
            return node
        self.nodes.append(product := copy.copy(node))
        node.step, node.reads = Step.SUM, [*added, Read(product, product.size)]
        return product

    def _elementwise(
        self, node: Node, call: tuple[Any, tuple, dict], carried: list[tuple[Tensor, Read]]
    ) -> None:
        largest = max(node.reads, key=lambda read: read.size)
        # A mask, or a mean or a norm of the tensor itself, only shifts or scales it.
        kept = [
            (tensor, read)
            for tensor, read in carried
            if read.size == largest.size or read.node.sources & ~largest.node.sources
        ]
        bases = [read.node.reads[0] if _continues_curve(t, read) else read for t, read in kept]
        if all(base.identity == bases[0].identity for base in bases[1:]):
            node.normalises = len(kept) < len(carried)
            self._curve(node, call, kept, bases[0])
            return
        node.reads = [read for _, read in kept]
        is_blend = node.operation in BLENDS and len(kept) == 2 and kept[0][0].is_floating_point()
        node.step = Step.SUM if node.operation in SUMS or is_blend else Step.PRODUCT
        if node.step is Step.PRODUCT:
            # A gate that is shared by many values leaves those nearly linear.
            size = torch.broadcast_shapes(*(tensor.shape for tensor, _ in kept)).numel()
            self.bend(node, [(t, read) for t, read in kept if read.size < size] or kept)

    def _curve(
        self, node: Node, call: tuple[Any, tuple, dict], kept: list[tuple[Tensor, Read]], base: Read
    ) -> None:
        op, args, kwargs = call
        curves = {
            id(t): read.node.curve if _continues_curve(t, read) else line() for t, read in kept
        }
        given = tuple(
            (curves.get(id(arg)) or self._level(node, arg)) if isinstance(arg, Tensor) else arg
            for arg in args
        )
        options = tuple(item for item in kwargs.items() if item[0] != "out")
        curve = composed(getattr(op, "overloadpacket", op), given, options)
        node.step, node.curve, node.reads = Step.ELEMENTWISE, curve, [base]
        node.identity = base.identity, curve.form if curve.nonlinearity else curve
        if not curve.nonlinearity:
            return
        if earlier := [
            read.node for t, read in kept if _continues_curve(t, read) and read.node.bent
        ]:
            node.bent, node.changed = node.reads, earlier[0].changed
        else:
            self.bend(node, [(kept[0][0], base)])

    def _level(self, node: Node, tensor: Tensor) -> Level:
        """Scales, shifts and masks that are learnt, or that vary by place, bend no line."""
        if tensor.dtype == torch.bool:
            return Level(node.operation == "mul", torch.bool)
        is_fixed = tensor.numel() == 1 and not self.node_of(tensor).sources
        if node.operation in ("mul", "div", *SUMS) and not is_fixed:
            return Level(float(node.operation not in SUMS))
        return Level(tensor.real.float().mean().item())


def distinct(tensor: Tensor) -> int:
    """Its values, without those that broadcasting repeats."""
    if tensor.layout is not torch.strided or 0 not in (strides := tensor.stride()):
        return stored(tensor)
    return math.prod(side for side, stride in zip(tensor.shape, strides, strict=True) if stride)


def real_size(count: int, tensor: Tensor) -> int:
    return max(count * (2 if tensor.is_complex() else 1), 1)


def _read(origin: Node, tensor: Tensor) -> Read:
    return Read(origin, real_size(distinct(tensor), tensor), _view(tensor))


def _continues_curve(tensor: Tensor, read: Read) -> bool:
    return read.node.curve is not None and tensor.shape == read.node.shape


def _are_apart(view: Any, other: Any) -> bool:
    """Whether two views are different chunks of one tensor, as a recurrent layer's gates are."""
    (_, shape, strides), gap = view, view[0] - other[0]
    extents = (side * stride for side, stride in zip(shape, strides, strict=True) if stride)
    is_alike = gap and view[1:] == other[1:]
    return is_alike and any(not gap % extent and extent not in strides for extent in extents)


def _memory(tensor: Tensor) -> int:
    """Views share it, so a change in place reaches them all."""
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else id(tensor)


def _view(tensor: Tensor) -> tuple | None:
    if tensor.layout is not torch.strided:
        return None
    return tensor.storage_offset(), tensor.shape, tensor.stride()
