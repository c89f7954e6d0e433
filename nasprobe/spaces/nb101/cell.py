"""A NAS-Bench-101 cell: its text, its dead vertices, its channels and its size."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from entanglement.common import InputError
from nasprobe.inputs.tasks import Task

OPERATIONS = {"3": "3x3 convolution", "1": "1x1 convolution", "m": "3x3 max pool"}
LETTERS = {
    "input": "i",
    "conv3x3-bn-relu": "3",
    "conv1x1-bn-relu": "1",
    "maxpool3x3": "m",
    "output": "o",
}
KERNELS = {"3": 3, "1": 1}
MAX_VERTICES = 7
MAX_EDGES = 9
STEM_WIDTH = 128
STACKS = 3
CELLS_PER_STACK = 3
EXAMPLE = "i33m31o:01,02,05,13,25,34,36,45,56"


class CellGraph(NamedTuple):
    """One letter a vertex, from ``i`` to ``o``, and the sorted edges between them."""

    operations: str
    edges: tuple[tuple[int, int], ...]

    @property
    def output(self) -> int:
        return len(self.operations) - 1

    @property
    def is_valid(self) -> bool:
        return 0 < len(self.live().edges) <= MAX_EDGES

    def sources(self, vertex: int) -> list[int]:
        return [source for source, target in self.edges if target == vertex]

    def targets(self, vertex: int) -> list[int]:
        return [target for source, target in self.edges if source == vertex]

    def __str__(self) -> str:
        return self.operations + ":" + ",".join(f"{start}{end}" for start, end in self.edges)

    def renumberings(self) -> Iterator[CellGraph]:
        """The same graph, with its inner vertices in each order in which all edges run forward."""
        for inner in itertools.permutations(range(1, self.output)):
            places = 0, *inner, self.output
            if all(places[source] < places[target] for source, target in self.edges):
                operations = (self.operations[places.index(place)] for place in range(len(places)))
                edges = sorted((places[source], places[target]) for source, target in self.edges)
                yield CellGraph("".join(operations), tuple(edges))

    def live(self) -> CellGraph:
        """Without what lies on no path from input to output. A cut-off cell keeps no edge."""
        fed, feeding = {0}, {self.output}
        for source, target in self.edges:
            if source in fed:
                fed.add(target)
        for source, target in reversed(self.edges):
            if target in feeding:
                feeding.add(source)
        kept = sorted(fed & feeding | {0, self.output})
        edges = [(kept.index(a), kept.index(b)) for a, b in self.edges if a in fed and b in feeding]
        return CellGraph("".join(self.operations[vertex] for vertex in kept), tuple(edges))

    def vertex_widths(self, width: int) -> dict[int, int]:
        """The channels of each inner vertex of a live cell whose output has ``width``."""
        last = [vertex for vertex in self.sources(self.output) if vertex]
        widths = {
            vertex: width // len(last) + (place < width % len(last))
            for place, vertex in enumerate(last)
        }
        for vertex in reversed(range(1, self.output)):
            if vertex not in widths:
                widths[vertex] = max(widths[target] for target in self.targets(vertex))
        return widths

    def size(self, task: Task) -> tuple[int, int]:
        """The parameters and multiply-adds of a live cell's network."""
        stem = 9 * task.channels * STEM_WIDTH
        head = ((STEM_WIDTH << (STACKS - 1)) + 1) * task.classes
        params, flops = stem + 2 * STEM_WIDTH + head, stem * task.resolution**2 + head
        for stack, inputs, outputs in cell_widths(STEM_WIDTH):
            widths = self.vertex_widths(outputs)
            projections = [(inputs, widths.get(end, outputs)) for end in self.targets(0)]
            convolutions = [
                (KERNELS[self.operations[vertex]] ** 2 * width, width)
                for vertex, width in widths.items()
                if self.operations[vertex] in KERNELS
            ]
            for fan_in, width in projections + convolutions:
                params += (fan_in + 2) * width
                flops += fan_in * width * (task.resolution >> stack) ** 2
        return params, flops


def cell_widths(stem_width: int) -> list[tuple[int, int, int]]:
    """The stack, input channels and output channels of each cell of the network."""
    stacks = [stack for stack in range(STACKS) for _ in range(CELLS_PER_STACK)]
    outputs = [stem_width << stack for stack in stacks]
    return list(zip(stacks, [stem_width, *outputs], outputs, strict=False))


def read_graph(arch: Any) -> CellGraph:
    """Read ``ops:edges``, the benchmark's own ``(matrix, ops)``, or its ``ModelSpec``."""
    if hasattr(arch, "original_matrix"):
        arch = arch.original_matrix, arch.original_ops
    if isinstance(arch, tuple | list) and len(arch) == 2:
        arch = _to_text(*arch)
    if not isinstance(arch, str) or arch.count(":") != 1:
        raise InputError(
            f"{arch!r} is not a NAS-Bench-101 cell. Write ops:edges, as in {EXAMPLE}, or in "
            "Python give (matrix, ops)."
        )
    operations, edge_list = (part.strip() for part in arch.split(":"))
    if not re.fullmatch(f"i[{''.join(OPERATIONS)}]{{0,{MAX_VERTICES - 2}}}o", operations):
        choices = ", ".join(f"{letter} ({name})" for letter, name in OPERATIONS.items())
        raise InputError(
            f"The operations {operations!r} of {arch!r} must be i, then at most "
            f"{MAX_VERTICES - 2} of {choices}, then o."
        )
    edges = set()
    for edge in edge_list.replace(",", " ").split():
        if not re.fullmatch("[0-9]{2}", edge) or not int(edge[0]) < int(edge[1]) < len(operations):
            raise InputError(
                f"The edge {edge!r} of {arch!r} must be two vertices from 0 to "
                f"{len(operations) - 1}, the lower first."
            )
        edges.add((int(edge[0]), int(edge[1])))
    cell = CellGraph(operations, tuple(sorted(edges)))
    if (count := len(cell.live().edges)) > MAX_EDGES:
        raise InputError(f"A cell has at most {MAX_EDGES} live edges, but {arch!r} has {count}.")
    return cell


def _to_text(matrix: Any, ops: Any) -> str:
    names = [str(name) for name in ops] if np.iterable(ops) else [str(ops)]
    letters = [LETTERS.get(name, name) for name in names]
    if unknown := [name for name in letters if name not in LETTERS.values()]:
        raise InputError(
            f"Unknown operation {unknown[0]!r} in (matrix, ops). Choose from: {', '.join(LETTERS)}."
        )
    entries = np.array(matrix.tolist() if hasattr(matrix, "tolist") else matrix, dtype=object)
    if entries.shape != (len(letters),) * 2 or not all(bit in (0, 1) for bit in entries.flat):
        raise InputError(
            f"With {len(letters)} operations, the matrix must have {len(letters)} rows of "
            f"{len(letters)} zeros and ones, unlike {matrix!r}."
        )
    edges = tuple((source, target) for source, target in np.argwhere(entries).tolist())
    return str(CellGraph("".join(letters), edges))
