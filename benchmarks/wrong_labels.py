"""How well `audit` finds labels that were changed on purpose, beside cleanlab in the same run.

Usage: python benchmarks/wrong_labels.py [--sets digits penguins]
Needs cleanlab, the extra `embed`, and the tables under $NASPROBE_DATA.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from labelled_sets import NOISES, SETS, features, load, mislabelled
from reference import print_table
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from entanglement import audit
from entanglement.data import Dataset

# Draws of each kind of noise. cleanlab's logistic regression takes half a minute on Fashion-MNIST.
DRAWS = {"digits": 3, "fashion-mnist": 1, "penguins": 3, "sst2": 3}
MODELS = {"logistic": LogisticRegression(max_iter=200), "neighbours": KNeighborsClassifier(10)}


def findings(dataset: Dataset, X: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each tool's doubt in every label, and the labels that it flags."""
    samples = audit(dataset, jobs=1).samples
    by_tool = {"audit": (samples.doubt.to_numpy(), samples.doubtful.to_numpy())}
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for name, model in MODELS.items():
        probabilities = cross_val_predict(model, X, dataset.y, cv=folds, method="predict_proba")
        quality = get_label_quality_scores(dataset.y, probabilities)
        by_tool[name] = (-quality, find_label_issues(dataset.y, probabilities, n_jobs=1))
    return by_tool


def precision(doubt: np.ndarray, wrong: np.ndarray) -> float:
    """The share of changed labels among as many most doubted ones. Ties fall at random."""
    order = np.lexsort((np.random.default_rng(0).random(len(doubt)), -doubt))
    return wrong[order[: wrong.sum()]].mean()


def main(names: list[str]) -> None:
    runs, clean = [], []
    for name in names:
        dataset = load(name)[0]
        X = features(name, dataset)
        clean.append([name, *(f"{flags.mean():.2%}" for _, flags in findings(dataset, X).values())])
        for noise in NOISES:
            for seed in range(DRAWS[name]):
                noisy = mislabelled(dataset, noise, seed)
                wrong = noisy.y != dataset.y
                runs += [
                    (name, noise, tool, precision(doubt, wrong), f1_score(wrong, flags))
                    for tool, (doubt, flags) in findings(noisy, X).items()
                ]
    table = pd.DataFrame(runs, columns=["set", "noise", "tool", "precision", "F1"])
    figures = {}
    for figure in ("precision", "F1"):
        means = table.pivot_table(figure, ["set", "noise"], "tool", sort=False)
        figures[f"{figure}, audit"] = means["audit"]
        figures[f"{figure}, cleanlab"] = means[list(MODELS)].max(axis=1)
    result = pd.DataFrame(figures)
    rows = [[*key, *line] for key, line in result.iterrows()]
    rows += [["mean", noise, *result.xs(noise, level="noise").mean()] for noise in NOISES]
    rows.append(["mean", "all", *result.mean()])
    print_table(["set", "noise", *result], [[*r[:2], *map("{:.3f}".format, r[2:])] for r in rows])
    print_table(
        ["flagged as published", "audit", *(f"cleanlab, {model}" for model in MODELS)], clean
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    main(options.sets)
