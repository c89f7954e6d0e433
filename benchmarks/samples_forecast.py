"""Do the 90% intervals of `entangle samples` hold the truth nine times in ten?

A case draws a small data set from a large pool, measures its learning curve, and forecasts the
accuracy at 2, 5 and 10 times its size. The truth is the mean accuracy of the same model trained on
that many samples of the pool, tested on others. The constants in `samples/curves.py` were chosen on
`--sets tuning` and `more-tuning`; the manual reports `held-out`.
"""

import argparse
import json
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from entanglement.common import plain
from entanglement.data import Dataset, load_dataset, resolve_data_dir
from entanglement.measures.metrics import resolve_metric
from entanglement.samples.api import read_curve
from entanglement.samples.fitting import learning_curve
from entanglement.samples.learners import CurveData, EstimatorLearner, NetworkLearner
from entanglement.samples.result import CurvePoint, LearningCurve

POOL, TEST_SIZE, TRUTH_REPEATS = 20_000, 3000, 3
TIMES = (2, 5, 10)
# The sizes of the drawn sets, and the draws of each for an estimator and for the network.
ROUNDS = [((200, 700), 5, 1), ((400, 1600), 2, 2)]
MODELS = {
    "logistic": LogisticRegression(max_iter=40),
    "neighbours": KNeighborsClassifier(algorithm="brute"),
    "tree": DecisionTreeClassifier(),
    "forest": ExtraTreesClassifier(10),
    "network": None,
}


def components(source: str | Path, rows: slice = slice(POOL)) -> tuple[np.ndarray, np.ndarray]:
    data = load_dataset(source)
    pixels = data.scaled(rows)
    X = PCA(30, random_state=0).fit_transform(pixels.reshape(len(pixels), -1))
    return X / X.std(), data.y[rows]


def parity() -> tuple[np.ndarray, np.ndarray]:
    X, digits = components("mnist", slice(-POOL, None))
    return X, digits % 2


def swiss_roll() -> tuple[np.ndarray, np.ndarray]:
    X, along = datasets.make_swiss_roll(POOL, noise=1.2, random_state=0)
    return X / X.std(), (along // 1.5 + X[:, 1] // 7) % 2


def cells() -> tuple[np.ndarray, np.ndarray]:
    """Is a NAS-Bench-201 cell better than the median, given its operations?"""
    table = pd.read_csv(resolve_data_dir(None) / "truth" / "nb201.csv")
    operations = table.select_dtypes(exclude="number").iloc[:, 0].str.split("|", expand=True)
    accuracy = table.filter(like="cifar10").iloc[:, 0]
    return pd.get_dummies(operations).to_numpy(float), (accuracy > accuracy.median()).to_numpy()


def clusters(**options: float) -> tuple[np.ndarray, np.ndarray]:
    X, y = datasets.make_classification(POOL, **options)
    return X / X.std(), y


def friedman() -> tuple[np.ndarray, np.ndarray]:
    X, value = datasets.make_friedman1(POOL, noise=1.5, random_state=0)
    return (X - X.mean()) / X.std(), np.digitize(value, np.quantile(value, [0.3, 0.7]))


SETS = {
    "tuning": {
        "MNIST": lambda: components("mnist"),
        "cells": cells,
        "noisy clusters": lambda: clusters(
            n_informative=10, n_classes=6, flip_y=0.3, random_state=0
        ),
        "clean clusters": lambda: clusters(n_informative=6, class_sep=1.5, random_state=1),
        "Hastie": lambda: datasets.make_hastie_10_2(POOL, random_state=0),
    },
    "more-tuning": {
        "Fashion-MNIST": lambda: components("fashion-mnist"),
        "CIFAR-10": lambda: components("cifar10"),
        "Friedman": friedman,
        "moons": lambda: datasets.make_moons(POOL, noise=0.3, random_state=0),
        "uneven clusters": lambda: clusters(
            n_features=30, n_informative=12, n_classes=3, weights=[0.6, 0.3], random_state=2
        ),
    },
    "held-out": {
        "odd or even digits": parity,
        "cats and dogs": lambda: components(resolve_data_dir(None) / "pairs/cifar10_cat_dog.npz"),
        "shells": lambda: datasets.make_gaussian_quantiles(
            n_samples=POOL, n_features=5, n_classes=4, random_state=0
        ),
        "blobs": lambda: datasets.make_blobs(
            POOL, 8, centers=5, center_box=(-1.5, 1.5), random_state=0
        ),
        "Swiss roll": swiss_roll,
    },
}


def true_accuracy(pool: Dataset, model: object, size: int) -> float:
    generator = np.random.default_rng(size)
    orders = np.stack([generator.permutation(len(pool.y)) for _ in range(TRUTH_REPEATS)])
    accuracy = resolve_metric("accuracy")
    if model is None:
        learner, groups = NetworkLearner(pool.X.shape[1:], "cpu", accuracy), [range(len(orders))]
    else:
        learner = EstimatorLearner(model, accuracy)
        groups = [[repeat] for repeat in range(len(orders))]
    X = learner.inputs(pool, np.arange(len(pool.y)))
    data = CurveData(X, pool.y, orders[:, :TEST_SIZE], orders[:, TEST_SIZE:], seed=0)
    return float(np.mean([learner.score(data, size, list(group)).values for group in groups]))


def measured_cases(sets: str) -> list[dict]:
    cases = []
    pools = {name: load_dataset(*load()) for name, load in SETS[sets].items()}
    for (sizes, draws, network_draws), name, title in product(ROUNDS, pools, MODELS):
        pool, model = pools[name], MODELS[title]
        for size in (size for size in sizes if TIMES[-1] * size + TEST_SIZE <= len(pool.y)):
            truth = [true_accuracy(pool, model, times * size) for times in TIMES]
            for _ in range(network_draws if model is None else draws):
                seed = len(cases)
                rows = np.random.default_rng([1, seed]).choice(len(pool.y), size, replace=False)
                curve = learning_curve(pool.take(rows), model=model, seed=seed, jobs=1)
                cases.append({"data": name, "model": title, "truth": truth, **plain(curve)})
    return cases


def outcomes(case: dict) -> list[dict]:
    """Forecast each accuracy; then take the true one as a target, and ask for its size."""
    fields = {name: case[name] for name in case.keys() - {"data", "model", "truth"}}
    curve = LearningCurve(**fields | {"points": [CurvePoint(**point) for point in case["points"]]})
    rows = []
    for place, (times, truth) in enumerate(zip(TIMES, case["truth"], strict=True)):
        result = read_curve(curve, truth)
        forecast, size = result.expected[place], times * curve.n_samples
        low, high = (end or np.inf for end in result.interval)
        rows.append(
            {
                "data": case["data"],
                "model": case["model"],
                "times": times,
                "accuracy held": forecast.interval[0] <= truth <= forecast.interval[1],
                "width": forecast.interval[1] - forecast.interval[0],
                "miss": abs(forecast.accuracy - truth),
                "miss with no trend": abs(curve.points[-1].accuracy - truth),
                "size held": low <= size <= high,
                "upper end too low": high < size,
                "no upper end": high == np.inf,
            }
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", choices=SETS, default="held-out")
    parser.add_argument("--curves", type=Path, help="keep the measured curves in this JSON file")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.curves and options.curves.exists():
        cases = json.loads(options.curves.read_text())
    else:
        cases = measured_cases(options.sets)
        if options.curves:
            options.curves.write_text(json.dumps(cases))
    table = pd.DataFrame(row for case in cases for row in outcomes(case))
    print(f"{len(cases)} curves, {len(table)} forecasts.")
    for by in ("times", "data", "model"):
        means = table.groupby(by).mean(numeric_only=True).drop(columns="times", errors="ignore")
        print("\n" + means.to_markdown(floatfmt=".3f"))
    print("\n" + table.drop(columns="times").mean(numeric_only=True).round(3).to_string())
