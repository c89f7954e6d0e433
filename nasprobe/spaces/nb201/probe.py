"""The fast path: a group of NAS-Bench-201 cells, run together on one bank of weights.

No module is built. Maps are shaped ``(cells, images, height, width, inits * channels)``. Cells
share their weights, so to a convolution they are just more images, and inits are its groups.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nasprobe.inputs.tasks import Shape, resized
from nasprobe.measures.activations import Activations
from nasprobe.networks.blocks import (
    CELL_FEATURE_PIXELS,
    CELL_IMAGES,
    CELL_PIXELS,
    BlockMeasures,
    fullness,
    measure_block,
)
from nasprobe.networks.initialisation import KAIMING_GAIN, kaiming_uniform
from nasprobe.networks.perturbation import with_perturbed
from nasprobe.networks.probe import Probe
from nasprobe.settings import Protocol
from nasprobe.spaces.nb201.cell import (
    CELLS_PER_STAGE,
    EDGES,
    KERNELS,
    NONE,
    OUTPUT,
    POOL,
    SKIP,
    WIDTHS,
    Cell,
    size,
)

# By counting, a cell holds a dozen maps at once. As much again is left for cuDNN's workspace.
MAPS_HELD = 24
EPSILON = 1e-5
SCREENED_IMAGES = 3

Rows = Tensor | None
"""Which cells of the group; ``None`` is all of them."""


class Edge(NamedTuple):
    target: int
    operation: str
    rows: Rows


class Outgoing(NamedTuple):
    """The edges that leave a node, and how many of them are convolutions in each cell."""

    edges: list[Edge]
    convolutions: Tensor | None


@dataclass(frozen=True)
class Bank:
    """The weights of some initialisations, to be run side by side."""

    seed: int
    inits: range
    gain: float = KAIMING_GAIN
    device: str = "cpu"

    def __len__(self) -> int:
        return len(self.inits)


@functools.lru_cache(maxsize=512)  # a few times the 187 places of the network
def kernels(bank: Bank, place: str, shape: Shape) -> Tensor:
    """Each initialisation's convolution kernel, joined along the output channels."""
    drawn = [kaiming_uniform(shape, bank.gain, bank.seed, init, place) for init in bank.inits]
    return torch.cat(drawn).to(bank.device, memory_format=torch.channels_last)


class CellProbe(Probe):
    """Cells with no dead edge. Maps have one row a cell, or a single row while all cells agree."""

    def __init__(self, cells: Sequence[Cell], protocol: Protocol) -> None:
        self.cells = cells
        self.protocol = protocol
        self.norm = running_norm if protocol.running_statistics else batch_norm
        self.nodes = [self._outgoing(source) for source in range(OUTPUT)]

    def live_sizes(self) -> list[tuple[int, int]]:
        return [size(cell, self.protocol.task) for cell in self.cells]

    def blocks(self, inits: range, limit: int | None = None) -> BlockMeasures:
        bank, count = self._bank(inits), min(limit or CELLS_PER_STAGE, CELLS_PER_STAGE)
        # On a screen's few values the calls' overhead counts, and on more the cache does.
        images, step = (SCREENED_IMAGES, count) if limit else (CELL_IMAGES, 1)
        runs = [range(start, start + step) for start in range(0, count, step)]
        stem = self.protocol.memo((inits, images), lambda: self._perturbed_stem(bank, images))
        parts = self._parts(stem, on_cpu=len(self.cells))
        return BlockMeasures(*torch.cat([part._measured(stem, bank, runs) for part in parts], 1))

    def features(self, inits: range, full_size: bool) -> Tensor:
        task = self.protocol.task
        side = task.resolution if full_size else CELL_FEATURE_PIXELS
        bank = self._bank(inits)
        batches = self.protocol.batches(resized(task, (task.channels, side, side)))
        stems = [self._stem(batch.expand(len(inits), *batch.shape), bank) for batch in batches]
        parts = self._parts(stems[0], on_cpu=1)
        return torch.cat(
            [torch.cat([part._pooled(stem, bank) for stem in stems], 2) for part in parts]
        )

    def _parts(self, stem: Tensor, on_cpu: int) -> list["CellProbe"]:
        """A CPU is fastest on what fits its cache, a GPU on as much as its memory holds."""
        most = cells_that_fit(stem) or on_cpu
        if most >= len(self.cells):
            return [self]
        starts = range(0, len(self.cells), most)
        return [CellProbe(self.cells[start : start + most], self.protocol) for start in starts]

    def _measured(self, maps: Tensor, bank: Bank, runs: list[range]) -> Tensor:
        """The blocks of each run are measured together. The result is the mean over all."""
        counts = [node.convolutions for node in self.nodes if node.convolutions is not None]
        filled, measures = maps.new_zeros((), dtype=torch.float64), []
        for run in runs:
            outputs, rectified = [maps], list[Tensor]()
            for block in run:
                outputs.append(maps := self._cell(maps, bank, block, rectified))
            if counts:
                by_node = fullness(self._activations(rectified, bank)).unflatten(0, (len(run), -1))
                filled = (torch.stack(counts)[..., None] * by_node).sum(1)
            ends = self._activations(outputs, bank)
            measures.append(torch.stack(measure_block(ends[:-1], ends[1:], filled)))
        return torch.cat(measures, 1).mean(1)

    def _activations(self, maps: list[Tensor], bank: Bank) -> Activations:
        stacked = torch.stack([part.expand(len(self.cells), -1, -1, -1, -1) for part in maps])
        return Activations.of(stacked.unflatten(-1, (len(bank), -1)).movedim(-2, 2))

    def _outgoing(self, source: int) -> Outgoing:
        edges = [
            Edge(target, name, self._rows([cell[place] == name for cell in self.cells]))
            for place, (start, target) in enumerate(EDGES)
            for name in sorted({cell[place] for cell in self.cells} - {NONE})
            if start == source
        ]
        leaving = [place for place, (start, _) in enumerate(EDGES) if start == source]
        counts = [sum(cell[place] in KERNELS for place in leaving) for cell in self.cells]
        convolutions = torch.tensor(counts, device=self.protocol.device) if any(counts) else None
        return Outgoing(edges, convolutions)

    def _rows(self, chosen: list[bool]) -> Rows:
        rows = [row for row, is_chosen in enumerate(chosen) if is_chosen]
        return None if all(chosen) else torch.tensor(rows, device=self.protocol.device)

    def _stem(self, images: Tensor, bank: Bank) -> Tensor:
        """From ``(inits, images, channels, height, width)``."""
        maps = images.permute(1, 3, 4, 0, 2).flatten(-2).contiguous()[None]
        return self.norm(convolve(maps, bank, "stem", WIDTHS[0], 3))

    def _perturbed_stem(self, bank: Bank, images: int) -> Tensor:
        task = self.protocol.task
        inputs = self.protocol.inputs(resized(task, (task.channels, CELL_PIXELS, CELL_PIXELS)))
        batches = [with_perturbed(inputs, images, bank.seed, init) for init in bank.inits]
        return self._stem(torch.stack(batches).to(bank.device), bank)

    def _bank(self, inits: range) -> Bank:
        return Bank(self.protocol.seed, inits, self.protocol.gain, self.protocol.device)

    def _pooled(self, maps: Tensor, bank: Bank) -> Tensor:
        for block in range(len(WIDTHS) * CELLS_PER_STAGE):
            stage, place = divmod(block, CELLS_PER_STAGE)
            if stage and not place:
                maps = self._reduce(maps, bank, stage)
            maps = self._cell(maps, bank, block)
        pooled = _by_init(self.norm(maps).relu_(), bank).mean((3, 4))
        return pooled.expand(len(self.cells), -1, -1, -1)

    def _reduce(self, maps: Tensor, bank: Bank, stage: int) -> Tensor:
        width = WIDTHS[stage]
        inner = self.norm(convolve(maps.relu(), bank, f"first {stage}", width, 3, 2))
        inner = self.norm(convolve(inner.relu_(), bank, f"second {stage}", width, 3))
        halved = _as_maps(functional.avg_pool2d(_as_images(maps), 2), maps)
        return inner.add_(convolve(halved, bank, f"shortcut {stage}", width, 1))

    def _cell(
        self, maps: Tensor, bank: Bank, block: int, seen: list[Tensor] | None = None
    ) -> Tensor:
        """Run one cell, and add what each node gives its convolutions to ``seen``."""
        width = WIDTHS[block // CELLS_PER_STAGE]
        sums = [NodeSum(len(self.cells)) for _ in range(OUTPUT + 1)]
        sums[0].add(maps, None, is_spare=False)
        for source, node in enumerate(self.nodes):
            if not node.edges:
                continue
            plain = rectified = sums[source].take()
            if node.convolutions is not None:
                is_last_use = source and all(edge.operation in KERNELS for edge in node.edges)
                rectified = plain.relu_() if is_last_use and sums[source].is_own else plain.relu()
                if seen is not None:
                    seen.append(rectified)
            for target, name, rows in node.edges:
                output = _select(rectified if name in KERNELS else plain, rows)
                if name in KERNELS:
                    place = f"cell {block} edge {source}-{target}"
                    output = self.norm(convolve(output, bank, place, width, KERNELS[name]))
                elif name == POOL:
                    output = average_3x3(output)
                sums[target].add(output, rows, is_spare=name != SKIP)
        return sums[OUTPUT].take()


class NodeSum:
    """The sum of the edges into a node, in place wherever no one else holds the memory."""

    def __init__(self, cells: int) -> None:
        self.cells = cells
        self.total: Tensor | None = None
        self.is_own = False

    def add(self, part: Tensor, rows: Rows, is_spare: bool) -> None:
        total = self.total
        if rows is not None:
            shape = (self.cells, *part.shape[1:])
            if total is None:
                total = part.new_zeros(shape)
            elif not self.is_own or total.shape != shape:
                total = total.expand(shape).clone()
            self.total = total.index_add_(0, rows, part.expand(len(rows), *shape[1:]))
        elif total is None:
            self.total, self.is_own = part, is_spare
            return
        elif self.is_own and len(total) >= len(part):
            total.add_(part)
        else:
            self.total = part.add_(total) if is_spare and len(part) >= len(total) else part + total
        self.is_own = True

    def take(self) -> Tensor:
        total, self.total = self.total, None
        assert total is not None
        return total


def cells_that_fit(stem: Tensor) -> int | None:
    """In the free memory of the GPU that ``stem`` is on, if it is on one."""
    if not stem.is_cuda:
        return None
    gpu = stem.device
    cached = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return max(1, (torch.cuda.mem_get_info(gpu)[0] + cached) // (MAPS_HELD * stem.nbytes))


def _select(maps: Tensor, rows: Rows) -> Tensor:
    return maps if rows is None or len(maps) == 1 else maps.index_select(0, rows)


def convolve(
    maps: Tensor, bank: Bank, place: str, width: int, kernel: int, stride: int = 1
) -> Tensor:
    weight = kernels(bank, place, (width, maps.shape[-1] // len(bank), kernel, kernel))
    result = torch.conv2d(_as_images(maps), weight, None, stride, kernel // 2, 1, len(bank))
    return _as_maps(result, maps)


def batch_norm(maps: Tensor) -> Tensor:
    """Normalise by the statistics of each cell's own batch. It may overwrite ``maps``."""
    if maps.is_cuda:
        return batch_norm_at_once(maps)
    maps, statistics = maps.contiguous(), (maps.new_empty(0), maps.new_empty(0))
    for rows in maps.flatten(1, 3):
        torch.native_batch_norm(
            rows, None, None, None, None, True, 0, EPSILON, out=(rows, *statistics)
        )
    return maps


def batch_norm_at_once(maps: Tensor) -> Tensor:
    """`batch_norm` in a few large kernels, which suits a GPU; a CPU is faster cell by cell."""
    variance, mean = torch.var_mean(maps, (1, 2, 3), correction=0, keepdim=True)
    scale = (variance + EPSILON).rsqrt()
    return torch.addcmul(-mean * scale, maps, scale, out=maps)


def running_norm(maps: Tensor) -> Tensor:
    """An untrained BatchNorm in eval mode, whose running mean is 0 and variance 1."""
    return maps * (1 + EPSILON) ** -0.5


def average_3x3(maps: Tensor) -> Tensor:
    """Average pooling that leaves padding out of its count."""
    if maps.is_cuda:
        return _as_maps(functional.avg_pool2d(_as_images(maps), 3, 1, 1, False, False), maps)
    # As a depthwise convolution it is three times as fast on a CPU.
    ones, shares = _pooling_weights(*maps.shape[2:])
    sums = torch.conv2d(_as_images(maps), ones, None, 1, 1, 1, len(ones))
    return _as_maps(sums, maps).mul_(shares)


def _by_init(maps: Tensor, bank: Bank) -> Tensor:
    """View as ``(cells, inits, images, height, width, channels)``."""
    return maps.unflatten(-1, (len(bank), -1)).movedim(-2, 1)


@functools.lru_cache(maxsize=32)
def _pooling_weights(height: int, width: int, channels: int) -> tuple[Tensor, Tensor]:
    ones = torch.ones(channels, 1, 3, 3, dtype=torch.float32)
    counts = torch.conv2d(ones.new_ones(1, channels, height, width), ones, None, 1, 1, 1, channels)
    return ones, counts[0].permute(1, 2, 0).reciprocal().contiguous()


def _as_images(maps: Tensor) -> Tensor:
    return maps.flatten(0, 1).permute(0, 3, 1, 2)


def _as_maps(images: Tensor, like: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).unflatten(0, like.shape[:2])
