"""The geometry of any module, read through hooks."""

import contextlib
import statistics
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from nasprobe.measures.activations import Activations
from nasprobe.probes.images import Shape, batches_with_twin
from nasprobe.probes.module.calls import CallKey, hooked, trace
from nasprobe.probes.module.layers import Layer, as_maps, watch_layers
from nasprobe.probes.module.layout import Block, find_layout
from nasprobe.probes.module.size import LiveLayers, live_layers
from nasprobe.probes.module.untrained import TRIAL_IMAGES, Untrained
from nasprobe.probes.probe import (
    CELL_FEATURE_PIXELS,
    CELL_IMAGES,
    CELL_PIXELS,
    BlockMeasures,
    Probe,
    fullness,
    measure_block,
)
from nasprobe.probes.protocol import BATCH, Protocol

BLOCK_POINTS = CELL_IMAGES * CELL_PIXELS**2


class _Finished(Exception):
    """Ends a forward pass once the last block has been read."""


class ModuleProbe(Probe):
    """One network. Every block counts, in proportion to its positions."""

    def __init__(self, network: Untrained, blocks: Sequence[str] | None = None) -> None:
        self.network = network
        self.protocol = network.protocol
        self.is_connected = network.is_connected
        inputs = self.protocol.inputs(network.shape)[:TRIAL_IMAGES].to(self.protocol.device)
        root = trace(network.model, inputs)
        self.layout = find_layout(root, blocks or self.protocol.blocks, self.protocol.features)
        self.live = self._find_live(len(root.layers))

    def live_sizes(self) -> list[tuple[int, int]]:
        return [(self.live.params, self.live.multiply_adds)]

    def blocks(self, draws: range, limit: int | None = None) -> BlockMeasures:
        typical = statistics.median_low(block.positions for block in self.layout.blocks)
        count = min(max(CELL_IMAGES, BLOCK_POINTS // typical), BATCH)
        inputs = self.protocol.inputs(self.network.shape)
        batches = batches_with_twin(inputs, count, self.protocol.draws(draws))
        each = [
            self._read_blocks(self.network.redraw(number), batch.to(self.protocol.device))
            for number, batch in zip(draws, batches, strict=True)
        ]
        return BlockMeasures(*(torch.stack(values)[None] for values in zip(*each, strict=True)))

    def features(self, draws: range, full_size: bool) -> Tensor:
        batches = self.protocol.batches(self._feature_shape(full_size))
        each = [
            torch.cat([self._read_features(self.network.redraw(number), part) for part in batches])
            for number in draws
        ]
        return torch.stack(each)[None]

    def _find_live(self, layer_count: int) -> LiveLayers:
        return live_layers(self.network)

    def _feature_shape(self, full_size: bool) -> Shape:
        return self.network.shape

    def _read_blocks(self, model: nn.Module, batch: Tensor) -> BlockMeasures:
        starts = {block.start.key: block for block in self.layout.blocks}
        ends = {block.end.key: block for block in self.layout.blocks}
        running: dict[Block, tuple[Activations, list[Tensor]]] = {}
        measured: list[tuple[BlockMeasures, float]] = []
        is_live = iter(self.live.is_live)

        def enter(key: CallKey, values: Tensor | None) -> None:
            if (block := starts.get(key)) and values is not None:
                maps = as_maps(values, len(batch), block.start.channels_last)
                running[block] = Activations.of(maps), [values.new_zeros((), dtype=torch.float64)]

        def note(layer: Layer) -> None:
            if not next(is_live, True) or layer.inputs.shape[:-1].numel() % len(batch):
                return
            maps = as_maps(layer.inputs, len(batch), layer.channels_last)
            for block, (_, layer_fullness) in running.items():
                # A gate that sees one pooled position has too few points to be measured.
                if maps.shape[1:3].numel() >= block.positions:
                    layer_fullness.append(fullness(Activations.of(maps)))

        def leave(key: CallKey, values: Tensor | None) -> None:
            if (block := ends.get(key)) and values is not None:
                before, layer_fullness = running.pop(block)
                after = Activations.of(as_maps(values, len(batch), block.end.channels_last))
                measures = measure_block(before, after, torch.stack(layer_fullness).sum())
                measured.append((measures, block.positions))
                if len(measured) == len(ends):
                    raise _Finished

        hooks = hooked(model, _names([*starts, *ends]), enter, leave)
        with contextlib.suppress(_Finished), hooks, watch_layers(note):
            model(batch)
        table = torch.stack([torch.stack(measures) for measures, _ in measured])
        weights = table.new_tensor([positions for _, positions in measured])
        return BlockMeasures(*weights @ table / weights.sum())

    def _read_features(self, model: nn.Module, batch: Tensor) -> Tensor:
        tap, found = self.layout.features, []

        def read(key: CallKey, values: Tensor | None) -> None:
            if key == tap.key and values is not None:
                found.append(as_maps(values, len(batch), tap.channels_last).mean((1, 2)))

        def skip(key: CallKey, values: Tensor | None) -> None:
            pass

        with hooked(model, [tap.key[0]], *((read, skip) if tap.is_input else (skip, read))):
            model(batch.clone())
        return found[0]


class CellModuleProbe(ModuleProbe):
    """A stand-in for a network of repeated cells, none of them dead, probed on small images."""

    def __init__(
        self,
        model: nn.Module,
        protocol: Protocol,
        first_stage: Sequence[str],
        size: tuple[int, int],
    ) -> None:
        self.size = size
        shape = protocol.task.channels, CELL_PIXELS, CELL_PIXELS
        super().__init__(Untrained(model, protocol, shape), first_stage)

    def _find_live(self, layer_count: int) -> LiveLayers:
        return LiveLayers([True] * layer_count, *self.size)

    def _feature_shape(self, full_size: bool) -> Shape:
        task = self.protocol.task
        small = task.channels, CELL_FEATURE_PIXELS, CELL_FEATURE_PIXELS
        return task.input_shape if full_size else small


def _names(keys: Iterable[CallKey]) -> list[str]:
    return [name for name, _ in keys]
