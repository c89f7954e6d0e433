"""What the labels add to the score: on two mixed pools, and on the families trained on CIFAR-10.

Usage: python benchmarks/labels.py [PART ...]
The parts are pools, measures, short and families; by default, all. Scores are kept in build/labels.
"""

import functools
import itertools
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pool
from families import FAMILIES
from ranking import available, lost_by_best_three, spearman
from reference import print_table
from score_terms import with_mean

from nasprobe import Scorer
from nasprobe.methods.calibration import fit_calibration
from nasprobe.methods.geometry import CONSTANTS, Geometry, label_term

RUNS = Path(__file__).parents[1] / "build" / "labels"
GRID = [
    CONSTANTS._replace(separation=weight, floor=floor)
    for weight, floor in itertools.product((0, 2, 4, 6, 8, 12, 16, 24), (0.02, 0.05, 0.1, 0.2))
]
SIZE_GRID = [
    CONSTANTS._replace(large=large, learning=learning)
    for large, learning in itertools.product((11, 12, 13), (0, 3, 7, 15))
]
SCREEN = CONSTANTS._replace(separation=0, learning=0)  # over three draws
LAYER_MEASURES = ("fisher_s", "f_mean", "f_std", "cmean", "cstd")
MEASURE_WEIGHTS = (-4, -2, -1, -0.5, 0, 0.5, 1, 2, 4)
CIFAR_ROWS = {
    "nb201": 100,
    "nb101": 40,
    "darts_surrogate": 60,
    "macro": 100,
    "graph2nn_mlp": 100,
    "zoo_cifar10": 20,
}
KNOWN_RESULTS, SPLITS = (5, 10, 20), 20


def kept(name: str, compute) -> pd.DataFrame:
    path = RUNS / f"{name}.{Geometry.version}.pickle"
    if not path.exists():
        RUNS.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            compute().to_pickle(path)
    return pd.read_pickle(path)


def scored(dataset, models) -> pd.DataFrame:
    scorer, start = Scorer(dataset=dataset), time.perf_counter()
    results = scorer.measure_many(models)
    table = pd.DataFrame([result.to_dict() | {"result": result} for result in results])
    print(f"{time.perf_counter() - start:.0f} s", file=sys.stderr)
    return table.drop(columns="arch").fillna({"separation": 0, "label_term": 0})


def rescored(table: pd.DataFrame, constants=CONSTANTS) -> pd.Series:
    structure = table.score - table.label_term
    return structure + label_term(table.separation, structure, constants)


def built(trained: pd.DataFrame):
    samples, _ = pool.sets.load(trained.data.iloc[0])
    shape = samples.X.shape[1:]
    return tuple(samples), [pool.networks.build(a, shape, samples.outputs) for a in trained.arch]


def pool_tables(name: str) -> dict[str, pd.DataFrame]:
    tables = {}
    for data, rows in pool.trained().query("pool == @name").groupby("data", sort=False):
        rows = rows.sort_values("arch", ignore_index=True)
        tables[data] = rows.join(kept(data, lambda rows=rows: scored(*built(rows))))
    return tables


def best(options, ranking, tables):
    """The option under which ``ranking(table, option)`` ranks the tables best."""
    return max(options, key=lambda o: sum(spearman(ranking(t, o), t.accuracy) for t in tables))


def others(tables: dict[str, pd.DataFrame], name: str) -> list[pd.DataFrame]:
    return [table for other, table in tables.items() if other != name]


def pools() -> None:
    first = pool_tables("first")
    chosen = best(GRID, rescored, first.values())
    print(f"Chosen on all of the first pool: {chosen.separation} and {chosen.floor}.\n")
    for name in pool.POOLS:
        rows = []
        for data, table in pool_tables(name).items():
            left_out = best(GRID, rescored, others(first, data)) if data in first else CONSTANTS
            screen, scores = rescored(table, SCREEN), rescored(table, left_out)
            rankings = table.flops, screen, table.separation, rescored(table), scores
            figures = [f"{spearman(ranking, table.accuracy):.2f}" for ranking in rankings]
            lost = [lost_by_best_three(table.assign(score=s)) for s in (screen, scores)]
            rows.append([data, len(table), *figures, *(f"{points:.1f}" for points in lost)])
        header = ["multiply-adds", "`screen`", "separation", "`geometry`", "left out"]
        header += ["`screen` loses", "`geometry` loses"]
        print_table([f"{name} pool", "networks", *header], with_mean(rows))


def layer_means(trained: pd.DataFrame) -> pd.DataFrame:
    dataset, models = built(trained)
    scorer = Scorer(dataset=dataset, samples=128)
    return pd.DataFrame([scorer.layers(model)[list(LAYER_MEASURES)].mean() for model in models])


def with_layer_means(name: str) -> dict[str, pd.DataFrame]:
    return {
        data: table.assign(**np.log(kept(f"{data}.layers", functools.partial(layer_means, table))))
        for data, table in pool_tables(name).items()
    }


def measures() -> None:
    """Each of the paper's measures, as the log of its mean over the layers, added to the score."""
    first, second = map(with_layer_means, pool.POOLS)
    rows = []
    for name in LAYER_MEASURES:

        def added(table: pd.DataFrame, weight: float, name: str = name) -> pd.Series:
            values = table[name].fillna(table[name].mean()).fillna(0)
            return table.score + weight * values / (values.std() or 1)

        def gain(data: str, table: pd.DataFrame, added=added) -> float:
            scores = added(table, best(MEASURE_WEIGHTS, added, others(first, data)))
            return spearman(scores, table.accuracy) - spearman(table.score, table.accuracy)

        gains = (np.mean([gain(*item) for item in tables.items()]) for tables in (first, second))
        rows.append([f"`{name}`", *(f"{mean:+.3f}" for mean in gains)])
    print_table(["added to `geometry`", "first pool", "second pool"], rows)


def short() -> None:
    """A calibration on a few trainings, judged by the full trainings of the other networks."""
    tables, rows = [table for name in pool.POOLS for table in pool_tables(name).values()], []
    for count in KNOWN_RESULTS:
        figures, rng = [], np.random.default_rng(0)
        for table, _ in itertools.product(tables, range(SPLITS)):
            shuffled = table.iloc[rng.permutation(len(table))]
            known, rest = shuffled[:count], shuffled[count:]
            results = known[["short", "accuracy"]].to_numpy().T
            fits = (fit_calibration(list(known.result), values) for values in results)
            rankings = rest.score, *(fit.scores(list(rest.result)) for fit in fits)
            figures.append([spearman(ranking, rest.accuracy) for ranking in rankings])
        rows.append([count, *(f"{mean:.2f}" for mean in np.mean(figures, 0))])
    print_table(["results", "uncalibrated", "from short trainings", "from full trainings"], rows)


def families() -> None:
    tables, rows = {}, []
    for name in available(list(CIFAR_ROWS)):
        sample = FAMILIES[name].sample()[: CIFAR_ROWS[name]]
        models = map(FAMILIES[name].build, sample.arch)
        table = kept(f"family {name}", functools.partial(scored, "cifar10", models))
        tables[name] = table.assign(accuracy=sample.accuracy)
    for name, table in tables.items():
        left_out = best(SIZE_GRID, rescored, others(tables, name))
        options = SCREEN, CONSTANTS, left_out, CONSTANTS._replace(learning=0)
        rankings = table.flops, *(rescored(table, constants) for constants in options)
        rows.append([name, len(table), *(f"{spearman(r, table.accuracy):.3f}" for r in rankings)])
    header = ["multiply-adds", "`screen`", "`geometry`", "left out", "without the part for size"]
    print_table(["family", "networks", *header], with_mean(rows))


PARTS = {part.__name__: part for part in (pools, measures, short, families)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
