"""AZ-NAS (Lee and Ham, 2024): expressivity, progressivity, trainability and size, by rank."""

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from entanglement.common import InputError
from nasprobe.inputs.batches import count, map_samples, tensors_in
from nasprobe.measures.agreement import ranks
from nasprobe.methods.method import LOWEST, Method, Statistics, Summary, mean
from nasprobe.methods.passes import check_finite
from nasprobe.networks.blocks import main_input, named_modules
from nasprobe.networks.graph import Layer
from nasprobe.networks.initialisation import generator
from nasprobe.networks.network import call
from nasprobe.networks.probe import ModuleProbe
from nasprobe.networks.trace import as_maps
from nasprobe.settings import Protocol

PARTS = ("expressivity", "progressivity", "trainability", "complexity")
CONTAINERS = nn.Sequential, nn.ModuleList, nn.ModuleDict
EPSILON = 1e-6  # the authors': a block that passes no gradient still ranks above an identity


class AzNas(Method):
    """The sum of ``ln(rank / pool size)`` over `PARTS`, so it exists only for a pool.

    It reads the modules that ``blocks`` names, or else the repeated composite modules, or else the
    weight layers. As in the authors' code, a block that passes its gradient back unchanged gets the
    worst trainability.
    """

    name = "aznas"
    version = 3
    disconnected_score = LOWEST
    counts_dead_edges = True
    needs_pool = True

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Statistics]:
        (init,), survey, protocol = draws, probe.check(), probe.protocol
        source = generator(protocol.seed, init, self.name)

        def kaiming_normal(shape: tuple[int, ...], *_: object) -> Tensor:
            return torch.randn(shape, generator=source) * math.sqrt(2 / math.prod(shape[1:]))

        def noise(values: Tensor) -> Tensor:
            is_float = values.is_floating_point()
            return torch.randn(values.shape, generator=source).to(values) if is_float else values

        model = probe.network.initialise(init, kaiming=kaiming_normal).requires_grad_(False)
        batch = map_samples(noise, probe.samples())
        blocks = named_modules(model, protocol.blocks) if protocol.blocks else likely_blocks(model)
        reader = BlockReader(count(batch), source)
        with reader.on(blocks, survey.live):
            check_finite(*call(model, batch))
        if not reader.signals:
            raise InputError(
                "aznas found no block of this model that passes a gradient from floats to floats. "
                "Name its blocks with blocks= (--blocks), or use another method."
            )
        entropies, signals = reader.entropies, reader.signals
        progress = min(second - first for first, second in itertools.pairwise(entropies))
        parts = sum(entropies), progress, sum(signals) / len(signals), survey.flops
        return [{name: [value] for name, value in zip(PARTS, parts, strict=True)}]

    def summarise_draws(self, readings: Statistics, protocol: Protocol) -> Summary:
        return {"score": math.nan} | {name: mean(readings[name]) for name in PARTS}

    def pool_scores(self, summaries: Sequence[Summary]) -> list[float]:
        table = np.array([[summary[name] for name in PARTS] for summary in summaries], dtype=float)
        ranked = np.apply_along_axis(ranks, 0, np.nan_to_num(table, nan=-np.inf))
        return np.log(ranked / len(table)).sum(1).tolist()


def likely_blocks(model: nn.Module) -> dict[str, nn.Module]:
    """The composite members of containers that hold a repeated class; else the weight layers."""
    repeats = Counter(type(module) for module in model.modules() if _is_composite(module))

    def inside(prefix: str, parent: nn.Module) -> Iterator[tuple[str, nn.Module]]:
        holds_blocks = isinstance(parent, CONTAINERS) and any(
            repeats[type(child)] > 1 for child in parent.children()
        )
        for name, child in parent.named_children():
            if holds_blocks and _is_composite(child) and not _is_stage(child):
                yield prefix + name, child
            else:
                yield from inside(f"{prefix}{name}.", child)

    layers = [(name, module) for name, module in model.named_modules() if _matrices(module, False)]
    return dict(inside("", model)) or dict(layers[1:-1] or layers)  # less stem and classifier


def _is_composite(module: nn.Module) -> bool:
    return not isinstance(module, CONTAINERS) and next(module.children(), None) is not None


def _is_stage(module: nn.Module) -> bool:
    """Whether most of its weight layers are in a chain of blocks with several each."""
    chains = (child for child in module.children() if isinstance(child, nn.Sequential))
    held = [_matrices(block) for chain in chains for block in chain if _is_composite(block)]
    return 2 * sum(count for count in held if count > 1) > _matrices(module)


def _matrices(module: nn.Module, recurse: bool = True) -> int:
    named = module.named_parameters(recurse=recurse)
    return sum("weight" in name and values.ndim > 1 for name, values in named)


class BlockReader:
    """The ``entropies`` of the first input and of each output, and each block's ``signals``."""

    def __init__(self, samples: int, source: torch.Generator) -> None:
        self.samples, self.source = samples, source
        self.entropies: list[float] = []
        self.signals: list[float] = []
        self._entered: list[Tensor | None] = []

    @contextlib.contextmanager
    def on(self, blocks: Mapping[str, nn.Module], live: Sequence[Layer]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for name, block in blocks.items():
                # A shape alone can't tell where the channels are, but the first layer can.
                own = [layer for layer in live if f"{layer.name}.".startswith(f"{name}.")] or live
                leave = functools.partial(self._leave, bool(own) and own[0].kind == "convolution")
                stack.enter_context(block.register_forward_pre_hook(self._enter, with_kwargs=True))
                stack.enter_context(block.register_forward_hook(leave))
            yield

    def _enter(self, _: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple | None:
        """Start a new graph at the block's input."""
        given = [value for value in (*args, *kwargs.values()) if self._is_activation(value)]
        if not given:
            self._entered.append(None)
            return None
        main = main_input(given, self.samples)
        inputs = main.detach().requires_grad_()
        passed = inputs.clone()  # the block may change it in place
        self._entered.append(inputs)
        return (
            tuple(passed if value is main else value for value in args),
            {name: passed if value is main else value for name, value in kwargs.items()},
        )

    def _leave(self, is_convolution: bool, _: nn.Module, args: tuple, result: Any) -> None:
        inputs = self._entered.pop()
        output = next(filter(self._is_activation, tensors_in(result)), None)
        if inputs is None or output is None or not output.requires_grad:
            return

        def maps(values: Tensor) -> Tensor:
            has_channels_first = is_convolution and values.ndim == inputs.ndim
            values = values.detach()
            return as_maps(values.movedim(1, -1) if has_channels_first else values, self.samples)

        if not self.entropies:
            self.entropies.append(_entropy(maps(inputs)))
        self.entropies.append(_entropy(maps(output)))
        signs = (torch.randint(2, output.shape, generator=self.source) * 2 - 1).to(output)
        (sent,) = torch.autograd.grad(output, inputs, signs, materialize_grads=True)
        if torch.equal(sent, signs):
            self.signals.append(-math.inf)  # the method ranks an identity block last
            return
        self.signals.append(_trainability(maps(sent), maps(signs)))

    def _is_activation(self, value: Any) -> bool:
        is_float = isinstance(value, Tensor) and value.is_floating_point()
        return is_float and value.shape[:-1].numel() >= self.samples


def _entropy(maps: Tensor) -> float:
    points = maps.flatten(0, 2)
    points = points - points.mean(0)
    # Both products have the same eigenvalues, but for zeros.
    products = points.T @ points if len(points) >= points.shape[1] else points @ points.T
    variances = torch.linalg.eigvalsh(products.double().nan_to_num()).clamp(min=0)
    return torch.special.entr(variances / variances.sum()).sum().item()


def _trainability(sent: Tensor, signs: Tensor) -> float:
    size = signs.shape[1:3]
    factor = sent.shape[1] // size[0]
    sent = sent.permute(0, 3, 1, 2)
    if sent.shape[2:] == (factor * size[0], factor * size[1]):
        sent = functional.pixel_unshuffle(sent, factor)
    else:
        sent = functional.adaptive_avg_pool2d(sent, (size[0], size[1]))
    left, right = sent.permute(1, 0, 2, 3).flatten(1), signs.flatten(0, 2)
    points = len(right)
    if points < len(left):  # a rotation keeps the singular values, in a smaller matrix
        left = torch.linalg.qr(left.nan_to_num(), mode="r").R
    jacobian = left @ right / points
    largest = torch.linalg.matrix_norm(jacobian.nan_to_num(), 2).item()
    return 2 - largest - 1 / (largest + EPSILON)
