"""A row for each weight layer: its size, and the geometry of the features that reach it."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from entanglement.measures import fisher_dimension
from nasprobe.inputs.batches import Batch
from nasprobe.inputs.tasks import Task
from nasprobe.measures.angles import angles
from nasprobe.measures.separation import separation
from nasprobe.networks.diagnosis import diagnose
from nasprobe.networks.graph import Layer
from nasprobe.networks.layers import Recorder, layer_readings, reading_task
from nasprobe.networks.module_probe import ModuleProbe
from nasprobe.networks.probe import with_twin
from nasprobe.networks.separating import pooled_layers
from nasprobe.networks.weights import kaiming_from_bank
from nasprobe.protocol import BATCH, Protocol

LEAST_SAMPLES = 64
SHOWN = ("channel_volume", "spatial_volume", "sensitivity")
MEASURES = ("fisher_s", "f_mean", "f_std", "cmean", "cstd")


def layer_rows(probe: ModuleProbe) -> list[dict[str, Any]]:
    """From one pass in the first draw, in order of first use."""
    protocol, survey = probe.protocol, probe.survey
    samples = min(max(protocol.samples, LEAST_SAMPLES), BATCH)

    def batch_for(task: Task) -> Batch:
        if survey.is_whole:
            return protocol.data.example
        return with_twin(protocol.inputs(task), samples, protocol.seed, 0)

    def record(task: Task) -> tuple[Recorder, dict[tuple, list[Tensor]]]:
        recorder, pooled = Recorder(), defaultdict(list)

        def observe(layer: Layer, inputs: Tensor, output: Tensor) -> None:
            recorder(layer, inputs, output)
            pooled[layer.key].append(inputs[:-1].mean((1, 2)))

        probe.network.traced(batch_for(task), observe)
        return recorder, pooled

    probe.network.redraw(0, kaiming=kaiming_from_bank)
    recorder, pooled = probe.on_smallest([reading_task(survey.task)], record)
    readings = layer_readings(survey.layers, recorder)
    separations = _separations(probe)
    health: dict[tuple, dict[str, Any]] = defaultdict(dict)
    if probe.keeps_weights:
        health = probe.on_smallest(
            [reading_task(survey.task)],
            lambda task: diagnose(probe.network, batch_for(task), survey),
        )
    return [
        {
            "layer": layer.name,
            "kind": layer.kind,
            "live": probe.is_live(layer),
            "params": layer.params,
            "flops": round(layer.flops),
            "channels": layer.channels,
            "positions": round(layer.activations / layer.channels),
            "depth": layer.depth,
            **{name: readings[name][row] for name in SHOWN},
            **dict.fromkeys(MEASURES, torch.nan),
            **_measures(pooled[layer.key], protocol),
            "separation": separations.get(layer.key, torch.nan),
            **health[layer.key],
        }
        for row, layer in enumerate(survey.layers)
    ]


def _separations(probe: ModuleProbe) -> dict[tuple, float]:
    labelled, survey = probe.protocol.labelled or probe.protocol.data, probe.survey
    if labelled.targets is None:
        return {}
    keys = {layer.key for layer in survey.layers if layer.is_fed and layer.positions >= 1}
    pooled, targets = pooled_layers(probe, labelled, keys, [reading_task(survey.task)])
    return {key: separation([inputs], targets) for key, (inputs, _) in pooled.items()}


def _measures(uses: list[Tensor], protocol: Protocol) -> dict[str, float]:
    if not uses or not (points := torch.stack(uses).mean(0).double()).isfinite().all():
        return {}
    labels = protocol.data.labels[: len(points)].to(points.device)
    points = points[: min(len(labels), BATCH)]
    labels = labels[: len(points)]
    found = {
        "fisher_s": fisher_dimension(points, protocol.reference_alpha),
        **angles(points, labels),
    }
    return {name: found[name].item() for name in MEASURES if name in found}
