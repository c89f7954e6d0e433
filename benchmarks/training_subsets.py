"""Test accuracy after training on the subset of `prune --goal train`, and on random subsets.

Usage: python benchmarks/training_subsets.py [--sets digits penguins] [--seeds 3]
Needs the extra `embed`, and the tables under $NASPROBE_DATA.
"""

import argparse
import warnings
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import pandas as pd
from labelled_sets import SETS, features, load, mislabelled
from reference import print_table
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from entanglement import prune
from entanglement.pruning.boundary import lowest_per_class

SHARES = (0.1, 0.4)
RANDOM_SUBSETS = 3


def accuracy(X: np.ndarray, y: np.ndarray, test: tuple[np.ndarray, np.ndarray]) -> float:
    models = SVC(), LogisticRegression(max_iter=200)
    return fmean(model.fit(X, y).score(*test) for model in models)


def runs(name: str, seeds: int) -> Iterator[tuple[str, str, float, float]]:
    """For each seed and case: the accuracy from the chosen subset, and from random ones."""
    whole, official_test = load(name)
    vectors = features(name, whole)
    for seed in range(seeds):
        rows = np.arange(len(whole.y))
        if official_test is None:
            rows, held = train_test_split(rows, test_size=0.3, stratify=whole.y, random_state=seed)
            test = vectors[held], whole.y[held]
        else:
            test = features(name, official_test), official_test.y
        clean, X, generator = whole.take(rows), vectors[rows], np.random.default_rng(seed)
        for note, dataset in ("", clean), (", a tenth wrong", mislabelled(clean, "random", seed)):
            y = dataset.y
            for keep in SHARES:
                result = prune(dataset, keep=keep, goal="train", seed=seed, jobs=1)
                chosen = result.samples.kept.to_numpy()
                lots = generator.random((RANDOM_SUBSETS, len(y)))
                subsets = [chosen, *(lowest_per_class(lot, y, keep) for lot in lots)]
                ours, *others = (accuracy(X[kept], y[kept], test) for kept in subsets)
                yield name, f"{keep:.0%} kept{note}", ours, fmean(others)


def main(names: list[str], seeds: int) -> None:
    rows = [run for name in names for run in runs(name, seeds)]
    table = pd.DataFrame(rows, columns=["set", "case", "chosen", "random"])
    means = table.pivot_table(["chosen", "random"], "set", "case", sort=False)
    cells = means.chosen.map("{:.3f} / ".format) + means.random.map("{:.3f}".format)
    gains = 100 * (means.chosen - means.random).mean()
    rows = [*cells.itertuples(), ["mean gain, in points", *gains.map("{:+.1f}".format)]]
    print_table(["chosen / at random", *cells], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    main(options.sets, options.seeds)
