"""Readings for each weight layer, from one pass of a few samples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from nasprobe.inputs.batches import Batch, count, leading, map_samples, take
from nasprobe.inputs.tasks import Task, shrunk
from nasprobe.measures.activations import CHANNELS
from nasprobe.measures.maps import map_readings
from nasprobe.networks.digest import Log
from nasprobe.networks.graph import Layer, Node, live_nodes, straighten_links
from nasprobe.networks.network import Network
from nasprobe.networks.poking import poked
from nasprobe.networks.probe import with_twin
from nasprobe.networks.stages import stage_units
from nasprobe.networks.trace import Trace
from nasprobe.protocol import Protocol

READING_SAMPLES = 3  # and two twins of the first
MOST_VALUES = 2**23  # in a batch that is enlarged for a mixture of experts
READING_SIDE = 64
WINDOW_SIDE = 16
SIZES = ("params", "flops", "activations", "fan_in", "channels", "depth")

Columns = dict[str, np.ndarray]


class Recorder:
    """Keeps a few channels, at a few positions, of what each layer takes."""

    def __init__(self) -> None:
        self.inputs: dict[tuple, list[Tensor]] = defaultdict(list)

    def __call__(self, layer: Layer, inputs: Tensor, output: Tensor) -> None:
        _, height, width, channels = inputs.shape
        across = min(width, WINDOW_SIDE)
        down = min(height, WINDOW_SIDE**2 // across)
        top, left, step = (height - down) // 2, (width - across) // 2, channels // CHANNELS or 1
        window = inputs[:, top : top + down, left : left + across, : step * CHANNELS : step]
        self.inputs[layer.key].append(window.clone(memory_format=torch.contiguous_format))

    def maps(self, layer: Layer) -> Tensor | None:
        """The steps of a recurrent layer are its positions."""
        uses = self.inputs.get(layer.key, [])
        alike = [each for each in uses if each.shape == uses[0].shape]
        return torch.cat(alike, 1) if alike[1:] else next(iter(alike), None)


@dataclass(frozen=True, eq=False)
class Recording:
    """One pass, with the layers' inputs and the nodes that lead to the output."""

    trace: Trace
    outputs: list[Tensor]
    recorder: Recorder
    nodes: list[Node]


def record(
    network: Network, batch: Batch, is_poked: bool = False, is_logged: bool = False
) -> Recording:
    """A mixture of experts is run again, with as many noisy copies as reach all experts alike."""
    samples = count(batch)

    def vary(values: Tensor) -> Tensor:
        if values.is_floating_point():
            values[samples:] += values.std() * torch.randn_like(values[samples:])
        return values

    for is_last in (False, True):
        recorder = Recorder()
        observe = recorder if samples > 1 else None
        trace, outputs = network.traced(
            batch, observe, is_poked=is_poked, routes_evenly=True, log=Log() if is_logged else None
        )
        even = trace.routing.even_batch(samples)
        if is_last or even == samples or even * leading(batch)[0].numel() > MOST_VALUES:
            break
        batch = map_samples(vary, take(batch, torch.arange(even) % samples))
    nodes = live_nodes(trace.wiring.nodes, map(trace.node_of, outputs))
    straighten_links(nodes)
    return Recording(trace, outputs, recorder, nodes)


def reading_task(task: Task) -> Task:
    return shrunk(task, READING_SIDE)


def record_poked(network: Network, protocol: Protocol, task: Task, number: int) -> Recording:
    """On a sample, its poked twin, more samples, and a faintly noisy twin.

    Windows of 3 at a stride of 2 overlap only at odd positions, so an aligned poke would pass two
    such layers unmixed. A network that starts so is poked again, unless it skips the odd position.
    """
    samples = with_twin(protocol.inputs(task), READING_SAMPLES, protocol.seed, number)
    aligned = record(network, poked(samples, is_aligned=True), True, is_logged=not number)
    firsts = [units.use.layer for units in islice(stage_units(aligned.nodes), 2)]
    if not firsts or not all(layer and (3, 2, 1, 1) in layer.windows for layer in firsts):
        return aligned
    odd = record(network, poked(samples, is_aligned=False), True, is_logged=not number)
    return odd if all(units.changed for units in stage_units(odd.nodes)) else aligned


def layer_readings(layers: Sequence[Layer], recorder: Recorder) -> Columns:
    """A column for each size and each of `map_readings`, with NaN where one can't be had."""
    by_shape = defaultdict(list)
    for row, layer in enumerate(layers):
        if (maps := recorder.maps(layer)) is not None:
            by_shape[maps.shape].append((row, maps))
    columns: Columns = defaultdict(lambda: np.full(len(layers), np.nan))
    for members in by_shape.values():
        rows, stack = zip(*members, strict=True)
        for name, values in map_readings(torch.stack(stack).float()).items():
            columns[name][list(rows)] = values.cpu().numpy()
    for name in SIZES:
        columns[name] = np.array([getattr(layer, name) for layer in layers], dtype=float)
    return columns
