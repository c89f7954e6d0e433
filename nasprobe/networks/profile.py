"""A network's layers in a few dozen numbers, for a calibration to learn from."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nasprobe.inputs.batches import Batch
from nasprobe.inputs.tasks import Task
from nasprobe.measures.activations import CHANNELS, map_statistics
from nasprobe.networks.graph import Layer
from nasprobe.networks.initialisation import kaiming_from_bank
from nasprobe.networks.operations import COPIES
from nasprobe.networks.perturbation import poked, with_perturbed
from nasprobe.networks.probe import ModuleProbe
from nasprobe.networks.survey import SAMPLES, Survey, reduced_task

WINDOW_SIDE = 16
LAST_SHARE = 0.2
PROFILED = ("channel_volume", "spatial_volume", "sensitivity")
AVERAGED = (*PROFILED, "log_variance", "log_kurtosis", "silent_share", "sample_share")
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
        alike = [maps for maps in uses if maps.shape == uses[0].shape]
        return torch.cat(alike, 1) if alike[1:] else next(iter(alike), None)


def perturbed_batch(probe: ModuleProbe, task: Task, samples: int, init: int) -> Batch:
    if probe.survey.is_whole:
        return probe.protocol.data.example
    return with_perturbed(probe.protocol.inputs(task), samples, probe.protocol.seed, init)


def profile(probe: ModuleProbe, init: int) -> dict[str, float]:
    def record(task: Task) -> Recorder:
        batch = perturbed_batch(probe, task, SAMPLES, init)
        if not survey.is_whole:  # how far the poke stands out shows in the kurtosis
            batch = poked(batch, is_aligned=True)
        probe.network.traced(batch, recorder := Recorder(), until=survey.head)
        return recorder

    survey = probe.survey
    probe.network.initialise(init, kaiming=kaiming_from_bank)
    recorder = probe.on_smallest([reduced_task(survey.task)], record)
    layers, nodes = layer_statistics(survey.live, recorder), survey.recording.nodes
    body, count = _body(survey, layers), sum(layer.kind != "embedding" for layer in survey.live)
    positions = np.maximum(body["activations"] / body["channels"].clip(1), 1)
    last = max(2, int(LAST_SHARE * len(positions)))
    numbers = {
        "growth": body["sensitivity"][-last:].mean() - body["sensitivity"][0],
        "log_layers": math.log(max(count, 1)),
        "log_depth": math.log(max(nodes[-1].depth if nodes else 1, 1)),
        "log_mean_depth": math.log1p(body["depth"].mean()),
        "distinct_depths": len(np.unique(body["depth"])) / len(positions),
        "log_final_positions": math.log(positions[positions > 1][-1:].max(initial=1)),
        "mean_log_positions": np.log(positions).mean(),
    }
    for name in ("params", "flops", "activations", "channels"):
        numbers[f"log_{name}"] = math.log1p(layers[name].sum())
    for name in ("params", "flops", "fan_in", "channels"):
        logs = np.log1p(body[name])
        numbers |= {f"mean_log_{name}": logs.mean(), f"spread_log_{name}": logs.std()}
    for name in AVERAGED:
        numbers[name] = body[name].mean()
    for name in PROFILED:
        numbers[f"{name}_by_position"] = np.average(body[name], weights=positions)
    for name in ("params", "flops"):
        numbers[f"log_root_{name}"] = math.log1p(np.sqrt(body[name]).sum())
    uses = Counter(node.operation for node in nodes if node.operation not in ("", *COPIES))
    numbers |= {f"uses_of_{name}": math.log1p(times) for name, times in uses.items()}
    return {name: float(value) for name, value in numbers.items()}


def layer_statistics(layers: Sequence[Layer], recorder: Recorder) -> Columns:
    """A column for each size and each of `map_statistics`, with NaN where one can't be had."""
    by_shape = defaultdict(list)
    for row, layer in enumerate(layers):
        if (maps := recorder.maps(layer)) is not None:
            by_shape[maps.shape].append((row, maps))
    columns: Columns = defaultdict(lambda: np.full(len(layers), np.nan))
    for members in by_shape.values():
        rows, stack = zip(*members, strict=True)
        for name, values in map_statistics(torch.stack(stack).float()).items():
            columns[name][list(rows)] = values.cpu().numpy()
    for name in SIZES:
        columns[name] = np.array([getattr(layer, name) for layer in layers], dtype=float)
    return columns


def _body(survey: Survey, layers: Columns) -> Columns:
    """Without embeddings and the classifier, whose sizes follow from the data."""
    is_read = np.array([layer.kind != "embedding" for layer in survey.live], dtype=bool)
    if is_read.sum() > 1 and survey.live[-1].kind == "linear":
        is_read[-1] = False
    names = (*layers, *AVERAGED)
    return {
        name: _filled(layers[name][is_read]) if is_read.any() else np.zeros(1) for name in names
    }


def _filled(values: np.ndarray) -> np.ndarray:
    """What a layer lacks, as a gate lacks neighbours, comes from the layers around it."""
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return np.zeros(len(values))
    return np.interp(np.arange(len(values)), known, values[known])
