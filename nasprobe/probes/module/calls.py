"""The tree of module calls in a forward pass, and hooks on chosen calls."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from nasprobe.probes.module.layers import Layer, as_maps, tensors_in, watch_layers

CallKey = tuple[str, int]
"""A module's name, and which of its calls in one forward pass: a ReLU is often used twice."""


@dataclass(eq=False)
class Call:
    key: CallKey
    module: nn.Module
    inputs: Tensor | None
    takes_channels_last: bool
    output: Tensor | None = None
    gives_channels_last: bool = False
    is_chain: bool = True
    """Whether it only passes its input through its children, one after another."""
    layers: list[Layer] = field(default_factory=list)
    """The weight layers used during the call, by its children too."""
    children: list["Call"] = field(default_factory=list)

    def descendants(self) -> Iterator["Call"]:
        for child in self.children:
            yield child
            yield from child.descendants()


def main_input(arguments: Any) -> Tensor | None:
    """The last input like the first: a DARTS cell takes the two cells before it, in order."""
    found = list(tensors_in(arguments))
    alike = [item for item in found if item.ndim == found[0].ndim and len(item) == len(found[0])]
    return alike[-1] if alike and found[0].ndim == 4 else next(iter(found), None)


def main_output(result: Any) -> Tensor | None:
    return next(tensors_in(result), None)


@contextmanager
def hooked(
    model: nn.Module,
    names: Iterable[str],
    on_enter: Callable[[CallKey, Tensor | None], None],
    on_exit: Callable[[CallKey, Tensor | None], None],
) -> Iterator[None]:
    """For one forward pass, report the main input and output of each call of the named modules."""
    counts: Counter[str] = Counter()

    def attach(name: str, module: nn.Module) -> None:
        def enter(_: nn.Module, arguments: Any, keywords: Any) -> None:
            on_enter((name, counts[name]), main_input((arguments, keywords)))

        def leave(_: nn.Module, arguments: Any, result: Any) -> None:
            on_exit((name, counts[name]), main_output(result))
            counts[name] += 1

        stack.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
        stack.enter_context(module.register_forward_hook(leave))

    with ExitStack() as stack:
        for name in dict.fromkeys(names):
            attach(name, model.get_submodule(name))
        yield


def trace(model: nn.Module, inputs: Tensor) -> Call:
    """Run ``model`` once and return its call, with every call inside it."""
    modules = dict(model.named_modules())
    outside = Call(("", -1), model, None, False)
    stack = [outside]
    last_seen: tuple[Tensor | None, int] = None, 0

    def is_handed_on(values: Tensor | None) -> bool:
        """Whether this is the tensor of the last hook, unchanged: ``out += x`` keeps the object."""
        nonlocal last_seen
        (tensor, version), last_seen = last_seen, (values, getattr(values, "_version", 0))
        return tensor is values and version == last_seen[1]

    def has_channels_last(values: Tensor | None) -> bool:
        # A shape alone can't tell tokens from a 1-d map, but the layer that made it can.
        if values is None or not outside.layers:
            return values is not None and values.ndim == 3
        latest = outside.layers[-1]
        if values.ndim == 3:
            return latest.channels_last or latest.output.ndim != 3
        return latest.channels_last and latest.output.shape == values.shape

    def enter(key: CallKey, values: Tensor | None) -> None:
        call = Call(key, modules[key[0]], values, has_channels_last(values))
        stack[-1].is_chain &= is_handed_on(values)
        stack[-1].children.append(call)
        stack.append(call)

    def leave(key: CallKey, values: Tensor | None) -> None:
        call = stack.pop()
        call.output, call.gives_channels_last = values, has_channels_last(values)
        call.is_chain &= is_handed_on(values)

    def note(layer: Layer) -> None:
        for call in stack:
            call.layers.append(layer)

    with torch.no_grad(), hooked(model, modules, enter, leave), watch_layers(note):
        model(inputs.clone())
    return outside.children[0]


def positions(values: Tensor, images: int, channels_last: bool) -> int:
    """The pixels or tokens of one sample."""
    return as_maps(values, images, channels_last).shape[1:3].numel()
