"""A network written down layer by layer, so that its size is known before anything is built."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from nasprobe.inputs.tasks import Shape

SMALLEST_HALVED = 5  # smaller maps keep their size, so that no input runs out of positions
CONVOLUTIONS: dict[int, Callable[..., nn.Module]] = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
BATCH_NORMS = {0: nn.BatchNorm1d, 1: nn.BatchNorm1d, 2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
MAX_POOLS = {1: nn.MaxPool1d, 2: nn.MaxPool2d, 3: nn.MaxPool3d}


class Plan:
    """Layers in sequence. ``width`` and ``sides`` are the shape of the last one's output."""

    def __init__(self, width: int, sides: Shape = ()) -> None:
        self.width, self.sides = width, sides
        self.params = self.flops = 0
        self.positions: list[int] = []
        """Of each convolution and linear layer."""
        self._layers: list[Callable[[], nn.Module]] = []

    def build(self) -> nn.Sequential:
        return nn.Sequential(*(make() for make in self._layers))

    def add(self, make: Callable[[], nn.Module], params: int = 0, flops: int = 0) -> Plan:
        self._layers.append(make)
        self.params += params
        self.flops += flops
        return self

    def branch(self) -> Plan:
        """An empty plan that starts from this one's output."""
        return Plan(self.width, self.sides)

    def join(self, module: Callable[..., nn.Module], *branches: Plan) -> Plan:
        """Add ``module(*branches)``, whose output is shaped like the first branch's."""
        self.width, self.sides = branches[0].width, branches[0].sides
        self.positions += (count for branch in branches for count in branch.positions)
        return self.add(
            lambda: module(*(each.build() for each in branches)),
            sum(each.params for each in branches),
            sum(each.flops for each in branches),
        )

    def halving(self) -> Shape:
        """The strides that halve each side that is long enough."""
        return tuple(2 if side >= SMALLEST_HALVED else 1 for side in self.sides)

    def convolve(
        self,
        width: int,
        kernel: int | Shape = 1,
        strides: Shape | None = None,
        groups: int = 1,
        dilation: int = 1,
        bias: bool = False,
    ) -> Plan:
        """With an odd kernel, padded so that only the strides shorten the sides."""
        axes = len(self.sides)
        kernels = (kernel,) * axes if isinstance(kernel, int) else kernel
        padding = tuple([dilation * (each // 2) for each in kernels])
        options = strides or 1, padding, dilation, groups, bias
        make = partial(CONVOLUTIONS[axes], self.width, width, kernels, *options)
        weights = self.width // groups * width * math.prod(kernels)
        self.width = width
        if strides:
            self.shorten(strides)
        self.positions.append(math.prod(self.sides))
        return self.add(make, weights + bias * width, weights * math.prod(self.sides))

    def depthwise(self, kernel: int, strides: Shape | None = None, dilation: int = 1) -> Plan:
        return self.convolve(self.width, kernel, strides, self.width, dilation)

    def linear(self, width: int, bias: bool = True) -> Plan:
        before, self.width = self.width, width
        make = partial(nn.Linear, before, width, bias)
        self.positions.append(math.prod(self.sides))
        return self.add(make, (before + bias) * width, before * width * math.prod(self.sides))

    def batch_norm(self) -> Plan:
        return self.add(partial(BATCH_NORMS[len(self.sides)], self.width), 2 * self.width)

    def layer_norm(self) -> Plan:
        return self.add(partial(nn.LayerNorm, self.width), 2 * self.width)

    def relu(self) -> Plan:
        return self.add(nn.ReLU)

    def max_pool(self, windows: Shape) -> Plan:
        if max(windows) == 1:
            return self
        return self.shorten(windows).add(partial(MAX_POOLS[len(windows)], windows, ceil_mode=True))

    def average(self) -> Plan:
        """The mean over all positions."""
        axes, self.sides = tuple(range(2, 2 + len(self.sides))), ()
        return self.add(partial(Mean, axes))

    def flatten(self) -> Plan:
        self.width, self.sides = self.width * math.prod(self.sides), ()
        return self.add(nn.Flatten)

    def shorten(self, strides: Shape) -> Plan:
        self.sides = tuple(-(-side // by) for side, by in zip(self.sides, strides, strict=True))
        return self


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.body(inputs) + self.shortcut(inputs)


class Mean(nn.Module):
    def __init__(self, axes: Shape, keepdim: bool = False) -> None:
        super().__init__()
        self.axes, self.keepdim = axes, keepdim

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.mean(self.axes, self.keepdim)
