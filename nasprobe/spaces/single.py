"""A user's module, as a space of one architecture."""

import random
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from torch import nn

from nasprobe.probes.module.copying import private_copy
from nasprobe.probes.module.probe import ModuleProbe
from nasprobe.probes.module.size import count_size
from nasprobe.probes.module.untrained import Untrained
from nasprobe.probes.probe import Probe
from nasprobe.probes.protocol import Protocol
from nasprobe.spaces.space import Space
from nasprobe.tasks import Task


class SingleModule(Space):
    name = "module"

    def __init__(self, model: nn.Module, protocol: Protocol) -> None:
        self.model = model
        self.network = Untrained(private_copy(model), protocol)

    def sample(self, rng: random.Random) -> str:
        return type(self.model).__name__

    def build(self, arch: str, task: Task) -> nn.Module:
        return private_copy(self.model)

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        return count_size(self.network.model, self.network.shape)

    def describe(self) -> dict[str, Any]:
        """The input shape, blocks and features that were used."""
        if "probe" not in vars(self):  # the method reads no blocks
            return {"input_shape": self.network.shape}
        layout = self.probe.layout
        return {
            "input_shape": self.network.shape,
            "blocks": tuple(map(str, layout.blocks)),
            "features": str(layout.features),
        }

    @cached_property
    def probe(self) -> ModuleProbe:
        return ModuleProbe(self.network)

    def _untrained(self, arch: str, protocol: Protocol) -> Untrained:
        return Untrained(self.build(arch, protocol.task), protocol, self.network.shape)

    def _probe(self, archs: Sequence[str], protocol: Protocol) -> Probe:
        return self.probe
