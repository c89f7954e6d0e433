"""The layers' readings along the network, where a collapse shows as a fall."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from entanglement.common import printable, save_figure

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


def plot_layers(path: Path, table: pd.DataFrame) -> None:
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
