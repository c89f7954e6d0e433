"""The data sets, and the wrong labels, on which `audit` and `prune --goal train` are measured."""

from dataclasses import replace

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import cross_val_predict

from entanglement.data import Dataset, load_dataset, resolve_data_dir

SETS = ("digits", "fashion-mnist", "penguins", "sst2")
NOISES = ("random", "one class", "nearest class", "ambiguous")
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FASHION_ROWS = 5000


def load(name: str) -> tuple[Dataset, Dataset | None]:
    """A set, and its test split if it has one."""
    tables = resolve_data_dir(None) / "tables"
    if name == "fashion-mnist":
        return load_dataset(name).take(np.arange(FASHION_ROWS)), load_dataset(name, split="test")
    if name == "penguins":
        return load_dataset(tables / "penguins.csv", label="species"), None
    if name == "sst2":
        return load_dataset(tables / "sst2.tsv", label=0, embed=SENTENCE_MODEL), None
    return load_dataset(name), None


def features(name: str, dataset: Dataset) -> np.ndarray:
    """Vectors for scikit-learn: pixels from 0 to 1, standardised columns, or embeddings as made."""
    return dataset.X if name == "sst2" else dataset.scaled().reshape(len(dataset.X), -1)


def ambiguous(dataset: Dataset, share: float, seed: int) -> Dataset:
    """The set with ``share`` of its labels changed where the classes meet.

    A sample takes its likeliest other class, by a cross-validated logistic regression, with odds
    in proportion to that class's probability.
    """
    X, rows = dataset.scaled().reshape(len(dataset.y), -1), np.arange(len(dataset.y))
    X = PCA(min(40, X.shape[1]), random_state=0).fit_transform(X)
    model = LogisticRegression(C=0.1, max_iter=200)
    others = cross_val_predict(model, X / X.std(), dataset.y, method="predict_proba")
    others[rows, dataset.y] = 0
    odds = others.max(axis=1) + 1e-9
    drawn = np.random.default_rng(seed).choice(
        rows, int(share * len(rows)), False, odds / odds.sum()
    )
    return replace(dataset, y=np.where(np.isin(rows, drawn), others.argmax(axis=1), dataset.y))


def mislabelled(dataset: Dataset, noise: str, seed: int, share: float = 0.1) -> Dataset:
    """The set with about ``share`` of its labels changed.

    ``random`` changes any label to any other. Otherwise half of the classes each lose twice
    that share: to ``one class`` drawn at random, or to the ``nearest class`` by its mean.
    """
    if noise == "ambiguous":
        return ambiguous(dataset, share, seed)
    generator, y, count = np.random.default_rng(seed), dataset.y, len(dataset.classes)
    lots = generator.random(len(y))
    if noise == "random":
        others = (y + generator.integers(1, count, len(y))) % count
        return replace(dataset, y=np.where(lots < share, others, y))
    is_losing = generator.permutation(count) < count / 2
    if noise == "one class":
        targets = (np.arange(count) + generator.integers(1, count, count)) % count
    else:
        means = [dataset.scaled(y == code).mean(axis=0).ravel() for code in range(count)]
        targets = pairwise_distances(means).argsort(axis=1)[:, 1]
    return replace(dataset, y=np.where(is_losing[y] & (lots < 2 * share), targets[y], y))
