"""What nasprobe needs to know about a search space."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from entanglement.common.errors import InputError
from nasprobe.tasks import Task

if TYPE_CHECKING:
    from torch import nn

    from nasprobe.probes.module.untrained import Untrained
    from nasprobe.probes.probe import Probe
    from nasprobe.probes.protocol import Protocol


class Space(ABC):
    """A set of architectures, each written as a string.

    A subclass needs a `name`, `sample` and `build`. The other methods have defaults that are
    right, though seldom the fastest. Raise `version` when `build` changes, so that stored
    scores are not reused.
    """

    name: str
    version: int = 1

    _has_fast_path = False
    _resolution_step = 1

    @abstractmethod
    def sample(self, rng: random.Random) -> str:
        """A random architecture."""

    @abstractmethod
    def build(self, arch: str, task: Task) -> nn.Module:
        """A new network, from images to logits. Its weights will be redrawn."""

    def parse(self, arch: Any) -> str:
        """The one spelling of ``arch``. Raise `InputError` if it is not in the space."""
        return str(arch)

    def mutate(self, arch: str, rng: random.Random) -> str:
        """A close neighbour, for evolution."""
        return self.sample(rng)

    def all(self) -> Sequence[str] | None:
        """Every architecture, if they are few enough to list."""
        return None

    def simplify(self, arch: str) -> str | None:
        """An architecture that computes the same function, or ``None`` if it is disconnected."""
        return arch

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        """The network's parameters and multiply-adds."""
        from nasprobe.probes.module.size import count_size
        from nasprobe.probes.weights import own_random_state

        with own_random_state():
            return count_size(self.build(arch, task), task.input_shape)

    def _check_task(self, task: Task) -> None:
        """Refuse a task that the space has no network for."""
        if task.resolution % self._resolution_step:
            raise InputError(
                f"{self.name} needs a resolution that is a multiple of {self._resolution_step}, "
                f"not {task.resolution}. Resize or crop the images."
            )

    def _index(self, arch: str) -> int | None:
        """The benchmark's own number for the architecture."""
        return None

    def _short(self, arch: str) -> str:
        """The architecture in few letters, for a table."""
        return arch

    def _group_size(self, device: str) -> int:
        """How many architectures `_probe` can be given at once."""
        return 1

    def _untrained(self, arch: str, protocol: Protocol) -> Untrained:
        from nasprobe.probes.module.untrained import Untrained

        shape = protocol.input_shape or protocol.task.input_shape
        return Untrained(self.build(arch, protocol.task), protocol, shape)

    def _probe(self, archs: Sequence[str], protocol: Protocol) -> Probe:
        """How the geometry methods run these simplified architectures."""
        from nasprobe.probes.module.probe import ModuleProbe

        (arch,) = archs
        return ModuleProbe(self._untrained(arch, protocol))
