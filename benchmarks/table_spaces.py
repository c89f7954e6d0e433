"""Public tables of trained networks as spaces, so that a look-up can stand for a training."""

import pickle
import random
import re
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from families import FAMILIES
from ranking import scorer_for

from nasprobe import Scorer, Space
from nasprobe.spaces.nb201.cell import NONE, without_dead_edges

NEAREST = 10
MOST_ROWS = 800


def numbers(text: str, pattern: str = r"\d+", length: int = 0) -> list[int]:
    values = list(map(int, re.findall(pattern, text)))
    return values + [0] * (length - len(values))


CHOICES = {
    "transnas_micro": lambda arch: re.findall(r"\d", arch.split("-")[-1]),
    "transnas_macro": lambda arch: list(arch.split("-")[1].ljust(6, "0")),
    "accel_nasbench": lambda arch: numbers(arch, r"\d"),
    "darts_surrogate": lambda arch: re.findall(r"\w+", arch),
    "vitbench_pit": numbers,
    "macro": list,
    "flexibert": lambda arch: numbers(arch, length=13),
    "fcnet": lambda arch: [*numbers(arch), *re.findall("[a-z]+", arch)],
    "gnn_arxiv": lambda arch: re.findall(r"\w+", arch),
}


class Rows(Space):
    """A table's rows, or a random `MOST_ROWS` of them."""

    def __init__(self, name: str) -> None:
        self.name = name
        every = list(dict.fromkeys(FAMILIES[name].table().arch))
        self.archs = random.Random(0).sample(every, len(every))[:MOST_ROWS]
        rows = list(map(CHOICES[name], self.archs))
        self.places, self.table = {arch: n for n, arch in enumerate(self.archs)}, np.array(rows)
        columns = enumerate(zip(*rows, strict=True))
        self.options = {f"choice_{n}": tuple(sorted(set(column))) for n, column in columns}

    def all(self):
        return self.archs

    def sample(self, rng):
        return rng.choice(self.archs)

    def choices(self, arch):
        return dict(zip(self.options, CHOICES[self.name](arch), strict=True))

    def mutate(self, arch, rng):
        """A row that differs in one choice or, in a sparse table, one of the nearest."""
        gaps = (self.table != self.table[self.places[arch]]).sum(1)
        near = np.flatnonzero((gaps > 0) & (gaps <= np.partition(gaps, NEAREST)[NEAREST]))
        return self.archs[rng.choice(near)]

    def build(self, arch, task=None):
        with mock.patch("torch.nn.init.kaiming_uniform_"):  # the weights will be redrawn
            return FAMILIES[self.name].build(arch)


class Cells(Rows):
    """TransNAS's cells, of which many differ only on dead edges."""

    def simplify(self, arch):
        edges = tuple(digit.replace("0", NONE) for digit in CHOICES[self.name](arch))
        live = "".join(without_dead_edges(edges)).replace(NONE, "0")
        return f"64-41414-{live[0]}_{live[1:3]}_{live[3:]}" if int(live) else None


class TableScorer(Scorer):
    """`screen` on a table's rows. It keeps them in ``folder``, or each seed would build them."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__((Cells if name == "transnas_micro" else Rows)(name), method="screen")
        path = folder / f"{name}.{self.method.version}.pickle"
        if not path.exists():
            models = map(self.space.build, self.space.all())
            results = scorer_for(FAMILIES[name], method="screen").measure_many(models)
            path.write_bytes(pickle.dumps(dict(zip(self.space.all(), results, strict=True))))
        self.results = pickle.loads(path.read_bytes())

    def measure_many(self, archs):
        return [replace(self.results[arch], arch=arch) for arch in archs]
