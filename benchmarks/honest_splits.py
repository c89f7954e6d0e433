"""Whether the interval of a test score holds the score on fresh data, when no split is named.

Usage: python benchmarks/honest_splits.py [--sets 100] [--first-seed 0]
Every table has a patient and a date. Fresh data is new patients, in the period after the table's
end that is as long as its last fifth. The real sets need the files under $NASPROBE_DATA.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from reference import print_table
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.metrics import accuracy_score, r2_score

from entanglement.data import (
    Dataset,
    Split,
    load_dataset,
    resolve_data_dir,
    score_interval,
    split_data,
)

KINDS = ("independent", "grouped", "drifting")
FRESH_ROWS, FEATURES, DAYS = 4000, 6, 1000


@dataclass(frozen=True)
class World:
    """``likeness`` and ``effect`` are a patient's part in the features and in the label."""

    rule: np.ndarray
    visits: int
    noise: float
    likeness: float
    effect: float
    turn: float
    has_numbers: bool

    @classmethod
    def drawn(cls, kind: str, has_numbers: bool, random: np.random.Generator) -> "World":
        is_grouped = kind == "grouped"
        return cls(
            rule=np.linalg.qr(random.normal(size=(FEATURES, 2)))[0],
            visits=int(random.integers(5, 21)),
            noise=random.uniform(0.2, 0.8),
            likeness=random.uniform(0.5, 0.95) * is_grouped,
            effect=random.uniform(0.5, 2) * is_grouped,
            turn=random.uniform(0.5, 2) * (kind == "drifting"),
            has_numbers=has_numbers,
        )

    def table(
        self, rows: int, start: float, end: float, random: np.random.Generator
    ) -> pd.DataFrame:
        patient, moment = np.arange(rows) // self.visits, random.uniform(start, end, rows)
        X = self.likeness * random.normal(size=(rows, FEATURES))[patient]
        X += (1 - self.likeness**2) ** 0.5 * random.normal(size=(rows, FEATURES))
        first, second = (X @ self.rule).T
        y = first * np.cos(self.turn * moment) + second * np.sin(self.turn * moment)
        y += self.effect * random.normal(size=rows)[patient] + random.normal(0, self.noise, rows)
        return (
            pd.DataFrame(X)
            .add_prefix("x")
            .assign(
                patient=[f"P{start:g}-{number}" for number in patient],
                seen=np.datetime64("2020-01-01") + (DAYS * moment).astype(int),
                label=y if self.has_numbers else y > 0,
            )
        )


def scored(split: Split, fresh: Dataset | None = None) -> tuple[float, float, float, float | None]:
    """A forest's test score, the two ends of its interval, and its score on fresh data."""
    train, test = split.train, split.test
    kind, metric, name = ExtraTreesClassifier, accuracy_score, "accuracy"
    if train.has_numbers:
        kind, metric, name = ExtraTreesRegressor, r2_score, "r2"
    model = kind(30, min_samples_leaf=2, random_state=0)
    model.fit(train.X.reshape(len(train.X), -1), train.values)
    truth, predicted = test.values, model.predict(test.X.reshape(len(test.X), -1))
    interval = score_interval(
        lambda rows: metric(truth[rows], predicted[rows]), split.test_units, name
    )
    return (
        metric(truth, predicted),
        *interval,
        fresh and metric(fresh.values, model.predict(fresh.X)),
    )


def simulated(kind: str, seed: int) -> dict[str, float]:
    random = np.random.default_rng([seed, KINDS.index(kind)])
    world = World.drawn(kind, seed % 3 == 0, random)
    table = world.table(int(random.integers(500, 1500)), 0, 1, random)
    fresh = world.table(FRESH_ROWS, 1, 1.2, random)

    def outcome(split: Split) -> tuple[float, float, float, float | None]:
        return scored(split, load_dataset(fresh, like=split.train.encoding))

    split = split_data(load_dataset(table), seed=seed)
    _, low, high, truth = blind = outcome(split)
    if split.record.automatic:
        blind = outcome(split_data(load_dataset(table, group="none", time="none"), seed=seed))
    return {
        "not split at random": split.record.automatic,
        "interval holds": low <= truth <= high,
        "at random it holds": blind[1] <= blind[3] <= blind[2],
        "median width": high - low,
        "fresh score, less that at random": truth - blind[3],
    }


def real() -> list[list[str]]:
    folder, lines = resolve_data_dir(None), []
    taxis = {"source": folder / "tables/taxis.csv", "label": "tip", "drop": "total"}
    for name, options, role, column in (
        ("spoken digits, accuracy", {"source": folder / "spoken_digits.npz"}, "group", "speaker"),
        ("taxis' tips, R²", taxis, "time", "pickup"),
    ):
        for asked in ("none", column, None):
            split = split_data(load_dataset(**options, **{role: asked}))
            figures = "{:.3f} ({:.3f} to {:.3f})".format(*scored(split))
            lines.append([name, f"--{role} {asked}" if asked else "", split.record.kind, figures])
    return lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100, help="of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds, lines = range(options.first_seed, options.first_seed + options.sets), []
    for kind in KINDS:
        runs = pd.DataFrame([simulated(kind, seed) for seed in seeds])
        means = runs.mean().mask(runs.columns == "median width", runs.median())
        lines.append([kind, *map("{:.3f}".format, means)])
    print_table(["sets", *runs], lines)
    print_table(["set", "option", "split", "test score (95% interval)"], real())
