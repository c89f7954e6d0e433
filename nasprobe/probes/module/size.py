"""Counting a module's parameters and multiply-adds, and finding the layers that do nothing."""

from typing import NamedTuple

import torch
from torch import nn

from nasprobe.probes.images import Shape
from nasprobe.probes.module.layers import Layer, tensors_in, watch_layers
from nasprobe.probes.module.untrained import TRIAL_IMAGES, Untrained
from nasprobe.probes.weights import generator


class LiveLayers(NamedTuple):
    is_live: list[bool]
    """For each use of a weight layer, in order."""
    params: int
    multiply_adds: int


def count_size(model: nn.Module, shape: Shape) -> tuple[int, int]:
    """Every parameter, and the multiply-adds of the weight layers for one sample."""
    counts: list[int] = []
    device = next((values.device for values in model.parameters()), None)
    model = model.eval() if model.training else model
    with torch.no_grad(), watch_layers(lambda layer: counts.append(layer.multiply_adds)):
        model.float()(torch.zeros(2, *shape, dtype=torch.float32, device=device))
    return sum(values.numel() for values in model.parameters()), sum(counts) // 2


def live_layers(network: Untrained) -> LiveLayers:
    """A layer is live if its weight has a gradient: it is fed, and it reaches the output."""
    inputs = network.protocol.inputs(network.shape)[:TRIAL_IMAGES].to(network.protocol.device)
    layers: list[Layer] = []
    with torch.enable_grad():
        with watch_layers(layers.append):
            outputs = list(tensors_in(network.redraw(0)(inputs.clone())))
        source = generator("liveness")
        signals = [torch.randn(each.shape, generator=source).to(each) for each in outputs]
        total = torch.stack([(a * b).sum() for a, b in zip(outputs, signals, strict=True)]).sum()
        weights = [layer.weight for layer in layers if layer.weight.requires_grad]
        gradients = torch.autograd.grad(total, weights, allow_unused=True) if weights else ()
    dead = {
        id(weight)
        for weight, gradient in zip(weights, gradients, strict=True)
        if gradient is None or not gradient.any()
    }
    live = [layer for layer in layers if id(layer.weight) not in dead]
    return LiveLayers(
        [id(layer.weight) not in dead for layer in layers],
        sum({id(layer.weight): layer.weight_count for layer in live}.values()),
        sum(layer.multiply_adds for layer in live) // len(inputs),
    )
