"""Run the protocol of Zhou et al. (2022) on random cells, redraw figures 1-5, and test its claims.

Usage: python benchmarks/zhou.py [--cells 300] [--inits 2] [--device cuda] [--runs FILE.csv]
An existing --runs file is drawn again without running a network.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from reference import nb201, print_table, random_cells
from scipy.stats import gaussian_kde, ks_2samp, spearmanr

from entanglement.common import showing_progress
from nasprobe import Scorer
from nasprobe.registry import PAPER_MEASURES
from nasprobe.spaces.space import get_space

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
ANGLES = ["f_mean", "f_std", "cmean", "cstd", "cmean_all", "cstd_all"]
PAPER_ANGLES = ["f_mean", "f_std", "cmean_all", "cstd_all"]
DIMENSIONS = [name for name in PAPER_MEASURES if name not in ANGLES]
REGIONS = {"fisher_s": 2, "lpca": 2, "corr_int": 5, "mle": 6, "mom": 6, "mada": 6}
REGIONS |= {"mind_mlk": 8, "mind_mli": 8, "two_nn": 8}
ACCURACY_COLOURS = {"cmap": "viridis", "vmin": 80, "vmax": 94}


def measure(count: int, inits: int, device: str) -> pd.DataFrame:
    cells = [cell for cell in random_cells(2 * count) if get_space("nb201").simplify(cell)][:count]
    scorer = Scorer(dataset="cifar10", preset="paper", inits=inits, device=device)
    with showing_progress():
        return pd.DataFrame([result.to_dict() for result in scorer.measure_many(cells)])


def panels(rows: int, columns: int, size: float = 2.3, **options) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(size * columns, 0.9 * size * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def density(x: pd.Series, y: pd.Series) -> np.ndarray:
    points = np.array([x.fillna(x.median()), y.fillna(y.median())])
    points += np.random.default_rng(0).normal(0, 1e-3, points.shape)  # some measures are whole
    return gaussian_kde(points)(points)


def histograms(runs: pd.DataFrame) -> Figure:
    figure, grid = panels(4, 4)
    is_good = runs.cifar10 > runs.cifar10.mean()
    for axes, name in zip(grid.flat, ANGLES + DIMENSIONS, strict=True):
        bins = np.histogram_bin_edges(runs[name].dropna(), 25)
        for part, label in ((is_good, "above mean accuracy"), (~is_good, "at or below it")):
            axes.hist(runs[name][part].dropna(), bins, density=True, alpha=0.6, label=label)
        axes.set(xlabel=name, yticks=[])
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def against_accuracy(runs: pd.DataFrame, names: list[str]) -> Figure:
    figure, grid = panels(2, len(names) // 2, sharey=True)
    for axes, name in zip(grid.flat, names, strict=True):
        axes.scatter(runs[name], runs.cifar10, 6, density(runs[name], runs.cifar10), cmap="plasma")
        axes.set(xlabel=name, ylim=(50, 95))
    figure.supylabel("CIFAR-10 accuracy, %")
    return figure


def angles_against_dimensions(runs: pd.DataFrame) -> Figure:
    names = ["fisher_s", "lpca", "corr_int", "mle", "two_nn"]
    figure, grid = panels(8, len(names), 1.8, sharex="col", sharey="row")
    for (row, column), axes in np.ndenumerate(grid):
        x, y = runs[names[column]], runs[PAPER_ANGLES[row % 4]]
        if row < 4:
            axes.scatter(x, y, 4, density(x, y), cmap="plasma")
        else:
            dots = axes.scatter(x, y, 4, runs.cifar10, **ACCURACY_COLOURS)
        axes.set(xlabel=x.name if row == 7 else "", ylabel="" if column else y.name)
    figure.colorbar(dots, ax=grid[4:], label="accuracy, % (the rows above: density)", aspect=40)
    return figure


def in_three_dimensions(runs: pd.DataFrame) -> Figure:
    figure, grid = panels(2, 2, 4, subplot_kw={"projection": "3d"})
    for axes, name in zip(grid.flat, PAPER_ANGLES, strict=True):
        axes.scatter(
            runs[name], runs.fisher_s, runs.cifar10, s=6, c=runs.cifar10, **ACCURACY_COLOURS
        )
        axes.set(xlabel=name, ylabel="fisher_s", zlabel="accuracy, %")
        axes.set_box_aspect(None, zoom=0.85)
    return figure


def accuracy_of(part: pd.DataFrame) -> str:
    figures = part.cifar10.min(), part.cifar10.mean(), part.cifar10.max()
    return (
        f"{len(part)}: " + " / ".join(f"{accuracy:.1f}" for accuracy in figures)
        if len(part)
        else "0"
    )


def print_claims(runs: pd.DataFrame) -> None:
    is_good = runs.cifar10 > runs.cifar10.mean()
    good, poor = runs[is_good], runs[~is_good]
    rows = [
        [
            f"`{name}`",
            " to ".join(f"{bound:.1f}" for bound in runs[name].quantile([0.05, 0.95])),
            f"{runs[f'{name}_sd'].median():.2f}",
            f"{spearmanr(runs[name], runs.cifar10, nan_policy='omit').statistic:+.2f}",
            f"{ks_2samp(good[name], poor[name], nan_policy='omit').statistic:.2f}",
        ]
        for name in ANGLES + DIMENSIONS
    ]
    print_table(["measure", "5% to 95%", "sd over inits", "Spearman", "KS distance"], rows)
    regions = {f"`{name}` <= {most}": runs[name] <= most for name, most in REGIONS.items()}
    regions |= {"`fisher_s` >= 3": runs.fisher_s >= 3, "`rule_top`": runs.rule_top.eq(True)}
    rows = [
        [name, accuracy_of(runs[part]), accuracy_of(runs[~part])] for name, part in regions.items()
    ]
    print_table(["region", "inside (cells: lowest / mean / best)", "outside"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=300)
    parser.add_argument("--inits", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--runs", type=Path)
    options = parser.parse_args()
    if options.runs and options.runs.exists():
        runs = pd.read_csv(options.runs)
    else:
        runs = measure(options.cells, options.inits, options.device)
        if options.runs:
            runs.to_csv(options.runs, index=False)
    runs = runs.merge(nb201()[["arch", "cifar10"]])
    print_claims(runs)
    drawn = (
        histograms(runs),
        against_accuracy(runs, ANGLES),
        against_accuracy(runs, DIMENSIONS),
        angles_against_dimensions(runs),
        in_three_dimensions(runs),
    )
    for number, figure in enumerate(drawn, start=1):
        figure.savefig(FIGURES / f"zhou_{number}.png", dpi=80)
