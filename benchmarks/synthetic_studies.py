"""Run the two 605-run studies, and lay them beside tables 1 and 2 of Kienitz et al.

Usage: python benchmarks/synthetic_studies.py [--kind spiral] [--device cuda] [--folder DIR]
A folder keeps the runs, and a later call goes on from them.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from kienitz_tables import print_comparison
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from entanglement import regress
from entanglement.common import showing_progress
from entanglement.studies.api import run_study
from entanglement.studies.designs import PAPER_DESIGNS
from entanglement.studies.runs import GENERATORS, SyntheticStudy


def best_line(kind: str, level: float) -> float:
    """The best accuracy of a straight line, by trying every offset at every other degree."""
    points, y = GENERATORS[kind](40_000, level, np.random.default_rng(0))
    orders = (np.argsort(points @ [np.cos(a), np.sin(a)]) for a in np.radians(range(0, 360, 2)))
    return (y.sum() + max(np.cumsum(1 - 2 * y[order]).max() for order in orders)) / len(y)


def report(kind: str, runs: pd.DataFrame) -> None:
    print_comparison(regress(runs), kind)
    logged = regress(runs.assign(sample_complexity=np.log(runs.sample_complexity)))
    tests = ", ".join(f"{name} p = {test.p:.1g}" for name, test in logged.tests.items() if test)
    print(f"\nOn the logarithm of sample complexity: {tests}.")
    print("\n| level | best line | mean sample complexity |\n|---|---|---|")
    for level, mean in runs.groupby("entanglement").sample_complexity.mean().items():
        print(f"| {level:g} | {best_line(kind, level):.2f} | {mean:.0f} |")


def draw(axes: Axes, kind: str, runs: pd.DataFrame) -> None:
    means = runs.pivot_table("sample_complexity", "intrinsic", "entanglement")
    for level, colour in zip(means, colormaps["viridis"](np.linspace(0, 0.9, 5)), strict=True):
        axes.plot(means.index, means[level], "o-", ms=3, color=colour, label=f"level {level:g}")
    axes.set(title=f"{kind.title()}s", xlabel="Intrinsic dimension", ylabel="Samples to reach 0.9")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=list(GENERATORS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--figure", type=Path, help="such as docs/figures/studies.png")
    options = parser.parse_args()
    kinds = [options.kind] if options.kind else list(GENERATORS)
    figure = Figure(figsize=(4.5 * len(kinds), 3.4), layout="constrained")
    with tempfile.TemporaryDirectory() as scratch, showing_progress():
        for kind, axes in zip(kinds, figure.subplots(1, len(kinds), squeeze=False)[0], strict=True):
            study = SyntheticStudy(replace(PAPER_DESIGNS[kind], device=options.device))
            path = Path(options.folder or scratch, f"{kind}-runs.csv")
            path.parent.mkdir(parents=True, exist_ok=True)
            start = time.perf_counter()
            result = run_study(study, path, jobs=options.jobs)
            seconds = time.perf_counter() - start
            print(f"\n## {kind}: {len(result.runs) - result.resumed} new runs in {seconds:.0f} s")
            runs = pd.read_csv(path)
            report(kind, runs)
            draw(axes, kind, runs)
    if options.figure:
        figure.savefig(options.figure, dpi=90)


if __name__ == "__main__":
    main()
