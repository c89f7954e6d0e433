"""Data sets that want different networks, standardised and with their channels first."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from entanglement.data import load_dataset, resolve_data_dir

MOST_ROWS = 12_000
TEST_SHARE = 0.2
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Samples(NamedTuple):
    X: torch.Tensor
    y: torch.Tensor

    @property
    def outputs(self) -> int:
        return 1 if self.y.is_floating_point() else int(self.y.max()) + 1


def path(name: str):
    return resolve_data_dir(None) / name


def loaded(source, **options):
    data = load_dataset(source, limit=MOST_ROWS, **options)
    return np.moveaxis(data.scaled(), -1, 1), data.y


def spoken(label: str):
    arrays = np.load(path("spoken_digits.npz"))
    return arrays["X"], np.unique(arrays[label], return_inverse=True)[1]


def cells():
    """From a NAS-Bench-201 cell's six operations to the fifth that its accuracy lies in."""
    table = pd.read_csv(path("truth/nb201.csv"))
    operations = pd.DataFrame(table.arch.str.findall(r"(\w+)~").tolist())
    return pd.get_dummies(operations).to_numpy(), pd.qcut(table.cifar10, 5, labels=False).to_numpy()


def mobilenets():
    table = pd.read_csv(path("truth/accel_nasbench.csv"))
    return np.array(table.arch.str.findall(r"\d").tolist(), int), table.accuracy.to_numpy()


def taxis(label: str):
    table = pd.read_csv(path("tables/taxis.csv"), parse_dates=["pickup", "dropoff"])
    table["minutes"] = (table.dropoff - table.pickup).dt.total_seconds() / 60
    table["hour"] = table.pickup.dt.hour
    unused = ["pickup", "dropoff", "pickup_zone", "dropoff_zone", "total", label]
    return pd.get_dummies(table.drop(columns=unused)).to_numpy(float), table[label].to_numpy()


SOURCES = {
    "fashion": lambda: loaded("fashion-mnist"),
    "cifar10": lambda: loaded("cifar10"),
    "spoken": lambda: spoken("y"),
    "cells": cells,
    "mobilenets": mobilenets,
    "tips": lambda: taxis("tip"),
    "mnist": lambda: loaded("mnist"),
    "svhn": lambda: loaded(path("pairs/svhn_8_9.npz")),
    "speakers": lambda: spoken("speaker"),
    "sst2": lambda: loaded(path("tables/sst2.tsv"), label=0, embed=SENTENCE_MODEL),
    "fares": lambda: taxis("fare"),
}


@functools.lru_cache(maxsize=1)
def load(name: str) -> tuple[Samples, Samples]:
    """The training and the test samples. ``fashion shuffled`` has its positions in a new order."""
    source, *is_shuffled = name.split()
    X, y = SOURCES[source]()
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(y))[:MOST_ROWS]
    X, y = torch.tensor(X[rows], dtype=torch.float32), torch.tensor(y[rows])
    axes = [0, *range(2, X.ndim)]
    X = (X - X.mean(axes, keepdim=True)) / X.std(axes, keepdim=True).clamp(min=1e-6)
    y = ((y - y.mean()) / y.std()).float() if y.is_floating_point() else y.long()
    if is_shuffled:
        X = X.flatten(2)[:, :, rng.permutation(X[0, 0].numel())].reshape(X.shape)
    tested = int(TEST_SHARE * len(y))
    return Samples(X[tested:].contiguous(), y[tested:]), Samples(X[:tested], y[:tested])
