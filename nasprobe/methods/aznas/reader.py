"""What AZ-NAS reads of each block, as the block runs, so that only its graph is ever kept."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nasprobe.inputs.batches import tensors_in
from nasprobe.networks.blocks import main_input
from nasprobe.networks.graph import Layer
from nasprobe.networks.trace import as_maps

EPSILON = 1e-6  # the authors': a block that passes no gradient still ranks above an identity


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
        given = [each for each in (*args, *kwargs.values()) if self._is_activation(each)]
        if not given:
            self._entered.append(None)
            return None
        main = main_input(given, self.samples)
        inputs = main.detach().requires_grad_()
        passed = inputs.clone()  # the block may change it in place
        self._entered.append(inputs)
        return (
            tuple(passed if each is main else each for each in args),
            {name: passed if each is main else each for name, each in kwargs.items()},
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
