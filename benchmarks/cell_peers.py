"""Every method on the same random cells in one run, and the score with each term left out.

Usage: python benchmarks/cell_peers.py [--cells 1000] [--peers NAME ...] [--device cuda]
The cells are among those that played no part in choosing the score's constants.
"""

import argparse

import numpy as np
import pandas as pd
from reference import TASKS, nb201, print_table, truth_table

from entanglement.common import showing_progress
from nasprobe import Scorer
from nasprobe.measures.agreement import kendall, spearman, spearman_top_decile, top_accuracy
from nasprobe.methods.cells import CELL_WEIGHTS

PEERS = "zico", "naswot", "synflow", "flops", "params"


def figures(scores: np.ndarray, table: pd.DataFrame) -> list[str]:
    accuracies = [table[task].to_numpy() for task in TASKS]
    columns = [
        [f"{correlation(scores, truth):.3f}" for truth in accuracies]
        for correlation in (spearman, kendall, spearman_top_decile)
    ]
    columns.append([f"{top_accuracy(scores, truth, 1):.2f}" for truth in accuracies])
    return [" / ".join(column) for column in columns]


def main(count: int, device: str, peers: list[str]) -> None:
    table = nb201().query("held_out").sample(count, random_state=0)
    rows, measured = [], {}
    for method in ("geometry", "screen", *peers):
        scorer = Scorer(dataset="cifar10", method=method, device=device)
        results = scorer.measure_many(table.arch)
        measured[method] = pd.DataFrame([result.to_dict() for result in results])
        scores = measured[method].score.to_numpy()
        rows.append([f"`{method}`", *figures(scores, table)])
    for term, weight in CELL_WEIGHTS.items():
        scores = measured["geometry"].score - weight * measured["geometry"][term].fillna(0)
        rows.append([f"`geometry` without {term}", *figures(scores.to_numpy(), table)])
    best = " / ".join(f"{table[task].max():.2f}" for task in TASKS)
    rows.append(["the best of these cells", "", "", "", best])
    print_table(["method", "Spearman", "Kendall", "best tenth", "the pick"], rows)

    published = truth_table("nb201_published_scores.csv").loc[table.index]
    for method in sorted({"naswot", "synflow"} & set(peers)):
        # NASWOT's published scores are -inf where its kernel is singular: those rank last.
        theirs = np.nan_to_num(published[method].to_numpy())
        agreement = spearman(measured[method].score.to_numpy(), theirs)
        print(f"{method}: Spearman {agreement:.3f} with the published scores")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peers", nargs="*", default=PEERS)
    options = parser.parse_args()
    with showing_progress():
        main(options.cells, options.device, options.peers)
