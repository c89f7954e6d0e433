"""Stacks: many independent networks of one shape, evaluated by one call per layer.

A stack maps ``(networks, batch, *sample)`` to logits ``(networks, classes, batch)``. Each network
is initialised from its own NumPy generator, so its weights depend neither on the device nor on
the rest of the stack, and torch's global generator is left alone.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Generators = Sequence[np.random.Generator]

SOFTPLUS_SHARPNESS = 2.0
FINAL_SIDE = 4
MIN_CONVOLUTIONS = 3


def _uniform(generators: Generators, shape: tuple[int, ...], fan_in: int) -> Tensor:
    """Torch's default initialisation, with one leading entry per generator."""
    bound = 1 / math.sqrt(fan_in)
    weights = np.stack([generator.uniform(-bound, bound, shape) for generator in generators])
    return torch.from_numpy(weights.astype(np.float32))


def _activation(smooth: bool) -> nn.Module:
    return nn.Softplus(SOFTPLUS_SHARPNESS) if smooth else nn.ReLU(inplace=True)


class StackedLinear(nn.Module):
    """Maps ``(networks, inputs, batch)`` to ``(networks, outputs, batch)``."""

    def __init__(self, generators: Generators, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(_uniform(generators, (outputs, inputs), inputs))
        self.bias = nn.Parameter(_uniform(generators, (outputs, 1), inputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, x)


class _FrozenConvolution(torch.autograd.Function):
    """A 3 x 3 convolution that is differentiated by its input alone.

    Torch's second derivative also finds that by the weights, which is half of its time.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, stride: int, groups: int) -> Any:
        ctx.weight = weight
        ctx.geometry = stride, 1, [(n - 1) % stride for n in x.shape[2:]], groups
        return functional.conv2d(x, weight, bias, stride, 1, 1, groups)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        slope = slope.contiguous(memory_format=torch.channels_last)
        return functional.conv_transpose2d(slope, ctx.weight, None, *ctx.geometry), *[None] * 4


class StackedConvolution(nn.Module):
    """A 3 x 3 convolution and BatchNorm, with each network as one group of channels."""

    def __init__(self, generators: Generators, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        weight = _uniform(generators, (outputs, inputs, 3, 3), 9 * inputs).flatten(0, 1)
        self.weight = nn.Parameter(weight)
        self.norm = nn.BatchNorm2d(len(weight), device=weight.device, dtype=weight.dtype)
        self.stride, self.groups = stride, len(generators)

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            maps = functional.conv2d(x, self.weight, None, self.stride, 1, 1, self.groups)
            return self.norm(maps)
        # Folded into the weights, since BatchNorm's second derivative is slow.
        norm: Any = self.norm
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        bias = norm.bias - norm.running_mean * scale
        weight = self.weight * scale[:, None, None, None]
        return _FrozenConvolution.apply(x, weight, bias, self.stride, self.groups)


class PerceptronStack(nn.Sequential):
    """Networks for vectors, with two hidden layers of ``width`` units."""

    def __init__(
        self, generators: Generators, shape: Sequence[int], classes: int, width: int, smooth: bool
    ) -> None:
        super().__init__(
            StackedLinear(generators, shape[0], width),
            _activation(smooth),
            StackedLinear(generators, width, width),
            _activation(smooth),
            StackedLinear(generators, width, classes),
        )

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mT)


class ConvolutionalStack(nn.Module):
    """Networks for ``(H, W, C)`` images: strided convolutions down to 4 x 4, then a linear layer.

    The first convolution has ``width`` channels, the second twice and the rest four times as many.
    """

    def __init__(
        self, generators: Generators, shape: Sequence[int], classes: int, width: int, smooth: bool
    ) -> None:
        super().__init__()
        rows, columns, colours = shape
        strides: list[int] = []
        while max(rows, columns) > FINAL_SIDE:
            rows, columns = math.ceil(rows / 2), math.ceil(columns / 2)
            strides.append(2)
        strides = [1] * (MIN_CONVOLUTIONS - len(strides)) + strides
        channels = [colours] + [width * min(2**depth, 4) for depth in range(len(strides))]
        self.body = nn.Sequential()
        for (inputs, outputs), stride in zip(pairwise(channels), strides, strict=True):
            self.body.append(StackedConvolution(generators, inputs, outputs, stride))
            self.body.append(_activation(smooth))
        self.head = StackedLinear(generators, channels[-1] * rows * columns, classes)

    def forward(self, x: Tensor) -> Tensor:
        networks = len(x)
        # Channels stay last in memory, which is the faster layout on CPUs and on recent GPUs.
        images = x.permute(1, 2, 3, 0, 4).flatten(3).permute(0, 3, 1, 2) - 0.5
        maps = self.body(images).permute(0, 2, 3, 1).unflatten(3, (networks, -1))
        features = maps.permute(3, 0, 1, 2, 4).flatten(2)
        # Transposed, so that the gradient comes back with channels last too.
        return torch.baddbmm(self.head.bias.mT, features, self.head.weight.mT).mT


class Classifier(nn.Module):
    """A stack of one as an ordinary module: ``(batch, *sample)`` to ``(batch, classes)``."""

    def __init__(self, stack: nn.Module) -> None:
        super().__init__()
        self.stack = stack

    def forward(self, x: Tensor) -> Tensor:
        return self.stack(x.unsqueeze(0)).squeeze(0).mT
