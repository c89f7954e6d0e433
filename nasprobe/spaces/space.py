"""What nasprobe needs to know about a search space."""

from __future__ import annotations

import functools
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from torch import nn

from entanglement.common import InputError, own_random_state
from nasprobe.inputs.tasks import Task, resized
from nasprobe.networks.copying import private_copy
from nasprobe.networks.probe import ModuleProbe, Probe
from nasprobe.networks.survey import count_size
from nasprobe.registry import SPACES, resolve
from nasprobe.settings import Protocol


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

        >>> space = Space.from_choices(lambda task, bias: nn.Linear(4, 2, bias), {"bias": [0, 1]})
        >>> space.all(), space.choices("bias=1")
        (['bias=0', 'bias=1'], {'bias': 1})
        """
        from nasprobe.spaces.custom import CustomSpace  # late, since it is a subclass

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


def get_space(space: Any) -> Space:
    return resolve(space, Space, SPACES)


def module_probe(
    space: Space, network: str | nn.Module, protocol: Protocol, keeps_weights: bool = False
) -> ModuleProbe:
    """The general path to a user's module, or to one of the space's networks."""
    if not isinstance(network, str):
        copy = functools.partial(private_copy, network, keeps_weights)
        return ModuleProbe(copy, protocol, keeps_weights=keeps_weights)
    task = protocol.task
    has_formula = type(space).size is not Space.size
    return ModuleProbe(
        functools.partial(space.build, network, task),
        protocol,
        resized(task, protocol.input_shape) if protocol.input_shape else task,
        functools.partial(space.size, network, task) if has_formula else None,
        keeps_weights,
    )
