"""The space of NAS-Bench-101's cells, their network, and the fast path through a narrow copy."""

import itertools
import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from entanglement.common import InputError
from nasprobe.inputs.tasks import TASKS, Task, resized
from nasprobe.networks.blocks import CELL_FEATURE_PIXELS, CELL_PIXELS
from nasprobe.networks.graph import Layer
from nasprobe.networks.probe import ModuleProbe, Probe
from nasprobe.settings import Protocol
from nasprobe.spaces.layer_plan import ANY_IMAGE, CellNetwork, LayerPlan
from nasprobe.spaces.nb101.cell import (
    CELLS_PER_STACK,
    KERNELS,
    MAX_VERTICES,
    OPERATIONS,
    STEM_WIDTH,
    CellGraph,
    cell_widths,
    read_graph,
)
from nasprobe.spaces.space import Space

PROBE_WIDTH = 32  # a quarter of the real width, at a sixteenth of the cost


class NasBench101(Space):
    name = "nb101"
    forms = ("images",)
    default_task: str = "cifar10"

    def sample(self, rng: random.Random) -> str:
        while True:
            inner = rng.choices(list(OPERATIONS), k=MAX_VERTICES - 2)
            pairs = itertools.combinations(range(MAX_VERTICES), 2)
            edges = tuple(pair for pair in pairs if rng.random() < 0.5)
            if (cell := CellGraph(f"i{''.join(inner)}o", edges)).is_valid:
                return str(cell)

    def build(self, arch: str, task: Task) -> nn.Module:
        if not (cell := read_graph(arch).live()).edges:
            raise InputError(f"{arch} has no network: no path leads from its input to its output.")
        return _network(cell, task, STEM_WIDTH)

    def parse(self, arch: Any) -> str:
        return str(read_graph(arch))

    def mutate(self, arch: str, rng: random.Random) -> str:
        parent = read_graph(arch)
        if parent.output == 1:
            return self.sample(rng)
        while True:
            operations, edges = list(parent.operations), set(parent.edges)
            if rng.random() < 0.5:
                operations[rng.randrange(1, parent.output)] = rng.choice(list(OPERATIONS))
            else:
                edges ^= {rng.choice(list(itertools.combinations(range(len(operations)), 2)))}
            child = CellGraph("".join(operations), tuple(sorted(edges)))
            if child != parent and child.is_valid:
                return str(child)

    def simplify(self, arch: str) -> str | None:
        cell = read_graph(arch).live()
        return str(min(cell.renumberings())) if cell.edges else None

    def canonical(self, arch: str) -> str:
        # Where channels don't divide evenly, the order of the vertices moves the size a little.
        cell, task = read_graph(arch).live(), TASKS[self.default_task]
        size = cell.size(task)
        return str(next(other for other in sorted(cell.renumberings()) if other.size(task) == size))

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        if task.shape:
            raise InputError(f"nb101 needs square images, not {task.shape}. Give an image_size.")

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        return read_graph(arch).live().size(task)

    def fast_probe(self, archs: Sequence[str], protocol: Protocol) -> Probe:
        return NarrowProbe(read_graph(*archs).live(), protocol)


def _network(cell: CellGraph, task: Task, stem_width: int) -> CellNetwork:
    """A stem, three stacks of three cells with max pooling between them, and a classifier."""
    stem, blocks = _conv_norm_relu(task.channels, stem_width, 3), nn.Sequential()
    for _, inputs, outputs in cell_widths(stem_width):
        if outputs != inputs:
            blocks.append(nn.MaxPool2d(2))
        blocks.append(GraphBlock(cell, inputs, outputs))
    pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return CellNetwork(stem, blocks, pool, nn.Linear(outputs, task.classes))


class GraphBlock(nn.Module):
    """Each vertex sums what reaches it; those that feed the output are concatenated."""

    def __init__(self, cell: CellGraph, inputs: int, outputs: int) -> None:
        super().__init__()
        self.cell, self.widths = cell, cell.vertex_widths(outputs)
        self.projections, self.operations = nn.ModuleDict(), nn.ModuleDict()
        for vertex in cell.targets(0):
            width = self.widths.get(vertex, outputs)
            self.projections[str(vertex)] = _conv_norm_relu(inputs, width, 1)
        for vertex in range(1, cell.output):
            width, kernel = self.widths[vertex], KERNELS.get(cell.operations[vertex])
            operation = _conv_norm_relu(width, width, kernel) if kernel else nn.MaxPool2d(3, 1, 1)
            self.operations[str(vertex)] = operation

    def forward(self, inputs: Tensor) -> Tensor:
        vertices: dict[int, Tensor] = {}
        for vertex in range(1, self.cell.output + 1):
            inner = [vertices[source] for source in self.cell.sources(vertex) if source]
            if vertex == self.cell.output:
                parts = [torch.cat(inner, 1)] if inner else []
            else:
                parts = [maps[:, : self.widths[vertex]] for maps in inner]
            if str(vertex) in self.projections:
                parts.append(self.projections[str(vertex)](inputs))
            total = sum(parts[1:], parts[0])
            if vertex < self.cell.output:
                vertices[vertex] = self.operations[str(vertex)](total)
        return total


def _conv_norm_relu(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return LayerPlan(inputs, ANY_IMAGE).convolve(outputs, kernel).batch_norm().relu().build()


class NarrowProbe(ModuleProbe):
    """It reads the first stack of a narrow copy. With no dead vertex, that needs no survey."""

    def __init__(self, cell: CellGraph, protocol: Protocol) -> None:
        task = protocol.task
        super().__init__(lambda: _network(cell, task, PROBE_WIDTH), protocol, task)
        self.cell = cell
        self.has_cells = True
        self.block_names = [f"blocks.{place}" for place in range(CELLS_PER_STACK)]

    def facts(self) -> dict[str, Any]:
        return {}

    def live_sizes(self) -> list[tuple[int, int]]:
        return [self.cell.size(self.protocol.task)]

    def block_task(self) -> Task:
        return self._at(CELL_PIXELS)

    def is_live(self, layer: Layer) -> bool:
        return True

    @torch.no_grad()
    def features(self, inits: range, full_size: bool) -> Tensor:
        task = self.protocol.task if full_size else self._at(CELL_FEATURE_PIXELS)
        batches = self.protocol.batches(task)
        trunks = (self.model(init).get_submodule for init in inits)
        by_init = [
            torch.cat([part("pool")(part("blocks")(part("stem")(batch))) for batch in batches])
            for part in trunks
        ]
        return torch.stack(by_init)[None]

    def _at(self, side: int) -> Task:
        return resized(self.protocol.task, (self.protocol.task.channels, side, side))
