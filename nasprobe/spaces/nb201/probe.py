"""The fast path: a group of NAS-Bench-201 cells, run together on one bank of weights."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nasprobe.measures.activations import Activations
from nasprobe.probes.images import batches_with_twin
from nasprobe.probes.probe import (
    CELL_FEATURE_PIXELS,
    CELL_IMAGES,
    CELL_PIXELS,
    BlockMeasures,
    Probe,
    fullness,
    mean_over_blocks,
    measure_block,
)
from nasprobe.probes.protocol import Protocol
from nasprobe.probes.weights import Draws
from nasprobe.spaces.nb201 import layers
from nasprobe.spaces.nb201.cell import (
    CELLS_PER_STAGE,
    EDGES,
    KERNELS,
    NONE,
    OUTPUT,
    POOL,
    WIDTHS,
    Cell,
    size,
)

GPU_VALUES = 2**27

Rows = Tensor | None
"""Which cells of the group; ``None`` is all of them."""


class Edge(NamedTuple):
    target: int
    operation: str
    rows: Rows


class Node(NamedTuple):
    """The edges that leave a node, and how many of them are convolutions in each cell."""

    edges: list[Edge]
    convolutions: Tensor | None


class CellProbe(Probe):
    """Cells with no dead edge. Maps have one row a cell, or a single row while all cells agree."""

    def __init__(self, cells: Sequence[Cell], protocol: Protocol) -> None:
        self.cells = cells
        self.protocol = protocol
        self.norm = layers.running_norm if protocol.running_statistics else layers.batch_norm
        self.nodes = [self._plan(source) for source in range(OUTPUT)]

    def live_sizes(self) -> list[tuple[int, int]]:
        return [size(cell, self.protocol.task) for cell in self.cells]

    def blocks(self, draws: range, limit: int | None = None) -> BlockMeasures:
        drawn = self.protocol.draws(draws)
        maps, stem = self.protocol.memo(("stem", draws), lambda: self._probed_stem(drawn))
        measured, before = [], stem
        for block in range(min(limit or CELLS_PER_STAGE, CELLS_PER_STAGE)):
            total = torch.zeros(
                len(self.cells), len(draws), dtype=torch.float64, device=maps.device
            )
            maps = self._cell(maps, drawn, block, functools.partial(_add_fullness, total, drawn))
            after = Activations(layers.by_draw(maps, drawn))
            measured.append((measure_block(before, after, total), 1.0))
            before = after
        return mean_over_blocks(measured)

    def features(self, draws: range, full_size: bool) -> Tensor:
        task = self.protocol.task
        side = task.resolution if full_size else CELL_FEATURE_PIXELS
        drawn = self.protocol.draws(draws)
        batches = self.protocol.batches((task.channels, side, side))
        stems = [self._stem(batch.expand(len(draws), *batch.shape), drawn) for batch in batches]
        at_once = self._cells_at_once(stems[0])
        parts = [
            CellProbe(self.cells[start : start + at_once], self.protocol)
            for start in range(0, len(self.cells), at_once)
        ]
        return torch.cat(
            [torch.cat([part._pooled(stem, drawn) for stem in stems], 2) for part in parts]
        )

    def _cells_at_once(self, stem: Tensor) -> int:
        """A CPU is fastest on what fits its cache, a GPU on as much as its memory holds."""
        return max(1, GPU_VALUES // stem.numel()) if stem.is_cuda else 1

    def _plan(self, source: int) -> Node:
        edges = [
            Edge(target, name, self._rows([cell[place] == name for cell in self.cells]))
            for place, (start, target) in enumerate(EDGES)
            for name in sorted({cell[place] for cell in self.cells} - {NONE})
            if start == source
        ]
        leaving = [place for place, (start, _) in enumerate(EDGES) if start == source]
        counts = [sum(cell[place] in KERNELS for place in leaving) for cell in self.cells]
        convolutions = torch.tensor(counts, device=self.protocol.device) if any(counts) else None
        return Node(edges, convolutions)

    def _rows(self, chosen: list[bool]) -> Rows:
        rows = [row for row, is_chosen in enumerate(chosen) if is_chosen]
        return None if all(chosen) else torch.tensor(rows, device=self.protocol.device)

    def _stem(self, images: Tensor, draws: Draws) -> Tensor:
        """From ``(draws, images, channels, height, width)``."""
        maps = images.permute(1, 3, 4, 0, 2).flatten(-2).contiguous()[None]
        return self.norm(layers.convolve(maps, draws, "stem", WIDTHS[0], 3))

    def _probed_stem(self, draws: Draws) -> tuple[Tensor, Activations]:
        inputs = self.protocol.inputs((self.protocol.task.channels, CELL_PIXELS, CELL_PIXELS))
        maps = self._stem(batches_with_twin(inputs, CELL_IMAGES, draws).to(draws.device), draws)
        return maps, Activations(layers.by_draw(maps, draws))

    def _pooled(self, maps: Tensor, draws: Draws) -> Tensor:
        for block in range(len(WIDTHS) * CELLS_PER_STAGE):
            stage, place = divmod(block, CELLS_PER_STAGE)
            if stage and not place:
                maps = self._reduce(maps, draws, stage)
            maps = self._cell(maps, draws, block)
        pooled = layers.by_draw(self.norm(maps).relu_(), draws).mean((3, 4))
        return pooled.expand(len(self.cells), -1, -1, -1)

    def _reduce(self, maps: Tensor, draws: Draws, stage: int) -> Tensor:
        width = WIDTHS[stage]
        inner = self.norm(layers.convolve(maps.relu(), draws, f"first {stage}", width, 3, 2))
        inner = self.norm(layers.convolve(inner.relu_(), draws, f"second {stage}", width, 3))
        return inner.add_(layers.convolve(layers.halve(maps), draws, f"shortcut {stage}", width, 1))

    def _cell(
        self, maps: Tensor, draws: Draws, block: int, watch: Callable[..., None] | None = None
    ) -> Tensor:
        """Run one cell. ``watch`` is given each rectified node, and how many layers read it."""
        width = WIDTHS[block // CELLS_PER_STAGE]
        sums = {0: maps}
        for source, node in enumerate(self.nodes):
            if not node.edges:
                continue
            plain = rectified = sums.pop(source)
            if node.convolutions is not None:
                rectified = plain.relu()
                if watch:
                    watch(rectified, node.convolutions)
            pooled = None
            for target, name, rows in node.edges:
                if name in KERNELS:
                    place = f"cell {block} edge {source}-{target}"
                    inputs = _select(rectified, rows)
                    output = self.norm(layers.convolve(inputs, draws, place, width, KERNELS[name]))
                elif name == POOL and rows is None:
                    output = pooled = layers.average_3x3(plain) if pooled is None else pooled
                elif name == POOL:
                    output = layers.average_3x3(_select(plain, rows))
                else:
                    output = _select(plain, rows)
                sums[target] = self._add(sums.get(target), output, rows, name in KERNELS)
        return sums[OUTPUT]

    def _add(self, total: Tensor | None, part: Tensor, rows: Rows, is_spare: bool) -> Tensor:
        """Add ``part`` to some rows of ``total``. Only a spare ``part`` may be written to."""
        if rows is None:
            if total is None:
                return part
            return part.add_(total) if is_spare and len(part) >= len(total) else part + total
        shape = (len(self.cells), *part.shape[1:])
        total = part.new_zeros(shape) if total is None else total.expand(shape).clone()
        return total.index_add_(0, rows, part.expand(len(rows), *part.shape[1:]))


def _select(maps: Tensor, rows: Rows) -> Tensor:
    return maps if rows is None or len(maps) == 1 else maps.index_select(0, rows)


def _add_fullness(total: Tensor, draws: Draws, rectified: Tensor, readers: Tensor) -> None:
    total += fullness(Activations(layers.by_draw(rectified, draws))) * readers[:, None]
