"""The operations of a forward pass, seen as they run, so that a weight counts wherever it is used.

Below the modules and functions that a model is written in, torch has only a few operations that
multiply by a matrix. Each tensor's memory is tagged with the parameters that it came from, and
with whether it came from the input.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from entanglement.common.errors import InputError
from nasprobe.inputs.batches import Batch, count, tensors_in
from nasprobe.networks.isolation import operation_name
from nasprobe.networks.origins import CONSTANT, FED, Origin, joined

# The place of the left factor among the arguments.
PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addbmm": 1, "addmv": 1}
LOOK_UPS = ("embedding", "_embedding_bag", "_embedding_bag_forward_only")
SHIFTS = ("add", "sub", "rsub", "cat", "stack", "where", "copy", "index_put", "native_layer_norm")
REARRANGEMENTS = ("_unsafe_view", "clone", "copy", "_to_copy")
SMALL_SCALE = 0.2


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
    """For one sample, as are the `activations` that it gives."""
    activations: float = 0
    uses: int = 0
    depth: float = 0.0
    is_fed: bool = False


class Finished(Exception):
    """An observer or a hook raises it to end a pass that has shown all that is needed."""


Observer = Callable[[Layer, Tensor, Tensor], None]
"""Takes a layer, and its input and output as ``(samples, height, width, channels)``."""


class Trace(TorchDispatchMode):
    """Run a model inside it, on ``batch``.

    It ends before the linear layer ``until``, whose input is then observed as its output too.
    """

    def __init__(
        self,
        parameters: Mapping[str, Tensor],
        batch: Batch,
        observe: Observer | None,
        until: Layer | None,
    ) -> None:
        super().__init__()
        self.parameters = list(parameters.items())
        self.samples = count(batch)
        self.observe, self.until = observe, until
        self.layers: dict[tuple, Layer] = {}
        self.flops = 0.0
        self.used = self.counted = 0
        self.steps: dict[str, int] = defaultdict(int)
        """For each kind of operation, a bit for each time that it ran on the input."""
        self._step, self._latest = 1, Origin(FED)
        self.other_uses: dict[str, int] = {}
        self._origins = {
            _memory(each): Origin(2 << n) for n, each in enumerate(parameters.values())
        }
        self._origins |= {_memory(each): Origin(FED) for each in tensors_in(batch)}
        self._folded: tuple[int, torch.Size] = 0, torch.Size()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def origin(self, value: Any) -> Origin:
        return joined([self._origins.get(_memory(each), CONSTANT) for each in tensors_in(value)])

    def named(self, sources: int) -> Iterator[tuple[str, Tensor]]:
        """The parameters among ``sources``."""
        sources >>= 1
        while sources:
            lowest = sources & -sources
            yield self.parameters[lowest.bit_length() - 1]
            sources ^= lowest

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = _NAMES.get(op) or _NAMES.setdefault(op, operation_name(op))
        if op.is_view and name != "lift_fresh":
            result = op(*args, **(kwargs or {}))
            if type(args[0]) is nn.Parameter:
                self._origin_of(args[0])
            self._note_folding(args[0], result)
            return result
        origins = self._origins_in(args)
        if name == "mul":
            args = self._without_small_scales(args, origins)
        elif name in PRODUCTS:
            left, right = args[PRODUCTS[name] :][:2]
            self._stop_if_reached(left, right)
        result = op(*args, **(kwargs or {}))
        origin = joined(origins)
        self.used |= origin.sources
        if name in PRODUCTS:
            origin = self._product(left, right, result, origin)
        elif name == "convolution":
            origin = self._convolution(args[0], args[1], args[6], result, origin)
        elif name in LOOK_UPS:
            origin = self._look_up(args[0], next(tensors_in(result)), origin)
        elif name.startswith("_scaled_dot_product"):
            query, key, value = args[:3]
            pairs = query.shape[:-1].numel() * key.shape[-2] / self.samples
            self.flops += pairs * (query.shape[-1] + value.shape[-1])
        elif name == "_unsafe_view":
            self._note_folding(args[0], result)
        elif name == "lift_fresh" and result.ndim > 1 and len(result) == self.samples:
            origin = self._latest  # back from NumPy, where it can't be followed
        elif _ignores_its_input(name, args):
            origin = CONSTANT
        elif origin.sources & FED and name not in SHIFTS:
            for each in origins:
                if each.sources and not each.sources & FED:
                    self.other_uses[name] = self.other_uses.get(name, 0) | each.sources
        if origin.sources & FED and name not in REARRANGEMENTS:
            self._step <<= 1
            self.steps[name] |= self._step
            origin = self._latest = Origin(origin.sources, origin.steps | self._step, *origin[2:])
        for output in (result,) if type(result) is Tensor else tensors_in(result):
            self._origins[_memory(output)] = origin
        return result

    def _origins_in(self, args: Any) -> list[Origin]:
        origins = []
        for each in args:
            if isinstance(each, Tensor):
                origins.append(self._origin_of(each))
            elif type(each) is list:
                origins += self._origins_in(each)
        return origins

    def _origin_of(self, tensor: Tensor) -> Origin:
        origin = self._origins.get(_memory(tensor))
        if origin is None and type(tensor) is nn.Parameter:
            raise InputError(
                "The model reaches its parameters in a way that a copy can't follow, such as "
                "through a global object. Let its forward use them through self."
            )
        return origin or CONSTANT

    def _without_small_scales(self, factors: tuple, origins: list[Origin]) -> tuple:
        """A learned scale that starts near 0 will grow, so the branch behind it is read at 1."""
        if len(origins) == 2 and (origins[0].sources ^ origins[1].sources) & FED:
            place = origins[0].sources & FED
            scale = factors[place]
            is_flat = scale.numel() == max(scale.shape, default=1) and scale.is_floating_point()
            if origins[place].sources and is_flat and scale.abs().max() < SMALL_SCALE:
                ones = torch.ones_like(scale)
                return (factors[0], ones) if place else (ones, factors[1])
        return factors

    def _note_folding(self, before: Tensor, after: Any) -> None:
        """A linear layer flattens all axes but the last, which hides the axis of the samples."""
        if before.ndim > 2 and getattr(after, "ndim", 0) == 2 and before.layout is torch.strided:
            self._folded = after.data_ptr(), before.shape

    def _product(self, left: Tensor, right: Tensor, result: Tensor, origin: Origin) -> Origin:
        columns = right.shape[-1] if right.ndim > 1 else 1
        cost = left.numel() * columns
        cost_each = self._for_one(cost, origin)
        self.flops += cost_each
        if not (factors := self._linear(left, right)):
            return origin
        layer, inputs = factors
        if self._use(layer, inputs, cost_each, result):
            self._show(layer, inputs, result if inputs is left or result.ndim < 2 else result.mT)
        return origin.deeper()

    def _stop_if_reached(self, left: Tensor, right: Tensor) -> None:
        """A language model's last product would take more time and memory than all the others."""
        if self.until and (factors := self._linear(left, right)):
            layer, inputs = factors
            if layer.key == self.until.key:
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
        if self.observe and inputs.shape[:-1].numel() >= self.samples:
            start, shape = self._folded
            is_folded = start == inputs.data_ptr() and shape[:-1].numel() == len(inputs)
            axes = shape[:-1] if is_folded and inputs.ndim == 2 else inputs.shape[:-1]
            maps = (as_maps(each.reshape(*axes, -1), self.samples) for each in (inputs, result))
            self.observe(layer, *maps)

    def _convolution(
        self, inputs: Tensor, weight: Tensor, is_transposed: bool, result: Tensor, origin: Origin
    ) -> Origin:
        fan_in = weight.shape[1:].numel()
        cost_each = self._for_one((inputs if is_transposed else result).numel() * fan_in, origin)
        self.flops += cost_each
        if not self._is_weight(weight):
            return origin
        layer = self._layer("convolution", weight, fan_in, result.shape[1])
        if self._use(layer, inputs, cost_each, result) and self.observe:
            maps = (as_maps(each.movedim(1, -1), self.samples) for each in (inputs, result))
            self.observe(layer, *maps)
        return origin.deeper()

    def _look_up(self, table: Tensor, result: Tensor, origin: Origin) -> Origin:
        if self._is_weight(table):
            layer = self._layer("embedding", table, 1, table.shape[-1])
            self._use(layer, result, 0, result)
            layer.is_fed = True  # by the input, or by its positions
        return origin

    def _is_weight(self, tensor: Tensor) -> bool:
        sources = self._origin_of(tensor).sources
        return bool(sources) and not sources & FED and tensor.layout is torch.strided

    def _layer(self, kind: str, weight: Tensor, fan_in: int, channels: int) -> Layer:
        sources = self._origin_of(weight).sources
        key = kind, sources, weight.storage_offset(), channels  # attention packs three in one
        if key not in self.layers:
            name = next(self.named(sources))[0].removesuffix("weight").rstrip("._") or kind
            size = (
                weight[0].numel() if weight.ndim == 3 and not weight.stride(0) else weight.numel()
            )
            self.layers[key] = Layer(key, name, kind, sources, size, fan_in, channels)
            self.counted |= sources
        return self.layers[key]

    def _use(self, layer: Layer, inputs: Tensor, cost: float, result: Tensor) -> bool:
        """Count one use, and say whether it depends on the model's input."""
        origin = self._origins.get(_memory(inputs), CONSTANT)
        layer.uses += 1
        layer.flops += cost
        layer.activations += result.numel() / self.samples
        if origin.sources & FED and not layer.is_fed:
            layer.is_fed, layer.depth = True, origin.depth
        return bool(origin.sources & FED)

    def _for_one(self, cost: int, origin: Origin) -> float:
        """Work on parameters alone is done once, however many samples there are."""
        is_once = not origin.sources & FED and cost % self.samples
        return cost if is_once else cost / self.samples


_NAMES: dict[Any, str] = {}


def as_maps(values: Tensor, samples: int) -> Tensor:
    """Channels-last activations as ``(samples, height, width, channels)``; tokens are a column."""
    axes = values.shape[:-1]
    if samples in axes:  # torch's transformers and recurrent layers put the sequence first
        values = values.movedim(axes.index(samples), 0)
    elif axes.numel() % samples:  # an expert of a mixture gets the rows that were routed to it
        values = values.flatten(0, -2)[: axes.numel() // samples * samples]
    width = values.shape[-2] if values.ndim > 3 else 1
    return values.real.reshape(samples, -1, width, values.shape[-1])


def _memory(tensor: Tensor) -> int:
    """Views share it, so a change in place reaches them all."""
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else id(tensor)


def _ignores_its_input(name: str, args: tuple) -> bool:
    if name == "mul":
        return type(args[1]) in (int, float) and args[1] == 0
    return name in ("zero", "lift_fresh") or name.startswith("new_") or name.endswith("_like")
