"""What the baselines share: watching a forward pass, and the loss of a batch."""

import contextlib
import re
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, count, leading
from nasprobe.networks.graph import Layer
from nasprobe.networks.module_probe import Unscorable
from nasprobe.networks.network import Network, call
from nasprobe.networks.survey import is_broken
from nasprobe.networks.trace import as_maps
from nasprobe.result import NOT_FINITE

# Each of these is positive exactly where its input is.
RECTIFIERS: set[Callable] = {
    *(functional.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_),
    *(functional.relu6, functional.hardtanh, functional.leaky_relu, functional.elu),
    *(functional.gelu, functional.silu, functional.hardswish, functional.mish, functional.prelu),
}
RECTIFIER_CLASS = re.compile("gelu|silu|swish|mish", re.IGNORECASE)
ACTIVATIONS: set[Callable] = {*RECTIFIERS, torch.tanh, torch.sigmoid, Tensor.tanh, Tensor.sigmoid}
# A backward pass keeps every activation, so a part is at most 64 images of 64 x 64, or 8 samples.
PART_VALUES = 64 * 3 * 64 * 64
PART_SAMPLES = 8


class Watching(TorchFunctionMode):
    """Inside it, ``observe`` gets each output of ``functions`` that has a part for each sample."""

    def __init__(
        self, functions: Collection[Callable], samples: int, observe: Callable[[Tensor], None]
    ) -> None:
        super().__init__()
        self.functions, self.samples, self.observe = functions, samples, observe

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in self.functions and result.shape[:-1].numel() >= self.samples:
            self.observe(result)
        return result


def watch_switches(
    method: str, model: nn.Module, batch: Batch, observe: Callable[[Tensor], None]
) -> None:
    """For each of the `RECTIFIERS` that runs, show which ``(samples, units)`` are on."""
    samples, calls = count(batch), 0

    def note(output: Tensor) -> None:
        nonlocal calls
        calls += 1
        observe(as_maps(output > 0, samples).flatten(1))

    with torch.no_grad(), Watching(RECTIFIERS, samples, note):
        check_finite(*call(model, batch))
    by_name = [each for each in model.modules() if RECTIFIER_CLASS.search(type(each).__name__)]
    if by_name and not calls:  # it is spelt out in arithmetic, as GPT-2's GELU is
        with torch.no_grad(), contextlib.ExitStack() as hooks:
            for module in by_name:
                hooks.enter_context(module.register_forward_hook(lambda *seen: note(seen[2])))
            call(model, batch)
    if not calls:
        raise InputError(f"{method} needs a ReLU or a function like it. Use another method.")


def watch_layers(network: Network, batch: Batch, observe: Callable[[tuple, Tensor], None]) -> None:
    """Show what each weight layer and each of the `ACTIVATIONS` gives, with the channels last.

    With it comes its place in the network, which is the same at each step of a recurrent layer.
    """
    samples = count(batch)
    place: tuple = ()
    after_convolution = False

    def before(layer: Layer, inputs: Tensor, output: Tensor) -> None:
        nonlocal place, after_convolution
        place, after_convolution = layer.key, layer.kind == "convolution"
        observe(place, output)

    def after(output: Tensor) -> None:
        nonlocal place
        maps = as_maps(output.movedim(1, -1) if after_convolution else output, samples)
        place += (maps.shape[-1],)
        observe(place, maps)

    with Watching(ACTIVATIONS, samples, after):
        check_finite(*network.traced(batch, before)[1])


def check_finite(*outputs: Tensor) -> None:
    """The survey saw only a few of the samples."""
    if any(map(is_broken, outputs)):
        raise Unscorable(NOT_FINITE)


def cross_entropy(network: Network, batch: Batch, labels: Tensor) -> Tensor:
    logits = network.logits(batch)
    check_finite(logits)
    if logits.shape[1] == 1:  # the log odds of the second class
        logits = functional.pad(logits, (1, 0))
    return functional.cross_entropy(logits, labels % logits.shape[1])


def modest_parts(batch: Batch) -> tuple[Tensor, ...]:
    """The rows of near-equal parts, which depend on the input alone and so suit any candidate."""
    most = max(PART_VALUES // leading(batch)[0].numel(), PART_SAMPLES)
    return torch.arange(count(batch)).tensor_split(-(-count(batch) // most))
