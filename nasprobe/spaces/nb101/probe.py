"""The fast path: a narrow copy of a NAS-Bench-101 network, read in its first stack."""

from typing import Any

import torch
from torch import Tensor

from nasprobe.inputs.tasks import Task, resized
from nasprobe.networks.graph import Layer
from nasprobe.networks.module_probe import ModuleProbe
from nasprobe.networks.probe import CELL_FEATURE_PIXELS, CELL_PIXELS
from nasprobe.protocol import Protocol
from nasprobe.spaces.nb101.cell import CELLS_PER_STACK, Cell, size
from nasprobe.spaces.nb101.network import Network

PROBE_WIDTH = 32  # a quarter of the real width, at a sixteenth of the cost


class NarrowProbe(ModuleProbe):
    """The cell has no dead vertex, so it needs no survey."""

    def __init__(self, cell: Cell, protocol: Protocol) -> None:
        super().__init__(lambda: Network(cell, protocol.task, PROBE_WIDTH), protocol, protocol.task)
        self.cell = cell
        self.has_blocks = True
        self.block_names = [f"blocks.{place}" for place in range(CELLS_PER_STACK)]

    def facts(self) -> dict[str, Any]:
        return {}

    def live_sizes(self) -> list[tuple[int, int]]:
        return [size(self.cell, self.protocol.task)]

    def block_task(self) -> Task:
        return self._at(CELL_PIXELS)

    def is_live(self, layer: Layer) -> bool:
        return True

    @torch.no_grad()
    def features(self, draws: range, full_size: bool) -> Tensor:
        task = self.protocol.task if full_size else self._at(CELL_FEATURE_PIXELS)
        batches = self.protocol.batches(task)
        trunks = (self.network.redraw(number).get_submodule for number in draws)
        each = [
            torch.cat([part("pool")(part("blocks")(part("stem")(batch))) for batch in batches])
            for part in trunks
        ]
        return torch.stack(each)[None]

    def _at(self, side: int) -> Task:
        return resized(self.protocol.task, (self.protocol.task.channels, side, side))
