"""Watching the calls that a network makes, whether through modules or functions."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

CONVOLUTIONS = {torch.conv1d, torch.conv2d, torch.conv3d}
TRANSPOSED = {torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d}
ATTENTION = functional.multi_head_attention_forward
RECURRENT = {torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu}
WEIGHT_LAYERS = {*CONVOLUTIONS, *TRANSPOSED, *RECURRENT, functional.linear, ATTENTION}


class Watch(TorchFunctionMode):
    """Inside it, ``observe(function, arguments, result)`` follows each call of ``functions``."""

    def __init__(self, functions: Collection[Any], observe: Callable[..., None]) -> None:
        super().__init__()
        self.functions = functions
        self.observe = observe

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in self.functions:
            self.observe(func, (*args, *(kwargs or {}).values()), result)
        return result


class Layer(NamedTuple):
    """One use of a convolution, a linear or recurrent layer, or attention's four projections."""

    inputs: Tensor
    output: Tensor
    weight: Tensor
    weight_count: int
    multiply_adds: int
    """For the whole batch."""
    channels_last: bool


def watch_layers(observe: Callable[[Layer], None]) -> Watch:
    def describe(function: Any, arguments: tuple[Any, ...], output: Any) -> None:
        if function in RECURRENT:
            observe(_recurrent(arguments, output[0]))
            return
        inputs, weight, repeats = arguments[0], arguments[1], 1
        if function is ATTENTION:
            output, weight, repeats = output[0], arguments[11], 4
        count = repeats * weight.numel()
        uses = (inputs if function in TRANSPOSED else output).numel() // weight.shape[0]
        channels_last = function in (functional.linear, ATTENTION)
        observe(Layer(inputs, output, weight, count, count * uses, channels_last))

    return Watch(WEIGHT_LAYERS, describe)


def _recurrent(arguments: tuple[Any, ...], output: Tensor) -> Layer:
    parameters = [each for each in arguments if isinstance(each, list)][-1]
    count = sum(values.numel() for values in parameters if values.ndim > 1)
    steps = output.shape[:-1].numel()
    return Layer(arguments[0], output, parameters[0], count, count * steps, channels_last=True)


def tensors_in(value: Any) -> Iterator[Tensor]:
    """The batches of floats in a tensor, or in nested tuples, lists and dicts."""
    if isinstance(value, Tensor):
        if value.is_floating_point() and value.ndim > 0:
            yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def as_maps(values: Tensor, images: int, channels_last: bool) -> Tensor:
    """Any activations as ``(images, height, width, channels)``. Tokens make a single column."""
    if values.ndim > 2 and not channels_last:
        values = values.movedim(1, -1)
    if values.ndim == 3 and values.shape[0] != images and values.shape[1] == images:
        values = values.transpose(0, 1)  # torch's transformers put the sequence first
    width = values.shape[-2] if values.ndim > 3 else 1
    return values.reshape(images, -1, width, values.shape[-1] if values.ndim > 1 else 1)
