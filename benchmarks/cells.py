"""How well the score ranks whole spaces, and how good its picks are, with CIFAR-10 images.

Usage: python benchmarks/cells.py [--device cuda] [PART ...]
The parts are space, picks, budgets, evolution, nb101 and modules; by default, all.
"""

import argparse
import statistics

import numpy as np
import pandas as pd
from reference import TASKS, nb101, nb201, print_table, random_cells, xautodl_network

from entanglement.common import showing_progress
from nasprobe import Scorer, search
from nasprobe.measures.agreement import kendall, spearman

BUDGETS = [1000 * limit for limit in (150, 200, 250, 300, 350, 400, 500, 600, 800, 1000)]
NB101_CELLS = 1000


def by_task(correlation, scores: np.ndarray, table: pd.DataFrame) -> str:
    return " / ".join(f"{correlation(scores, table[task].to_numpy()):.3f}" for task in TASKS)


def space(device: str) -> None:
    table, rows = nb201().query("held_out"), []
    for dataset in ("cifar10", None):
        scores = Scorer(dataset=dataset, method="screen", device=device).score_many(table.arch)
        figures = [by_task(correlation, scores, table) for correlation in (spearman, kendall)]
        rows.append([dataset or "photo crops", *figures])
    print_table([f"images, for {len(table):,} held-out cells", "Spearman", "Kendall"], rows)


def picks(device: str) -> None:
    table, rows = nb201(), []
    for dataset, seed in (("cifar10", 0), ("cifar10", 1), ("cifar10", 2), (None, 0)):
        best = table.loc[Scorer(dataset=dataset, seed=seed, device=device).rank(10)["index"]]
        parts = best[TASKS].iloc[0], best[TASKS].mean()
        figures = [" / ".join(f"{accuracy:.2f}" for accuracy in part) for part in parts]
        rows.append([dataset or "photo crops", seed, best.index[0], *figures])
    print_table(["images", "seed", "cell", "the pick", "mean of the best ten"], rows)


def budgets(device: str) -> None:
    table, rows, gaps = nb201(), [], []
    scorers = [Scorer(dataset="cifar10", seed=seed, device=device) for seed in range(5)]
    for budget in BUDGETS:
        best = table.cifar10[table.params_m <= budget / 1e6].max()
        picked = [
            table.cifar10[scorer.rank(1, max_params=budget)["index"][0]] for scorer in scorers
        ]
        gaps.append(best - np.mean(picked))
        listed = ", ".join(f"{accuracy:.2f}" for accuracy in picked)
        rows.append([f"{budget / 1e6}M", f"{best:.2f}", listed, f"{gaps[-1]:.2f}"])
    rows.append(["**mean**", "", "", f"**{np.mean(gaps):.2f}**"])
    print_table(["parameters at most", "best there is", "picks, seeds 0-4", "mean gap"], rows)


def evolution(device: str) -> None:
    table, rows = nb201(), []
    for algorithm in ("evolution", "random"):
        scorers = (Scorer(dataset="cifar10", seed=seed, device=device) for seed in range(10))
        picked = [table.cifar10[search(scorer, algorithm, 300)["index"][0]] for scorer in scorers]
        rows.append([algorithm, f"{statistics.mean(picked):.2f}", f"{min(picked):.2f}"])
    print_table(["300 tries, 10 seeds", "mean pick", "worst pick"], rows)


def second_space(device: str) -> None:
    table, rows = nb101().query("held_out")[:NB101_CELLS], []
    for method in ("screen", "params", "flops"):
        scores = Scorer("nb101", "cifar10", method=method, device=device).score_many(table.arch)
        figures = [
            f"{correlate(scores, table.cifar10.to_numpy()):.3f}"
            for correlate in (spearman, kendall)
        ]
        pick = table.cifar10[scores == scores.max()].mean()
        rows.append([f"`{method}`", *figures, f"{pick:.2f}"])
    print(
        f"NAS-Bench-101, {len(table):,} held-out cells. The best has {table.cifar10.max():.2f}.\n"
    )
    print_table(["method", "Spearman", "Kendall", "the pick"], rows)


def modules(device: str) -> None:
    cells, options, rows = random_cells(200), {"dataset": "cifar10", "method": "screen"}, []
    accuracies = nb201().set_index("arch").cifar10[cells].to_numpy()
    against = accuracies, Scorer(**options, device=device).score_many(cells)
    for blocks in (None, "cells.*"):
        scores = Scorer(**options, blocks=blocks, device=device).score_many(
            map(xautodl_network, cells)
        )
        rows.append([blocks, *(f"{spearman(scores, other):.3f}" for other in against)])
    print_table(["200 xautodl modules, blocks", "with accuracy", "with the strings' scores"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    parts = {
        "space": space,
        "picks": picks,
        "budgets": budgets,
        "evolution": evolution,
        "nb101": second_space,
        "modules": modules,
    }
    with showing_progress():
        for name in options.parts or parts:
            parts[name](options.device)
