"""What goes wrong in a network, under its own weights. docs/scoring.md states each threshold."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from nasprobe.inputs.batches import Batch, copied_to
from nasprobe.networks.graph import Layer, Node, Step
from nasprobe.networks.network import Network, call
from nasprobe.networks.survey import Survey
from nasprobe.networks.weights import generator

MOST_GAIN = 10  # Kaiming's is 1.4, and training seldom takes it past 5
MOST_GROWTH = 1e3  # of the scale, and of the gradient on its way back
MOST_DEAD = 0.9
FAINT, LOST = 1e-3, 1e-5  # shares of the differences between the samples that enter the network


@dataclass
class Vitals:
    """What one layer showed, with an entry in each list for each use."""

    scales: list[float] = field(default_factory=list)
    arriving: list[float] = field(default_factory=list)
    """How much its input differs between samples, and its output in `leaving`."""
    leaving: list[float] = field(default_factory=list)
    dead: list[float] = field(default_factory=list)
    input_scale: float = 0.0
    has_equal_units: bool = False
    gain: float = 0.0
    gradient: float = math.nan


def diagnose(network: Network, batch: Batch, survey: Survey) -> dict[tuple, dict[str, Any]]:
    """The further columns of each layer's row, by its key."""
    vitals = _vitals(network, batch, survey.layers)
    read = [layer for layer in survey.live if vitals[layer.key].scales]
    causes = {}
    for layer in read:
        own, first, last = (vitals[each.key] for each in (layer, read[0], read[-1]))
        causes[layer.key] = _cause(own, first, last)
    return {
        key: {
            "scale": math.sqrt(fmean(s * s for s in own.scales)) if own.scales else math.nan,
            "dead": fmean(own.dead) if own.dead else math.nan,
            "gradient": own.gradient,
            "diagnosis": causes.get(key, ""),
        }
        for key, own in vitals.items()
    }


def _cause(own: Vitals, first: Vitals, last: Vitals) -> str:
    """A branch or a last layer may start at zero, as long as the samples still reach the end."""
    entering = max(first.arriving)
    is_lost = max(last.arriving) <= LOST * entering and own is not last
    if not all(map(math.isfinite, own.scales)):
        return "its output holds NaN or infinity"
    if is_lost and not own.gain:
        return "its weights are all zero, so nothing passes through it"
    if own.gain > MOST_GAIN:
        return f"its weights are too large: it makes its output explode {own.gain:.0f}-fold"
    if max(own.scales) > MOST_GROWTH * max(first.input_scale, 1):
        return f"the activations explode, to a scale of {max(own.scales):.2g}"
    if is_lost and max(own.leaving) < FAINT * entering:
        return "the signal vanishes: its output hardly depends on the input"
    if own.dead and (dead := fmean(own.dead)) >= MOST_DEAD:
        return f"{dead:.0%} of its units are dead, with the same activation for every sample"
    if own.has_equal_units and own.gain and own is not last:
        return "its units are all equal, so they can't learn different things"
    if own is first and own.gradient > MOST_GROWTH * last.gradient > 0:
        return (
            f"the gradient explodes, to {own.gradient / last.gradient:.0e} times the last layer's"
        )
    return ""


def _vitals(network: Network, batch: Batch, layers: list[Layer]) -> dict[tuple, Vitals]:
    vitals: dict[tuple, Vitals] = defaultdict(Vitals, {layer.key: Vitals() for layer in layers})

    def observe(layer: Layer, inputs: Tensor, output: Tensor) -> None:
        own = vitals[layer.key]
        own.scales.append(_root_mean_square(output))
        own.arriving.append(_root_mean_square(inputs - inputs[:1]))
        own.leaving.append(_root_mean_square(output - output[:1]))
        own.input_scale = max(own.input_scale, _root_mean_square(inputs))
        spread = _root_mean_square(output - output[..., :1])
        own.has_equal_units = output.shape[-1] > 1 and spread <= LOST * own.leaving[-1] > 0

    def on_bend(node: Node, output: Tensor) -> None:
        if node.curve and (use := _layer_before(node)) and use.layer:
            axis = 1 if use.layer.kind == "convolution" else -1
            if output.ndim > 1 and output.shape[axis] == use.shape[axis]:
                units = output.movedim(axis, 0).flatten(1).real.float()
                is_constant = units.amax(1) == units.amin(1)
                dead[use] = is_constant.float().mean().item()  # the last step of a spelt-out curve

    dead: dict[Node, float] = {}
    trace, _ = network.traced(batch, observe, on_bend=on_bend)
    for use, share in dead.items():
        assert use.layer
        vitals[use.layer.key].dead.append(share)
    _backward(network, batch)
    for layer in layers:
        weights = [values for _, values in trace.named(layer.sources)]
        own, gradients = vitals[layer.key], [w.grad for w in weights if w.grad is not None]
        own.gain = math.prod(map(_root_mean_square, weights)) * math.sqrt(layer.fan_in)
        if gradients:
            own.gradient = math.hypot(*(gradient.norm().item() for gradient in gradients))
    return vitals


def _layer_before(node: Node) -> Node | None:
    """The latest use of a layer that reaches ``node`` through norms, sums and pooling alone."""
    waiting = [read.node for read in node.reads]
    for earlier in waiting:
        if earlier.step is Step.LAYER:
            return earlier
        if not earlier.bent and earlier.step is not Step.OTHER:
            waiting += (read.node for read in earlier.reads if read.node not in waiting)
    return None


def _backward(network: Network, batch: Batch) -> None:
    """Of a random direction in the outputs. A trained network's own loss has little gradient."""
    outputs = call(network.model, copied_to(network.device, batch))
    source = generator(network.seed, "direction")
    terms = [
        (output.real * torch.randn(output.shape, generator=source).to(output.device)).sum()
        / math.sqrt(output.numel())
        for output in outputs
        if output.requires_grad and output.numel()
    ]
    if terms:
        torch.stack(terms).sum().backward()


def _root_mean_square(values: Tensor) -> float:
    return values.abs().double().square().mean().sqrt().item()
