"""The operations of a forward pass, seen as they run, so that a weight counts wherever it is used.

Below the modules and functions that a model is written in, torch has only a few operations that
multiply by a matrix.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nasprobe.inputs.batches import Batch, count, tensors_in
from nasprobe.networks import operations
from nasprobe.networks.digest import Log
from nasprobe.networks.experts import CHOICES, RoundRobin
from nasprobe.networks.graph import FED, Layer, Node, Step
from nasprobe.networks.operations import MATRIX_PRODUCTS, EagerMode
from nasprobe.networks.perturbation import changed_share, run_poked
from nasprobe.networks.shortcuts import WEIGHT_PLACES, Layout, sketched
from nasprobe.networks.wiring import Operand, Wiring, distinct, real_size

SHIFTS = (*operations.SUMS, "cat", "stack", "where", "copy", "index_put", "native_layer_norm")
SMALL_SCALE = 0.2
REDUCTIONS = ("sum", "mean", *operations.MAXIMA)


class Finished(Exception):
    """An observer or a hook raises it to end a pass that has shown all that is needed."""


Observer = Callable[[Layer, Tensor, Tensor], None]
"""Takes a layer, and its input and output as ``(samples, height, width, channels)``."""


class Watch(NamedTuple):
    """What a trace does besides finding the layers and their costs."""

    observe: Observer | None = None
    until: Layer | None = None
    """End before this linear layer, whose input is then observed as its output too."""
    is_survey: bool = False
    """Build the graph, with samples sent to all experts alike, and with wide layers sketched."""
    has_channels_last: bool = False
    """Give the outputs of convolutions the faster `Layout`."""
    is_poked: bool = False
    """The second sample is the first with one value changed: measure how far that spreads."""
    log: Log | None = None
    on_bend: Callable[[Node, Tensor], None] | None = None
    """Takes each nonlinear step, and its output."""


class Trace(EagerMode):
    """Run a model inside it, on ``batch``."""

    def __init__(
        self, parameters: Mapping[str, Tensor], batch: Batch, watch: Watch, keeps_weights: bool
    ) -> None:
        super().__init__()
        self.keeps_weights = keeps_weights
        self.parameters = list(parameters.items())
        self.samples, self.watch = count(batch), watch
        changed = functools.partial(changed_share, samples=self.samples)
        self.wiring = Wiring(parameters, batch, changed if watch.is_poked else None)
        self.node_of = self.wiring.node_of
        self._builds_graph = watch.is_survey or watch.on_bend
        self._sketches = watch.is_survey and not keeps_weights
        self.routing = RoundRobin()
        self.layout = Layout(watch.has_channels_last, is_tried=watch.is_survey)
        self.layers: dict[tuple, Layer] = {}
        self.flops = 0.0
        self.used = self.counted = 0
        self.other_uses: dict[str, int] = {}
        self._folded: tuple[int, torch.Size] = 0, torch.Size()

    def named(self, sources: int) -> Iterator[tuple[str, Tensor]]:
        """The parameters among ``sources``."""
        sources >>= 1
        while sources:
            lowest = sources & -sources
            yield self.parameters[lowest.bit_length() - 1]
            sources ^= lowest

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kind, kwargs = operations.described(op), kwargs or {}
        name = kind.name
        if self.layout.is_watched:
            self.layout.watch(kind, args, self.node_of)
        if kind.is_view:
            result = op(*args, **kwargs)
            if type(args[0]) is nn.Parameter:
                self.node_of(args[0])
            self._note_folding(args[0], result)
            return result
        if name == "empty" and 0 in args[0]:  # each BatchNorm makes one
            return op(*args, **kwargs)
        if name == "glu":
            with self:
                values, gates = args[0].chunk(2, args[1] if args[1:] else -1)
                return values * gates.sigmoid()
        operands = self._operands(args, kind)
        node = Node(kind.step, operation=name)
        node.normalises = kind.step is Step.SAME and operations.spans_positions(
            name, args, self.samples
        )
        for _, origin in operands:
            node.sources |= origin.sources
        self.used |= node.sources
        if name == "mul" and not self.keeps_weights:
            args = _without_small_scales(args, operands)
        elif name in MATRIX_PRODUCTS:
            self._stop_if_reached(*args[MATRIX_PRODUCTS[name] :][:2])
        if operations.ignores_its_input(name, args, [t for t, n in operands if not n.sources]):
            node.sources = 0
        if not node.sources & FED:
            node.is_repeated = _is_repeated(name, args, operands, self.samples)
        if self.watch.log:
            self.watch.log.add(op, (args, kwargs), node, self.node_of)
        if self._builds_graph or not node.sources & FED:
            self.wiring.connect(node, (op, args, kwargs), kind, operands)
        cheap = self._faster(name, args)
        if self.watch.is_poked and node.reads:
            result = run_poked(lambda: op(*cheap, **kwargs), node, operands, self.samples)
        else:
            result = op(*cheap, **kwargs)
        output = result if type(result) is Tensor else next(tensors_in(result), None)
        if output is None:
            return result
        node.size, node.shape = real_size(operations.stored(output), output), output.shape
        if name in REDUCTIONS and len(operands) == len(node.reads) == 1:
            self.wiring.reduce(node, args[0])
        elif name == "flex_attention" and self.watch.log:  # its score_mod runs out of sight
            self.watch.log.add_values(output)
        if not self._count(node, args, output) and node.sources & FED and name not in SHIFTS:
            for _, origin in operands:
                if origin.sources and not origin.sources & FED:
                    self.other_uses[name] = self.other_uses.get(name, 0) | origin.sources
        if name in CHOICES and self.watch.is_survey and node.sources > FED and node.reads:
            self.routing.deal(node, args, kwargs, result)
        if name == "lift_fresh" and output.ndim > 1 and len(output) == self.samples:
            self.wiring.resume(output)
        elif kind.is_in_place and output is args[0]:
            self.wiring.tag_written(node, output)
        else:
            self.wiring.tag(node, result)
        if node.bent and self.watch.on_bend:
            self.watch.on_bend(node, output)
        return result

    def _operands(self, args: tuple, kind: operations.Operation) -> list[Operand]:
        operands = []
        for tensor in _tensors(args[1:2] if kind.name == "copy" else args):
            origin = self.node_of(tensor)
            if tensor.dtype == torch.int64:
                self.routing.follow(origin)
            elif tensor.dtype == torch.bool and kind.name in ("index", "nonzero"):
                self.routing.is_selective |= origin.sources > FED and bool(origin.sources & FED)
            elif "empty" in origin.operation and not (kind.is_in_place or "rrelu" in kind.name):
                origin = self.wiring.resume(tensor)  # a compiled extension has filled it
            operands.append((tensor, origin))
        return operands

    def _faster(self, name: str, args: tuple) -> tuple:
        if self._sketches and (place := WEIGHT_PLACES.get(name)):
            inputs, weight = args[place - 1 : place + 1]
            # A computed weight may hold a mask, and a recurrence's reach depends on its rank.
            origin = self.node_of(weight)
            is_plain = not (origin.operation or origin.sources & self.counted)
            if is_plain and self._is_weight(weight) and inputs.layout is torch.strided:
                args = sketched(args, place)
        return self.layout.laid_out(args) if name == "convolution" else args

    def _count(self, node: Node, args: tuple, output: Tensor) -> bool:
        """Add the operation's multiply-adds and its layer, and say whether it has either."""
        name = node.operation
        if node.step not in (Step.OTHER, Step.MAXIMUM):
            return False
        if name in (*operations.LOOK_UPS, *operations.GATHERS) and self._is_weight(args[0]):
            return self._look_up(node, args[0], output)
        cost = operations.multiply_adds(name, args, output)
        if (
            name in operations.SCATTERS
            and args[3].ndim > 1
            and self.node_of(args[2]).sources <= FED
        ):
            cost = args[3].numel()  # messages along the edges of a given graph
        # Work on parameters alone is done once, however many samples there are.
        is_once = not node.sources & FED and (cost % self.samples or not node.is_repeated)
        self.flops += (flops := cost if is_once else cost / self.samples)
        if name in MATRIX_PRODUCTS:
            self._product(node, args[MATRIX_PRODUCTS[name] :][:2], flops, output)
        elif name == "convolution" and self.node_of(args[1]).sources:
            self._convolution(node, args, flops, output)
        elif name.startswith(operations.ATTENTIONS) and node.reads:
            self.wiring.multiply(node, args[:3])
        else:
            node.blurs = operations.slides_by_one(name, args)
        return cost > 0 or name in MATRIX_PRODUCTS

    def _note_folding(self, before: Tensor, after: Any) -> None:
        """A linear layer flattens all axes but the last, which hides the axis of the samples."""
        if before.ndim > 2 and getattr(after, "ndim", 0) == 2 and before.layout is torch.strided:
            rows = before.shape[:-1]
            if rows.numel() != len(after):  # attention also joins its heads into the last axis
                rows = torch.Size([len(before), len(after) // max(len(before), 1)])
            self._folded = after.data_ptr(), rows

    def _product(self, node: Node, factors: tuple, flops: float, result: Tensor) -> None:
        left, right = factors
        if linear := self._linear(left, right):
            layer, inputs = linear
            is_left = inputs is left
            if self._use(node, layer, inputs, right if is_left else left, flops, result):
                self._show(layer, inputs, result if is_left or result.ndim < 2 else result.mT)
        else:
            self._multiply_activations(node, factors)

    def _multiply_activations(self, node: Node, factors: tuple) -> None:
        """A graph that comes with the input is as fixed as one that the model holds."""
        if all((n := self.node_of(factor)).sources > FED and n.sources & FED for factor in factors):
            self.wiring.multiply(node, factors)

    def _stop_if_reached(self, left: Tensor, right: Tensor) -> None:
        """A language model's last product would take more time and memory than all the others."""
        if self.watch.until and (linear := self._linear(left, right)):
            layer, inputs = linear
            if layer.key == self.watch.until.key:
                self._show(layer, inputs, inputs)
                raise Finished

    def _linear(self, left: Tensor, right: Tensor) -> tuple[Layer, Tensor] | None:
        """If a factor is a weight: its layer, and the other factor with its channels last."""
        if right.ndim > 1 and self._is_weight(right):
            return self._layer("linear", right, right.shape[-2], right.shape[-1]), left
        if left.ndim > 1 and self._is_weight(left):
            layer = self._layer("linear", left, left.shape[-1], left.shape[-2])
            return layer, right.mT if right.ndim > 1 else right
        return None

    def _show(self, layer: Layer, inputs: Tensor, result: Tensor) -> None:
        is_dense = inputs.layout is torch.strided
        if self.watch.observe and is_dense and inputs.shape[:-1].numel() >= self.samples:
            start, rows = self._folded
            is_folded = start == inputs.data_ptr() and rows.numel() == len(inputs)
            axes = rows if is_folded and inputs.ndim == 2 else inputs.shape[:-1]
            maps = (as_maps(side.reshape(*axes, -1), self.samples) for side in (inputs, result))
            self.watch.observe(layer, *maps)

    def _convolution(self, node: Node, args: tuple, flops: float, result: Tensor) -> None:
        inputs, weight, _, *sliding, is_transposed = args[:7]
        if not self._is_weight(weight):
            self._multiply_activations(node, args[:2])
            return
        layer = self._layer("convolution", weight, weight.shape[1:].numel(), result.shape[1])
        if not self._use(node, layer, inputs, weight, flops, result):
            return
        # It reads what a linear layer would, if the input's windows were unfolded.
        windows = min(inputs.shape[2:].numel(), result.shape[2:].numel()) * weight.shape[2:].numel()
        node.reads = [read._replace(size=inputs.shape[:2].numel() * windows) for read in node.reads]
        if not is_transposed:
            by_axis = (option * (weight.ndim - 2) for option in sliding)  # one value serves all
            layer.windows = tuple(zip(weight.shape[2:], *by_axis, strict=False))
        if self.watch.observe:
            maps = (as_maps(side.movedim(1, -1), self.samples) for side in (inputs, result))
            self.watch.observe(layer, *maps)

    def _look_up(self, node: Node, table: Tensor, result: Tensor) -> bool:
        if table.ndim > 2:  # each sample's own expert, whose weights a product will use
            node.sources = self.node_of(table).sources
        elif table.ndim == 2 and (node.sources & FED or node.operation in operations.LOOK_UPS):
            layer = self._layer("embedding", table, 1, table.shape[-1])
            layer.uses += 1
            layer.activations += result.numel() / self.samples
            layer.positions = layer.activations / layer.channels
            layer.is_fed = True  # by the input, or by its positions
            node.step, node.layer, node.reads = Step.LAYER, layer, ()
        return table.ndim > 1

    def _is_weight(self, tensor: Tensor) -> bool:
        sources = self.node_of(tensor).sources
        return bool(sources) and not sources & FED and tensor.layout is torch.strided

    def _layer(self, kind: str, weight: Tensor, fan_in: int, channels: int) -> Layer:
        origin = self.node_of(weight)
        # Attention packs three weights in one parameter.
        part = weight.storage_offset(), channels, origin.identity
        if (key := (kind, origin.sources, *part)) not in self.layers:
            parameters = dict(self.named(origin.sources))
            name = next(iter(parameters)).removesuffix("weight").rstrip("._") or kind
            size = min(distinct(weight), sum(values.numel() for values in parameters.values()))
            self.layers[key] = Layer(key, name, kind, origin.sources, size, fan_in, channels)
            self.counted |= origin.sources
        return self.layers[key]

    def _use(
        self, node: Node, layer: Layer, inputs: Tensor, weight: Tensor, flops: float, result: Tensor
    ) -> bool:
        """Count one use, and say whether it depends on the model's input."""
        origin, products = self.node_of(inputs), flops / (4 if result.is_complex() else 1)
        layer.uses += 1
        layer.flops += flops
        layer.activations += result.numel() / self.samples
        layer.positions += products / max(layer.params, 1)
        if not origin.sources & FED:
            node.step = Step.SAME  # at most, something that is fed was added to it
            return False
        if not layer.is_fed:
            layer.is_fed, layer.depth = True, origin.depth
        if not self._builds_graph:
            return True
        if self.node_of(weight).operation:  # it was computed, perhaps with a mask
            products *= weight.bool().count_nonzero().item() / max(weight.numel(), 1)
        use = self.wiring.make_layer(node, inputs)
        use.layer, use.products = layer, products * self.samples
        return True


def as_maps(values: Tensor, samples: int) -> Tensor:
    """Channels-last activations as ``(samples, height, width, channels)``; tokens are a column."""
    axes = values.shape[:-1]
    if samples in axes:  # torch's transformers and recurrent layers put the sequence first
        values = values.movedim(axes.index(samples), 0)
    elif axes.numel() % samples:  # an expert of a mixture gets the rows that were routed to it
        values = values.flatten(0, -2)[: axes.numel() // samples * samples]
    has_rows = values.ndim > 3 and not values.shape[:-2].numel() % samples
    width = values.shape[-2] if has_rows else 1
    return values.real.reshape(samples, -1, width, values.shape[-1])


def _tensors(args: Any) -> list[Tensor]:
    tensors = []
    for arg in args:
        if isinstance(arg, Tensor):
            tensors.append(arg)
        elif type(arg) is list:
            tensors += _tensors(arg)
    return tensors


def _is_repeated(name: str, args: tuple, operands: list[Operand], samples: int) -> bool:
    """Whether values that ignore the input may be there once for each sample."""
    if name == "repeat" or (name in ("cat", "stack") and len(args[0]) == samples):
        return True
    return any(
        origin.is_repeated
        or distinct(tensor) < operations.stored(tensor)
        or (not origin.sources and any(not side % samples for side in tensor.shape[:2]))
        for tensor, origin in operands
    )


def _without_small_scales(factors: tuple, operands: list[Operand]) -> tuple:
    """A learned scale that starts near 0 will grow, so the branch behind it is read at 1."""
    if len(operands) == 2 and (operands[0][1].sources ^ operands[1][1].sources) & FED:
        place = operands[0][1].sources & FED
        scale, origin = operands[place]
        is_flat = scale.numel() == max(scale.shape, default=1) and scale.is_floating_point()
        if origin.sources and is_flat and scale.abs().max() < SMALL_SCALE:
            ones = torch.ones_like(scale)
            return (factors[0], ones) if place else (ones, factors[1])
    return factors
