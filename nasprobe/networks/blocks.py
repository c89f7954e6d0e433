"""What the repeated cells of a network do, where a space or a user names them as blocks."""

import contextlib
import difflib
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, count, tensors_in
from nasprobe.measures.activations import Activations, linearity
from nasprobe.networks.graph import Layer
from nasprobe.networks.network import Network
from nasprobe.networks.trace import Finished, as_maps

# A cell space repeats one cell, so a few small images in its first stage stand for the whole.
CELL_IMAGES = 4
CELL_PIXELS = 16
CELL_FEATURE_PIXELS = 8


class BlockMeasures(NamedTuple):
    """What one block does, or the weighted mean over several. docs/method.md defines each."""

    isotropy: Tensor
    linearity: Tensor
    growth: Tensor
    """The log of how far the block magnifies a small perturbation."""
    fullness: Tensor
    """The sum of `fullness` over the block's weight layers."""


def fullness(layer_input: Activations) -> Tensor:
    """From 0 to about 1: the squared geometric mean of the input's scaled eigenvalues."""
    return (2 * layer_input.channel_isotropy()).exp()


def measure_block(before: Activations, after: Activations, layer_fullness: Tensor) -> BlockMeasures:
    growth = after.sensitivity - before.sensitivity
    measures = after.isotropy(), linearity(before, after), growth, layer_fullness
    return BlockMeasures(*torch.broadcast_tensors(*measures))


def named_modules(model: nn.Module, patterns: Sequence[str]) -> dict[str, nn.Module]:
    """Those that match, where ``*`` stands for one part of a dotted name."""
    modules = dict(model.named_modules()) if patterns else {}
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in modules):
            close = difflib.get_close_matches(pattern, list(modules)[1:], n=5, cutoff=0)
            raise InputError(
                f"The model has no module named {pattern!r}. Names are those of "
                f"model.named_modules(), such as: {', '.join(close)}."
            )
    return {n: part for n, part in modules.items() if any(_matches(n, p) for p in patterns)}


def _matches(name: str, pattern: str) -> bool:
    parts, wanted = name.split("."), pattern.split(".")
    return bool(name) and len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted))


def main_input(given: Sequence[Tensor], samples: int) -> Tensor:
    """The first, or the last of several maps: a DARTS cell takes the two cells before it."""
    maps = [tensor for tensor in given if tensor.ndim == 4 and len(tensor) == samples]
    return maps[-1] if given[0].ndim == 4 and maps else given[0]


class Taps:
    """Hooks that copy what modules take and give, as ``(samples, height, width, channels)``."""

    def __init__(self, samples: int) -> None:
        self.samples = samples
        self._latest: tuple[Layer, torch.Size] | None = None

    def __call__(self, layer: Layer, inputs: Tensor, output: Tensor) -> None:
        self._latest = layer, output.shape

    @contextlib.contextmanager
    def on(self, modules: Sequence[nn.Module], enter: Callable, leave: Callable) -> Iterator[None]:
        def before(_: nn.Module, args: Any, kwargs: Any) -> None:
            enter(self._maps(main_input(_floats((args, kwargs)), self.samples)))

        def after(_: nn.Module, args: Any, result: Any) -> None:
            leave(self._maps(_floats(result)[0]))

        with contextlib.ExitStack() as stack:
            for module in modules:
                stack.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
                stack.enter_context(module.register_forward_hook(after))
            yield

    def _maps(self, values: Tensor) -> Tensor:
        # A shape alone can't tell tokens from a series, but the layer that made it can.
        has_channels_last = values.ndim < 4
        if self._latest:
            layer, shape = self._latest
            is_linear = layer.kind != "convolution"
            if values.ndim < 4:
                has_channels_last = is_linear or shape[2] > 1  # or patches, flattened into tokens
            else:
                has_channels_last = is_linear and values.shape == shape
        return as_maps(values if has_channels_last else values.movedim(1, -1), self.samples).clone()


def _floats(value: Any) -> list[Tensor]:
    if floats := [t for t in tensors_in(value) if t.is_floating_point() and t.ndim > 1]:
        return floats
    raise InputError("A module named in blocks or features must take and give a tensor of floats.")


def read_blocks(
    network: Network, blocks: Sequence[nn.Module], batch: Batch, is_live: Callable[[Layer], bool]
) -> BlockMeasures:
    """The mean over ``blocks``, each in proportion to its positions."""
    taps = Taps(count(batch))
    running: list[tuple[Tensor, list[Tensor]]] = []
    finished: list[tuple[Tensor, list[Tensor], Tensor]] = []

    def observe(layer: Layer, inputs: Tensor, output: Tensor) -> None:
        taps(layer, inputs, output)
        if running and is_live(layer):
            running[-1][1].append(inputs.clone())

    def leave(output: Tensor) -> None:
        finished.append((*running.pop(), output))
        if len(finished) == len(blocks):
            raise Finished

    with taps.on(blocks, lambda inputs: running.append((inputs, [])), leave):
        network.traced(batch, observe)
    if not finished:
        raise InputError("The model calls none of the modules that are named as its blocks.")
    table = torch.stack([torch.stack(_measured(*block)) for block in finished])
    weights = table.new_tensor([_positions(output) for _, _, output in finished])
    return BlockMeasures(*weights @ table / weights.sum())


def _measured(inputs: Tensor, layer_inputs: list[Tensor], output: Tensor) -> BlockMeasures:
    # A gate that sees one pooled position has too few points to be measured.
    seen = [Activations.of(maps) for maps in layer_inputs if _positions(maps) >= _positions(output)]
    filled = sum(map(fullness, seen), output.new_zeros((), dtype=torch.float64))
    return measure_block(Activations.of(inputs), Activations.of(output), filled)


def _positions(maps: Tensor) -> int:
    return maps.shape[1:3].numel()
