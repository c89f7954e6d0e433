"""Score against accuracy."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import rankdata

from entanglement.common import printable, save_figure
from nasprobe.evaluation.agreement import spearman

PANELS_ACROSS = 4


def plot_scores(path: Path, table: pd.DataFrame, truth: Mapping[str, Any]) -> None:
    """From an `Evaluation`'s ``scores`` and ``truth``."""
    label = f"{truth['task']} accuracy, %" if truth["percent"] else "trained result"
    names, split = list(table.columns[2:]), truth["split"]

    def draw(stand_ins: dict[str, str]) -> Figure:
        scores = {printable(stand_ins.get(n, n)): table[n].to_numpy() for n in names}
        source = "the table's results" if split in stand_ins else printable(split)
        return _figure(scores, table["accuracy"].to_numpy(), label.removeprefix("data "), source)

    save_figure(path, draw, [*names, split])


def _figure(
    scores: Mapping[str, np.ndarray], accuracies: np.ndarray, label: str, split: str
) -> Figure:
    """One panel a method. Scores are drawn by rank, since their scales have nothing in common."""
    across = min(len(scores), PANELS_ACROSS)
    down = math.ceil(len(scores) / across)
    figure = Figure(figsize=(1 + 3.6 * across, 3.6 * down), layout="constrained")
    # A few untrainable networks would squeeze all the others into a line.
    lowest, highest = np.quantile(accuracies, 0.05), accuracies.max()
    margin = 0.03 * (highest - lowest) or 1
    for place, (name, values) in enumerate(scores.items(), start=1):
        axes = figure.add_subplot(down, across, place)
        percentiles = 100 * rankdata(values) / len(values)
        is_low = accuracies < lowest
        dots: dict = {"s": min(20, 2 + 4000 / len(values)), "linewidths": 0, "rasterized": True}
        axes.scatter(percentiles[~is_low], accuracies[~is_low], alpha=0.5, **dots)
        axes.scatter(percentiles[is_low], np.full(is_low.sum(), lowest), marker="v", **dots)
        axes.set_title(f"{name}: Spearman {spearman(values, accuracies):.3f}", parse_math=False)
        axes.set(xlabel="score, percentile", ylim=(lowest - margin, highest + margin))
        if place % across == 1 % across:
            text = f"{label} (\N{BLACK DOWN-POINTING TRIANGLE} lower still)"
            axes.set_ylabel(text, parse_math=False)
    figure.supxlabel(f"Against: {split}", fontsize=9, parse_math=False)
    return figure
