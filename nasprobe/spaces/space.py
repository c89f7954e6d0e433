"""What a search space is, and the spaces whose architectures are a value for each choice."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import math
import random
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import cloudpickle
from torch import nn

from entanglement.common import InputError, own_random_state
from nasprobe.inputs.tasks import Task, get_task, resized
from nasprobe.networks.copying import private_copy
from nasprobe.networks.probe import ModuleProbe, Probe
from nasprobe.networks.survey import count_size
from nasprobe.registry import SPACES, resolve
from nasprobe.settings import Protocol
from nasprobe.spaces.choices import ChoiceValues, Labels, check_names

MOST_LISTED = 100_000
MOST_SHOWN = 50


class Space(ABC):
    """A set of architectures, each written as a string.

    A subclass needs a `name`, `sample` and `build`. The other methods have defaults that are
    right, though seldom the fastest.

    Attributes:
        version: Part of every stored result's key. Your own space need never raise it, since its
            results are also keyed by the networks that it builds.
        forms: The values of `Task.form` that it has networks for.
        default_task: A benchmark's own task. With none, networks are built for the data.
        short_heading: What stands above `short_name` in a table.
        options: The values that each of `choices` can take. Empty if the space has no choices.
    """

    name: str
    version: int = 1
    forms: Sequence[str] = ("images", "series", "vectors", "tokens", "volumes")
    default_task: str | None = None
    short_heading: str = "architecture"
    options: Mapping[str, Sequence[Any]] = MappingProxyType({})

    @staticmethod
    def from_choices(
        build: Callable[..., nn.Module], choices: Mapping[str, Iterable[Any]]
    ) -> Space:
        """The space of ``build(task, **chosen)``, for every way to choose from ``choices``.

        Examples:
            >>> space = Space.from_choices(lambda _, bias: nn.Linear(4, 2, bias), {"bias": [0, 1]})
            >>> space.all(), space.choices("bias=1")
            (['bias=0', 'bias=1'], {'bias': 1})
        """
        return CustomSpace(build, choices)

    @abstractmethod
    def sample(self, rng: random.Random) -> str:
        """A random architecture."""

    @abstractmethod
    def build(self, arch: str, task: Task) -> nn.Module:
        """A new network, from the task's inputs to logits. Its weights will be replaced."""

    def parse(self, arch: Any) -> str:
        """The one spelling of ``arch``. Raise `InputError` if it is not in the space."""
        return str(arch)

    def choices(self, arch: str) -> dict[str, Any]:
        """The architecture as one of each of the `options`. `parse` turns that back into text."""
        return {}

    def mutate(self, arch: str, rng: random.Random) -> str:
        """A close neighbour, for evolution."""
        return self.sample(rng)

    def all(self) -> Sequence[str] | None:
        """Every architecture, if they are few enough to list."""
        return None

    def simplify(self, arch: str) -> str | None:
        """An architecture that computes the same function, or ``None`` if it is disconnected."""
        return arch

    def canonical(self, arch: str) -> str:
        """One string for all that differ only in how they number their nodes. Dead edges stay."""
        return arch

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        """The network's parameters and multiply-adds."""
        with own_random_state():
            return count_size(self.build(arch, task), task)

    def check_task(self, task: Task) -> None:
        """Raise `InputError` for a task that the space has no network for."""
        if task.form not in self.forms:
            raise InputError(
                f"The space {self.name} is for {' or '.join(self.forms)}, but the data holds "
                f"{task.form} shaped {task.input_shape}. Choose another space."
            )

    def official_index(self, arch: str) -> int | None:
        """A benchmark's own number for the architecture."""
        return None

    def short_name(self, arch: str) -> str:
        """The architecture in few letters, for a table."""
        return arch

    def fast_probe(self, archs: Sequence[str], protocol: Protocol) -> Probe | None:
        """A quicker way to read the blocks of these simplified architectures, if there is one."""
        return None

    @property
    def has_cells(self) -> bool:
        """Whether it has a `fast_probe`, and so gets the score for cells."""
        return type(self).fast_probe is not Space.fast_probe

    def group_size(self, protocol: Protocol) -> int:
        """How many architectures `fast_probe` can be given at once."""
        return 1


class ChoiceSpace(Space):
    """A subclass says how labels are joined into a string, and how it is split again."""

    def __init__(self, options: Mapping[str, Iterable[Any]]) -> None:
        self._values = {name: ChoiceValues(name, values) for name, values in options.items()}
        self.options = {name: tuple(values.values()) for name, values in self._values.items()}

    @abstractmethod
    def _join(self, labels: Labels) -> str: ...

    @abstractmethod
    def _split(self, arch: Any) -> Labels: ...

    def parse(self, arch: Any) -> str:
        return self._join(self._labels(arch))

    def choices(self, arch: Any) -> dict[str, Any]:
        return {name: self._values[name][label] for name, label in self._labels(arch).items()}

    def sample(self, rng: random.Random) -> str:
        return self._join({name: rng.choice(one.labels) for name, one in self._values.items()})

    def mutate(self, arch: str, rng: random.Random) -> str:
        """Change one choice."""
        labels = self._labels(arch)
        if free := [name for name, values in self._values.items() if len(values) > 1]:
            name = rng.choice(free)
            labels[name] = self._values[name].neighbour(labels[name], rng)
        return self._join(labels)

    def _labels(self, arch: Any) -> Labels:
        is_text = not isinstance(arch, Mapping)
        given = self._split(arch) if is_text else arch
        check_names(given, self.options, arch)
        labels = {}
        for name, values in self._values.items():
            is_label = is_text and given[name] in values
            if (label := given[name] if is_label else values.label_of(given[name])) is None:
                shown = ", ".join(values.labels[:MOST_SHOWN]) + ", ..." * (len(values) > MOST_SHOWN)
                raise InputError(
                    f"Unknown {name} {given[name]!r} in {arch!r}. Choose from: {shown}."
                )
            labels[name] = label
        return labels


class CustomSpace(ChoiceSpace):
    """What `Space.from_choices` gives. An architecture is written ``width=16,depth=3``."""

    def __init__(
        self, build: Callable[..., nn.Module], choices: Mapping[str, Iterable[Any]]
    ) -> None:
        if not isinstance(choices, Mapping) or not choices:
            raise InputError(f"choices must be a dict like {{'width': [16, 32]}}, not {choices!r}.")
        if isinstance(build, nn.Module):
            raise InputError("build must be a function that makes a network, not a module.")
        super().__init__(choices)
        try:
            inspect.signature(build).bind(None, **choices)
        except TypeError as error:
            call = ", ".join(f"{name}=..." for name in choices)
            raise InputError(f"build must take the call build(task, {call}): {error}.") from error
        self._build = build
        name = getattr(build, "__name__", "")
        self.name = name if name.isidentifier() else "choices"
        self.short_heading = " ".join(self._padded({name: name for name in choices})).rstrip()

    def build(self, arch: str, task: Task) -> nn.Module:
        # A module among the values is the caller's, and scoring replaces its weights.
        chosen = {
            name: copy.deepcopy(value) if _holds_module(value) else value
            for name, value in self.choices(arch).items()
        }
        model = self._build(task, **chosen)
        if not isinstance(model, nn.Module):
            raise InputError(f"build must return a torch.nn.Module, but gave {model!r} for {arch}.")
        return model

    def all(self) -> list[str] | None:
        if math.prod(map(len, self._values.values())) > MOST_LISTED:
            return None
        rows = itertools.product(*self._values.values())
        return [self._join(dict(zip(self._values, row, strict=True))) for row in rows]

    def short_name(self, arch: str) -> str:
        return " ".join(self._padded(self._labels(arch))).rstrip()

    def _padded(self, labels: Labels) -> list[str]:
        return [
            labels[name].ljust(max(map(len, (name, *texts))))
            for name, texts in self._values.items()
        ]

    def _join(self, labels: Labels) -> str:
        return ",".join(f"{name}={label}" for name, label in labels.items())

    def _split(self, arch: Any) -> Labels:
        words = re.findall(r"[^\s,]+", re.sub(r"\s*=\s*", "=", str(arch)))
        if len(words) == len(self.options) and "=" not in str(arch):  # as a table shows it
            return dict(zip(self.options, words, strict=True))
        labels = dict(word.split("=", 1) for word in words if "=" in word)
        if len(labels) != len(words):
            example = self._join({name: next(iter(texts)) for name, texts in self._values.items()})
            raise InputError(f"{arch!r} must give each choice once, as in {example}.")
        return labels

    def __getstate__(self) -> bytes:
        """Plain pickling sends a function's name, and a worker can't import a lambda by that."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


def _holds_module(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_holds_module, value))
    return isinstance(value, nn.Module)


def get_space(space: Any) -> Space:
    return resolve(space, Space, SPACES)


def build(arch: Any, space: str | Space = "nb201", task: str | Task = "cifar10") -> nn.Module:
    """The architecture as a new ``torch.nn.Module``, from the task's inputs to logits.

    Examples:
        >>> model = build(6111, task=Task("leaves", classes=5, resolution=64))
        >>> model.classifier.out_features
        5
    """
    space, task = get_space(space), get_task(task)
    space.check_task(task)
    return space.build(space.parse(arch), task)


def module_probe(
    space: Space, network: str | nn.Module, protocol: Protocol, keeps_weights: bool = False
) -> ModuleProbe:
    """The general path to a user's module, or to one of the space's networks."""
    if not isinstance(network, str):
        copied = functools.partial(private_copy, network, keeps_weights)
        return ModuleProbe(copied, protocol, keeps_weights=keeps_weights)
    task = protocol.task
    has_formula = type(space).size is not Space.size
    return ModuleProbe(
        functools.partial(space.build, network, task),
        protocol,
        resized(task, protocol.input_shape) if protocol.input_shape else task,
        functools.partial(space.size, network, task) if has_formula else None,
        keeps_weights,
    )
