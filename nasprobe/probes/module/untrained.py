"""A module that is ours to change: its weights redrawn, and its input shape found."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from entanglement.common.errors import InputError
from nasprobe.probes.images import Shape
from nasprobe.probes.module.layers import tensors_in
from nasprobe.probes.protocol import Protocol
from nasprobe.probes.weights import generator, kaiming_uniform

COMMON_SIDES = (32, 28, 16, 64, 96, 128, 224)
EMBEDDING_DEVIATION = 0.02
ALMOST_ZERO = 1e-6
TRIAL_IMAGES = 3  # an odd number, seldom the length of any other axis


class Untrained:
    """Takes over ``model``: in eval mode, so without dropout, but on each batch's statistics."""

    def __init__(self, model: nn.Module, protocol: Protocol, shape: Shape | None = None) -> None:
        self.model = model.to(protocol.device, torch.float32)
        self.model.eval()
        self.protocol = protocol
        for module in model.modules():
            if isinstance(module, _BatchNorm) and protocol.running_statistics:
                module.reset_running_stats()
            elif isinstance(module, _BatchNorm):
                module.running_mean = module.running_var = None
            elif isinstance(module, nn.RNNBase):  # cuDNN gives it no gradients in eval mode
                module.train().dropout = 0.0
        self.shape = shape or protocol.input_shape or self._find_shape()
        if any(map(nn.parameter.is_lazy, model.parameters())):
            self._try(self.shape)
        self._is_fixed = {
            name: bool((values == values.flatten()[:1]).all())
            for name, values in model.named_parameters()
            if "weight" not in name and "bias" not in name
        }
        self._drawn: tuple[int, float] | None = None
        self.redraw(0)
        outputs = self._try(self.shape)
        self.is_connected = any((output != output[:1]).any() for output in outputs)

    def redraw(self, number: int, gain: float | None = None) -> nn.Module:
        """Kaiming weights, unit scales and zero biases: nothing of the given weights is left."""
        gain = gain or self.protocol.gain
        if self._drawn == (number, gain):
            return self.model
        self._drawn = number, gain
        for name, values in self.model.requires_grad_().named_parameters():
            kind = name.rpartition(".")[2]
            if "bias" in kind and values.ndim == 1:
                values.data.zero_()
            elif "weight" in kind and values.ndim == 1:
                is_slope = isinstance(self.model.get_submodule(name.rpartition(".")[0]), nn.PReLU)
                values.data.fill_(0.25 if is_slope else 1)
            elif self._is_fixed.get(name):  # a constant, such as a layer scale, is a design
                # A branch whose scale starts at zero will learn, so it must not look dead.
                values.data.masked_fill_(values == 0, ALMOST_ZERO)
            else:
                source = generator(self.protocol.seed, number, name, tuple(values.shape))
                values.data.copy_(_drawn(name, tuple(values.shape), gain, source))
        return self.model

    def logits(self, inputs: Tensor) -> Tensor:
        """The last of the model's outputs, as ``(samples, classes)``."""
        return list(tensors_in(self.model(inputs)))[-1].reshape(len(inputs), -1)

    def weight_gradients(self, loss: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each convolution and linear weight, with the gradient of ``loss``."""
        named = self.model.named_parameters()
        weights = [values for name, values in named if "weight" in name and values.ndim > 1]
        if not weights:
            return []
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        return list(zip(weights, gradients, strict=True))

    def _try(self, shape: Shape) -> list[Tensor]:
        inputs = self.protocol.inputs(shape)[:TRIAL_IMAGES].to(self.protocol.device, copy=True)
        try:
            with torch.no_grad():
                outputs = list(tensors_in(self.model(inputs)))
        except (RuntimeError, ValueError, TypeError, AssertionError, IndexError) as error:
            advice = "Give the shape of one sample as input_shape (--input-shape)."
            if any(isinstance(module, nn.Embedding) for module in self.model.modules()):
                advice += " If it takes token ids, score the part after its embedding."
            raise InputError(
                f"{type(self.model).__name__} fails on a batch of float inputs shaped {shape}: "
                f"{str(error).rstrip('.')}. {advice}"
            ) from error
        if not outputs:
            raise InputError(f"{type(self.model).__name__} returns no tensor of floats.")
        return outputs

    def _find_shape(self) -> Shape:
        failures = []
        for shape in dict.fromkeys(_likely_shapes(self.model, self.protocol.data.shape)):
            try:
                self._try(shape)
            except InputError as error:
                failures.append(error)
            else:
                return shape
        raise failures[0]


def _drawn(name: str, shape: Shape, gain: float, source: torch.Generator) -> Tensor:
    if "weight" in name and len(shape) > 1:
        return kaiming_uniform(shape, gain, source)
    return EMBEDDING_DEVIATION * torch.randn(shape, generator=source)


def _likely_shapes(model: nn.Module, native: Shape) -> Iterator[Shape]:
    """The data's own shape, then what the model's first layer suggests."""
    kinds = nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear, nn.RNNBase
    first = next((module for module in model.modules() if isinstance(module, kinds)), None)
    if isinstance(first, nn.RNNBase):
        yield COMMON_SIDES[0], first.input_size
    if isinstance(first, nn.Linear) and first.in_features:
        size = first.in_features
        if math.prod(native) == size:
            yield native
        yield (size,)
        for channels in (3, 1):
            if channels * math.isqrt(size // channels) ** 2 == size:
                yield channels, math.isqrt(size // channels), math.isqrt(size // channels)
        yield COMMON_SIDES[0], size  # a sequence of tokens
    channels = getattr(first, "in_channels", 0) or native[0]
    if isinstance(first, nn.Conv1d):
        yield channels, native[0] // channels if len(native) == 1 else 256
    if isinstance(first, nn.Conv3d):
        yield channels, 8, 16, 16
    yield native if len(native) == 1 else (channels, *native[1:])
    if len(native) > 1:
        yield from ((channels, side, side) for side in COMMON_SIDES)
