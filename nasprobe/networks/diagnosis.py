"""What goes wrong in a network, under its own weights.

A layer gets the first cause that holds: values that are not finite; weights that are all zero; a
gain over 10, or 20 before a norm; activations that have grown 1,000-fold; under 0.1% of the
differences between samples left; 90% of units dead or saturated; equal units; or a first layer's
gradient that is zero, or 10,000 times the last layer's.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from nasprobe.inputs.batches import Batch, copied_to
from nasprobe.networks.graph import Layer, Node, Step
from nasprobe.networks.initialisation import generator
from nasprobe.networks.network import Network, call
from nasprobe.networks.survey import Survey

MOST_GAIN = 10  # Kaiming's is 1.4. Before a norm it may be twice this, as in trained transformers
MOST_GROWTH = 1e3
MOST_GRADIENT = 1e4  # of the first layer, relative to the last
MOST_DEAD = 0.9
FAINT, LOST = 1e-3, 1e-5  # shares of the differences between the samples that enter the network
ALL_ZERO = "its weights are all zero, so nothing passes through it"


@dataclass
class Vitals:
    """What one layer showed, with an entry in each list for each use."""

    scales: list[float] = field(default_factory=list)
    arriving: list[float] = field(default_factory=list)
    """How much its input differs between samples, and its output in `leaving`."""
    leaving: list[float] = field(default_factory=list)
    dead: list[float] = field(default_factory=list)
    saturated: float = 0.0
    input_scale: float = 0.0
    is_normalised: bool = True
    """Whether a norm stands between it and each next layer."""
    has_equal_units: bool = False
    gain: float = 0.0
    gradient: float = math.nan


def diagnose(network: Network, batch: Batch, survey: Survey) -> dict[tuple, dict[str, Any]]:
    """The further columns of each layer's row, by its key."""
    vitals = _vitals(network, batch, survey.layers)
    read = [layer for layer in survey.live if vitals[layer.key].scales]
    chain = [vitals[layer.key] for layer in read]
    causes = {layer.key: _cause(vitals[layer.key], chain[0], chain[-1]) for layer in read}
    is_silent = bool(chain) and not max(chain[0].arriving)
    for layer in survey.live:
        if math.isnan(gain := vitals[layer.key].gain):
            causes[layer.key] = "its weights hold NaN"
        elif layer.kind == "embedding" and is_silent and not gain:
            causes[layer.key] = ALL_ZERO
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
        return ALL_ZERO
    usual = max(first.input_scale, 1)
    gain = min(own.gain, max(own.scales) / (own.input_scale or math.inf))
    if own is not last and gain > MOST_GAIN * (2 if own.is_normalised else 1):
        return f"its weights are too large: they make its output explode {gain:.0f}-fold"
    if max(own.scales) > MOST_GROWTH * usual:
        return f"the activations explode, to a scale of {max(own.scales):.2g}"
    if is_lost and max(own.leaving) < FAINT * entering:
        return "the signal vanishes: its output hardly depends on the input"
    if own.dead and (dead := fmean(own.dead)) >= MOST_DEAD:
        return f"{dead:.0%} of its units are dead, with the same activation for every sample"
    if own.saturated >= MOST_DEAD:
        return f"{own.saturated:.0%} of its activations are saturated, so little gradient passes"
    if own.has_equal_units and own.gain and own is not last:
        return "its units are all equal, so they can't learn different things"
    if own is first and own.gradient == 0 < last.gain and not is_lost and own is not last:
        return "no gradient reaches it"
    if own is first and own.gradient > MOST_GRADIENT * last.gradient > 0:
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
        """Of a curve that is spelt out, the last step overwrites the others."""
        if not (node.curve and (use := _layer_before(node)) and use.layer):
            return
        axis, ends = 1 if use.layer.kind == "convolution" else -1, node.curve.values[-1].float()
        values, span = output.real.float(), (ends[-1] - ends[0]).abs().item()
        at_zero = node.curve.values[0].float().mean().item()
        vitals[use.layer.key].saturated = 0.0
        if not node.curve.is_rectifier and (values - at_zero).abs().max() < FAINT:
            return  # a gate or a scale that starts at zero, and has a slope there
        if (ends[1] - ends[0]).abs() + (ends[-1] - ends[-2]).abs() < FAINT * span:
            gaps = torch.minimum((values - ends[0].item()).abs(), (values - ends[-1].item()).abs())
            vitals[use.layer.key].saturated = (gaps < FAINT * span).float().mean().item()
        if output.ndim > 1 and not output.shape[axis] % use.shape[axis]:  # it may be flattened
            units = values.movedim(axis, 0).reshape(use.shape[axis], -1)
            dead[use] = (units.amax(1) == units.amin(1)).float().mean().item()

    dead: dict[Node, float] = {}
    trace, _ = network.traced(batch, observe, on_bend=on_bend)
    for use, share in dead.items():
        assert use.layer
        vitals[use.layer.key].dead.append(share)
    for layer in _unnormalised(trace.wiring.nodes):
        vitals[layer.key].is_normalised = False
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
        if not earlier.bent and (earlier.step is not Step.OTHER or "pool" in earlier.operation):
            waiting += (read.node for read in earlier.reads if read.node not in waiting)
    return None


def _unnormalised(nodes: list[Node]) -> Iterator[Layer]:
    reaching: dict[Node, set[Layer]] = {}
    for node in nodes:
        layers = set().union(*(reaching[read.node] for read in node.reads))
        if node.layer:
            yield from layers
        is_norm = node.normalises or "norm" in node.operation
        reaching[node] = {node.layer} if node.layer else set() if is_norm else layers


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
    with contextlib.suppress(RuntimeError):  # some models can't be differentiated in eval mode
        torch.stack(terms).sum().backward()


def _root_mean_square(values: Tensor) -> float:
    return values.abs().double().square().mean().sqrt().item()
