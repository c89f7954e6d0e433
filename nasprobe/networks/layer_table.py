"""A table and a plot of the weight layers: their sizes, and the features that reach them."""

import os
import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from entanglement.common import (
    PLOT_SUFFIXES,
    InputError,
    checked_output,
    printable,
    save_figure,
    torch_threads,
)
from entanglement.measures import fisher_dimension
from nasprobe.inputs.tasks import Task
from nasprobe.measures.features import angles
from nasprobe.networks.diagnosis import diagnose
from nasprobe.networks.graph import Layer
from nasprobe.networks.initialisation import kaiming_from_bank
from nasprobe.networks.probe import ModuleProbe, isolated
from nasprobe.networks.profile import Recorder, layer_statistics, perturbed_batch
from nasprobe.networks.separation import pooled_layers, separation
from nasprobe.networks.survey import reduced_task
from nasprobe.result import NetworkWarning
from nasprobe.settings import BATCH, Protocol

LEAST_SAMPLES = 64
SHOWN = ("channel_volume", "spatial_volume", "sensitivity")
MEASURES = ("fisher_s", "f_mean", "f_std", "cmean", "cstd")
PANELS: dict[str, dict[str, str]] = {
    "log volume\n(0 is full, -4.6 flat)": {
        "channel_volume": "channels",
        "spatial_volume": "neighbours",
    },
    "FisherS dimension": {"fisher_s": ""},
    "angles, degrees": {"f_mean": "mean", "f_std": "spread", "cmean": "to own class"},
}
LABEL_PANELS = {"separation of\nthe targets": {"separation": ""}}
HEALTH_PANELS: dict[str, dict[str, str]] = {
    "size": {"scale": "output", "gradient": "gradient"},
    "share of\ndead units": {"dead": ""},
}
MOST_NAMES = 40
NAME_LENGTH = 28


def layer_table(probe: ModuleProbe, plot: str | os.PathLike | None) -> pd.DataFrame:
    path = checked_output(plot, PLOT_SUFFIXES, ())
    with isolated(probe.protocol), torch_threads(1):
        table = pd.DataFrame(_rows(probe))
    if table.empty:
        raise InputError("The network has no weight layer to show.")
    said = probe.facts().get("warnings", ())
    if probe.keeps_weights and len(faulty := table[table.diagnosis != ""]):
        name, cause = faulty.iloc[0][["layer", "diagnosis"]]
        said += (f"The first layer that goes wrong is {name!r}: {cause}.",)
    table.attrs = {"input_shape": probe.survey.task.input_shape, "warnings": said}
    for text in said:
        warnings.warn(text, NetworkWarning, stacklevel=3)
    if path:
        _plot(path, table)
    return table


def _rows(probe: ModuleProbe) -> list[dict[str, Any]]:
    """From one pass in the first initialisation, in order of first use."""
    protocol, survey = probe.protocol, probe.survey
    samples = min(max(protocol.samples, LEAST_SAMPLES), BATCH)

    def record(task: Task) -> tuple[Recorder, dict[tuple, list[Tensor]]]:
        recorder, pooled = Recorder(), defaultdict(list)

        def observe(layer: Layer, inputs: Tensor, output: Tensor) -> None:
            recorder(layer, inputs, output)
            pooled[layer.key].append(inputs[:-1].mean((1, 2)))

        probe.network.traced(perturbed_batch(probe, task, samples, 0), observe)
        return recorder, pooled

    probe.network.initialise(0, kaiming=kaiming_from_bank)
    recorder, pooled = probe.on_smallest([reduced_task(survey.task)], record)
    statistics = layer_statistics(survey.layers, recorder)
    separations = _separations(probe)
    health: dict[tuple, dict[str, Any]] = defaultdict(dict)
    if probe.keeps_weights:
        health = probe.on_smallest(
            [reduced_task(survey.task)],
            lambda task: diagnose(probe.network, perturbed_batch(probe, task, samples, 0), survey),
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
            **{name: statistics[name][row] for name in SHOWN},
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
    pooled, targets = pooled_layers(probe, labelled, keys, [reduced_task(survey.task)])
    return {key: separation([inputs], targets) for key, (inputs, _) in pooled.items()}


def _measures(uses: list[Tensor], protocol: Protocol) -> dict[str, float]:
    if not uses or not (points := torch.stack(uses).mean(0).double()).isfinite().all():
        return {}
    labels = protocol.data.labels[: len(points)].to(points.device)
    points = points[: min(len(labels), BATCH)]
    labels = labels[: len(points)]
    measures = {
        "fisher_s": fisher_dimension(points, protocol.reference_alpha),
        **angles(points, labels),
    }
    return {name: measures[name].item() for name in MEASURES if name in measures}


def _plot(path: Path, table: pd.DataFrame) -> None:
    from matplotlib.figure import Figure

    live = table[table.live & table.channel_volume.notna()].reset_index(drop=True)
    named = np.arange(0, len(live), -(-len(live) // MOST_NAMES) or 1)
    has_weights = "diagnosis" in table
    panels = LABEL_PANELS if live.separation.notna().any() else {}
    panels = panels | PANELS | (HEALTH_PANELS if has_weights else {})

    def draw(stand_ins: Mapping[str, str]) -> Figure:
        figure = Figure(figsize=(9, 3 + 1.5 * len(panels)), layout="constrained")
        for axes, (title, lines) in zip(
            figure.subplots(len(panels), sharex=True), panels.items(), strict=True
        ):
            for column, label in lines.items():
                if live[column].notna().any():
                    axes.plot(live[column], marker="." if len(live) < 120 else None, label=label)
            if "scale" in lines and (live.scale > 0).any():
                axes.set_yscale("log", nonpositive="mask")
            axes.set_ylabel(title)
            axes.grid(alpha=0.3)
            if axes.get_legend_handles_labels()[0]:
                axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        names = [printable(stand_ins.get(name, name))[-NAME_LENGTH:] for name in live.layer[named]]
        axes.set_xticks(named, names, rotation=90, fontsize=7, parse_math=False)
        when = "with the model's own weights" if has_weights else "before training"
        figure.suptitle(f"The features that reach each weight layer, {when}")
        return figure

    save_figure(path, draw, live.layer)
