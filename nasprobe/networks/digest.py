"""A digest of the network that was built: its operations, their wiring, shapes and constants."""

import hashlib
from collections.abc import Callable
from enum import Enum
from typing import Any

import torch
from torch import Tensor, nn

from nasprobe.inputs.batches import content
from nasprobe.networks.graph import CONSTANT, Node
from nasprobe.networks.operations import EagerMode

PLAIN = {type(None), bool, int, float, complex, str}
TORCH_VALUES = torch.dtype, torch.layout, torch.memory_format, Enum


class Log:
    """Every operation of a pass, with where each of its arguments came from."""

    def __init__(self) -> None:
        self._calls: list[Any] = []
        self._numbers: dict[Node, int] = {}

    def add(self, op: Any, arguments: Any, node: Node, node_of: Callable[[Tensor], Node]) -> None:
        self._calls.append((op.name(), self.described(arguments, node_of)))
        self._numbers[node] = len(self._calls)

    def add_values(self, values: Tensor) -> None:
        self._calls.append(f"{values.double().abs().mean():.5g}")

    def described(self, value: Any, node_of: Callable[[Tensor], Node]) -> Any:
        if type(value) in PLAIN or isinstance(value, TORCH_VALUES):
            return value
        if isinstance(value, tuple | list):
            return [self.described(item, node_of) for item in value]
        if isinstance(value, dict):
            return {name: self.described(item, node_of) for name, item in value.items()}
        if not isinstance(value, Tensor):
            return None  # a device, a generator or a function
        if (node := node_of(value)) is CONSTANT:  # a buffer, or values from NumPy
            return value.shape, value.dtype, hashlib.blake2b(content(value)).digest()
        view = (value.storage_offset(), value.stride()) if value.layout is torch.strided else None
        origin = self._numbers.get(node) or (node.sources.bit_length(), node.identity)
        return origin, value.shape, value.dtype, view

    def digest(self, *more: Any) -> str:
        return hashlib.blake2b(repr((self._calls, more)).encode(), digest_size=16).hexdigest()


class Calls(EagerMode):
    """Inside it, each operation is noted with its shapes and plain arguments, backwards too."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Any] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        plain = [arg if type(arg) in PLAIN else getattr(arg, "shape", None) for arg in args]
        self.calls.append((op.name(), plain))
        return op(*args, **(kwargs or {}))


def plain_attributes(module: nn.Module) -> tuple:
    """What a pass may not show and a method may use, such as the rate of dropout."""
    settings = {
        name: value
        for name, value in vars(module).items()
        if type(value) in PLAIN or (type(value) in (tuple, list) and {*map(type, value)} <= PLAIN)
        if name[0] != "_" and name != "training"
    }
    return type(module).__name__, settings
