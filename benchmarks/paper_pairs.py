"""Redraw figures 1, 2 and 4 of Kienitz et al. (2022) on the paper's four class pairs."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from entanglement import measure
from entanglement.data import Dataset, load_dataset, resolve_data_dir
from entanglement.measures import class_samples
from entanglement.measures.sampling import balanced_rows
from entanglement.measures.separation import PER_CLASS, BalancedPair
from entanglement.measuring.figure import draw_fraction_curves, draw_spectra
from entanglement.plots import finish_lines
from entanglement.pruning.boundary import gradient_scores, lowest_per_class, refilled

# The named set and its two classes, and a file of that pair alone which is used if it is there.
PAIRS = {
    "MNIST 8 / 9": ("mnist", ("8", "9"), None),
    "Fashion sneaker / ankle boot": ("fashion-mnist", ("Sneaker", "Ankle boot"), None),
    "SVHN 8 / 9": ("svhn", ("8", "9"), "pairs/svhn_8_9.npz"),
    "CIFAR-10 cat / dog": ("cifar10", ("cat", "dog"), "pairs/cifar10_cat_dog.npz"),
}
WHOLE_PER_CLASS = 6000
KEEPS = (0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def load_pair(title: str) -> Dataset:
    name, classes, file = PAIRS[title]
    if file and (resolve_data_dir(None) / file).exists():
        return load_dataset(resolve_data_dir(None) / file)
    dataset = load_dataset(name)
    return dataset.take(np.isin(dataset.y, [dataset.class_index(name) for name in classes]))


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for line in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in line)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def new_figure(columns: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(5 * columns, 3.8), layout="constrained")
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])


def figure_1(jobs: int | None) -> None:
    """Training accuracy over fractions of each whole pair."""
    options = {"measures": "lsvc", "per_class": WHOLE_PER_CLASS, "jobs": jobs}
    pairs = [measure(load_pair(title), **options).pairs[0] for title in PAIRS]
    figure, (axes,) = new_figure(1)
    draw_fraction_curves(axes, pairs, list(PAIRS))
    figure.savefig(FIGURES / "lsvc_fractions.png", dpi=100)
    rows = [
        [title, pair.n_samples, pair.lsvc_train_accuracy, pair.entanglement]
        for title, pair in zip(PAIRS, pairs, strict=True)
    ]
    print_table(["pair", "samples", "training accuracy", "entanglement"], rows)


def figure_2(jobs: int | None) -> None:
    """The defaults of `entangle measure`, which give every pair the same number of samples."""
    pairs = [measure(load_pair(title), measures="hessian", jobs=jobs).pairs[0] for title in PAIRS]
    figure, (axes,) = new_figure(1)
    draw_spectra(axes, pairs, list(PAIRS))
    figure.savefig(FIGURES / "hessian_spectra.png", dpi=100)
    header = ["pair", "entanglement", "95% interval", "non-linear", "training accuracy"]
    rows = [
        [
            title,
            pair.entanglement,
            "{:.3f}-{:.3f}".format(*pair.interval),
            pair.nonlinear_error,
            pair.lsvc_train_accuracy,
            f"{pair.hessian_spectrum[0]:.1f}",
            f"{pair.curvature:.1f}",
        ]
        for title, pair in zip(PAIRS, pairs, strict=True)
    ]
    print_table([*header, "top Hessian value", "curvature"], rows)


def after_pruning(X: np.ndarray, y: np.ndarray, scores: np.ndarray, keep: float) -> list[float]:
    """The training and the held-out accuracy, with each copy in its source's fold."""
    pair = BalancedPair(*refilled(X, y, lowest_per_class(scores, y, keep)))
    return [pair.training_curve((1.0,))[len(X)], 1 - pair.linear_error]


def figure_4(jobs: int | None) -> None:
    """Accuracy against the share kept, by gradient norm and at random."""
    figure, panels = new_figure(2)
    names = [
        f"{kind}, {rule}" for rule in ("pruned", "random") for kind in ("training", "held out")
    ]
    table = []
    for axes, title in zip(panels, list(PAIRS)[2:], strict=True):
        dataset = load_pair(title)
        rows = balanced_rows(*class_samples(dataset.y, np.unique(dataset.y), PER_CLASS, 0).values())
        X, y = dataset.scaled(rows), np.arange(len(rows)) % 2
        scores, lots = gradient_scores(X, y, seed=0), np.random.default_rng(0).random(len(y))
        curves = np.array(
            [after_pruning(X, y, scores, keep) + after_pruning(X, y, lots, keep) for keep in KEEPS]
        )
        for curve, style in zip(curves.T, ("C0o-", "C1o-", "C0x:", "C1x:"), strict=True):
            axes.plot(KEEPS, curve, style, markersize=4)
        axes.set(title=title, xlabel="Share kept", ylabel="Linear SVC accuracy", ylim=(0.3, 1.02))
        finish_lines(axes, names)
        table += [[title, str(keep), *row] for keep, row in zip(KEEPS, curves, strict=True)]
    figure.savefig(FIGURES / "pruning.png", dpi=100)
    print_table(["pair", "kept", *names], table)


if __name__ == "__main__":
    makers = {1: figure_1, 2: figure_2, 4: figure_4}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figures", type=int, nargs="+", choices=makers, default=list(makers))
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    FIGURES.mkdir(parents=True, exist_ok=True)
    for number in arguments.figures:
        makers[number](arguments.jobs)
