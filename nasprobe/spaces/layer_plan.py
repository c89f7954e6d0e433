"""Networks written down layer by layer, so that their size is known before anything is built."""

from __future__ import annotations

import math
import random
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from types import MappingProxyType
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from entanglement.common import InputError, check_choice
from nasprobe.inputs.tasks import Shape, Task
from nasprobe.spaces.choices import Labels
from nasprobe.spaces.space import ChoiceSpace

SMALLEST_HALVED = 5  # smaller maps keep their size, so that no input runs out of positions
CONVOLUTIONS: dict[int, Callable[..., nn.Module]] = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
BATCH_NORMS = {0: nn.BatchNorm1d, 1: nn.BatchNorm1d, 2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
MAX_POOLS = {1: nn.MaxPool1d, 2: nn.MaxPool2d, 3: nn.MaxPool3d}
ANY_IMAGE = 1, 1  # the sides for a plan whose multiply-adds are not asked for
FOLLOWING = 0.5  # the chance that a choice which sets the size follows the others
FIELD = re.compile(r"\{(\w+)\}")


class LayerPlan:
    """Layers in sequence. ``width`` and ``sides`` are the shape of the last one's output."""

    def __init__(self, width: int, sides: Shape = ()) -> None:
        self.width, self.sides = width, sides
        self.params = self.flops = 0
        self.positions: list[int] = []
        """Of each convolution and linear layer."""
        self._layers: list[Callable[[], nn.Module]] = []

    def build(self) -> nn.Sequential:
        return nn.Sequential(*(make() for make in self._layers))

    def add(self, make: Callable[[], nn.Module], params: int = 0, flops: int = 0) -> LayerPlan:
        self._layers.append(make)
        self.params += params
        self.flops += flops
        return self

    def shaped(self, width: int, sides: Shape | None = None) -> LayerPlan:
        """Give the shape of the output of a layer that came through `add` or `join`."""
        self.width, self.sides = width, self.sides if sides is None else sides
        return self

    def branch(self) -> LayerPlan:
        """An empty plan that starts from this one's output."""
        return LayerPlan(self.width, self.sides)

    def join(self, module: Callable[..., nn.Module], *branches: LayerPlan) -> LayerPlan:
        """Add ``module(*branches)``, whose output is shaped like the first branch's."""
        self.shaped(branches[0].width, branches[0].sides)
        self.positions += (count for branch in branches for count in branch.positions)
        return self.add(
            lambda: module(*(branch.build() for branch in branches)),
            sum(branch.params for branch in branches),
            sum(branch.flops for branch in branches),
        )

    def halving(self) -> Shape:
        """The strides that halve each side that is long enough."""
        return tuple(2 if side >= SMALLEST_HALVED else 1 for side in self.sides)

    def convolve(
        self,
        width: int,
        kernel: int | Shape = 1,
        strides: Shape | None = None,
        groups: int = 1,
        dilation: int = 1,
        bias: bool = False,
    ) -> LayerPlan:
        """With an odd kernel, padded so that only the strides shorten the sides."""
        axes = len(self.sides)
        kernels = (kernel,) * axes if isinstance(kernel, int) else kernel
        padding = tuple([dilation * (side // 2) for side in kernels])
        options = strides or 1, padding, dilation, groups, bias
        make = partial(CONVOLUTIONS[axes], self.width, width, kernels, *options)
        weights = self.width // groups * width * math.prod(kernels)
        self.width = width
        if strides:
            self.shorten(strides)
        self.positions.append(math.prod(self.sides))
        return self.add(make, weights + bias * width, weights * math.prod(self.sides))

    def depthwise(self, kernel: int, strides: Shape | None = None, dilation: int = 1) -> LayerPlan:
        return self.convolve(self.width, kernel, strides, self.width, dilation)

    def linear(self, width: int, bias: bool = True) -> LayerPlan:
        before, self.width = self.width, width
        make = partial(nn.Linear, before, width, bias)
        self.positions.append(math.prod(self.sides))
        return self.add(make, (before + bias) * width, before * width * math.prod(self.sides))

    def batch_norm(self) -> LayerPlan:
        return self.add(partial(BATCH_NORMS[len(self.sides)], self.width), 2 * self.width)

    def layer_norm(self) -> LayerPlan:
        return self.add(partial(nn.LayerNorm, self.width), 2 * self.width)

    def relu(self) -> LayerPlan:
        return self.add(nn.ReLU)

    def max_pool(self, windows: Shape) -> LayerPlan:
        if max(windows) == 1:
            return self
        return self.shorten(windows).add(partial(MAX_POOLS[len(windows)], windows, ceil_mode=True))

    def average(self) -> LayerPlan:
        """The mean over all positions."""
        axes = tuple(range(2, 2 + len(self.sides)))
        return self.add(partial(Mean, axes)).shaped(self.width, ())

    def flatten(self) -> LayerPlan:
        return self.add(nn.Flatten).shaped(self.width * math.prod(self.sides), ())

    def shorten(self, strides: Shape) -> LayerPlan:
        self.sides = tuple(-(-side // by) for side, by in zip(self.sides, strides, strict=True))
        return self


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.body(inputs) + self.shortcut(inputs)


class Mean(nn.Module):
    def __init__(self, axes: Shape, keepdim: bool = False) -> None:
        super().__init__()
        self.axes, self.keepdim = axes, keepdim

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.mean(self.axes, self.keepdim)


class CellNetwork(nn.Module):
    """The four parts of a network of either NAS-Bench."""

    def __init__(
        self, stem: nn.Module, blocks: nn.Module, pool: nn.Module, classifier: nn.Module
    ) -> None:
        super().__init__()
        self.stem, self.blocks, self.pool, self.classifier = stem, blocks, pool, classifier
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.pool(self.blocks(self.stem(images))))


class PlannedSpace(ChoiceSpace):
    """A subclass declares its ``options``, and writes its network as a `LayerPlan`.

    Keywords replace options with some of their values, as in ``ConvNet(kernel=[3])``.

    Attributes:
        pattern: How a string is written: parts that hold ``{choice}``, joined by dashes.
        defaults: The labels of the last parts, which a string may leave out.
        growing: The choices whose later options make a larger network.
    """

    pattern: ClassVar[str]
    defaults: Mapping[str, str] = MappingProxyType({})
    growing: ClassVar[Sequence[str]] = ()

    def __init__(self, **narrowed: Iterable[Any]) -> None:
        options = dict(self.options)
        for name, values in narrowed.items():
            whole = options[name := check_choice("choice", name, options)]
            wanted = list(values) if isinstance(values, Iterable) else []
            if not wanted or any(value not in whole for value in wanted):
                raise InputError(f"{name} must be a list of some of {whole}, not {values!r}.")
            options[name] = [value for value in whole if value in wanted]
        super().__init__(options)

    @abstractmethod
    def _plan(self, task: Task, chosen: Mapping[str, Any]) -> LayerPlan: ...

    def build(self, arch: str, task: Task) -> nn.Module:
        return self._plan(task, self.choices(arch)).build()

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        plan = self._plan(task, self.choices(arch))
        return plan.params, plan.flops

    def positions(self, arch: str, task: Task) -> list[int]:
        """Of each convolution and linear layer."""
        return self._plan(task, self.choices(arch)).positions

    def sample(self, rng: random.Random) -> str:
        """Each option is as likely as any other, but those that set the size tend to agree.

        Independent choices would nearly all be of middling size, and a tight limit would find none.
        """
        scale, labels = rng.random(), {}
        for name, values in self._values.items():
            follows = name in self.growing and rng.random() < FOLLOWING
            labels[name] = list(values)[int(len(values) * (scale if follows else rng.random()))]
        return self._join(labels)

    def _join(self, labels: Labels) -> str:
        text = self.pattern.format_map(labels)
        is_usual = self.defaults.items() <= labels.items()
        return text.rsplit("-", len(self.defaults))[0] if is_usual else text

    def _split(self, arch: Any) -> Labels:
        text = str(arch)
        parts, forms = text.strip().lower().split("-"), self.pattern.split("-")
        if not len(forms) - len(self.defaults) <= len(parts) <= len(forms):
            raise InputError(
                f"An architecture of {self.name} has {len(forms)} parts joined by dashes, as in "
                f"{self.sample(random.Random(0))}, but {text!r} has {len(parts)}."
            )
        labels = dict(self.defaults)
        for part, form in zip(parts, forms, strict=False):
            if not (match := _expression(form).fullmatch(part.strip())):
                valid = (f"{n} is one of {', '.join(self._values[n])}" for n in FIELD.findall(form))
                raise InputError(
                    f"The part {part!r} of {text!r} must be written {form}: {'; '.join(valid)}."
                )
            labels |= match.groupdict()
        return labels


@cache
def _expression(form: str) -> re.Pattern:
    return re.compile(FIELD.sub(r"(?P<\1>.+?)", form))
