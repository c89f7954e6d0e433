"""Does the score earn its place in `nasprobe pick`?

    python benchmarks/pick.py --minutes 1 --seeds 3

Runs pick on each data set as it is, and with other finalists, in the same time:

    pick       as shipped
    random     random finalists from the same range; the time for scoring goes to training

Each finished run is appended to --results, and is not run again. With --cpu-clock the run takes
one core and is timed by that core's work, so that a busy machine does not change the result.
"""

import argparse
import json
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from entanglement.data import load_dataset, resolve_data_dir
from nasprobe import pick
from nasprobe.picking import candidates, clock
from nasprobe.searching.guide import Guide


def cells(folder):
    """A table with strong interactions: from a cell's six operations to its accuracy's fifth."""
    table = pd.read_csv(folder / "truth/nb201.csv")
    return table.arch.str.findall(r"(\w+)~").apply(pd.Series), pd.qcut(
        table.cifar10, 5, labels=False
    )


def mobilenets(folder):
    """A noisy table of numbers: from a MobileNet's 28 choices to its accuracy's fifth."""
    table = pd.read_csv(folder / "truth/accel_nasbench.csv")
    choices = table.arch.str.findall(r"\d").apply(pd.Series).astype(int)
    return choices, pd.qcut(table.accuracy, 5, labels=False)


def spoken(folder):
    arrays = np.load(folder / "spoken_digits.npz")
    return arrays["X"], arrays["y"]


def sst2(folder):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    return load_dataset(folder / "tables/sst2.tsv", label=0, embed=model)


# The data, and the most multiply-adds.
SETS = {
    "fashion-mnist": (lambda folder: "fashion-mnist", "1M"),
    "cifar10": (lambda folder: "cifar10", "2M"),
    "spoken": (spoken, None),
    "cells": (cells, None),
    "mobilenets": (mobilenets, None),
    "sst2": (sst2, None),
    "digits": (lambda folder: "digits", None),
    "penguins": (
        lambda folder: load_dataset(folder / "tables/penguins.csv", label="species"),
        None,
    ),
}


class RandomGuide(Guide):
    """It proposes the draws as they come: the largest of every four, on tables too."""

    def ask(self, adapt=str, has_time=None):
        self.candidates._group = candidates.LARGEST_OF
        self._screen(drawn := self.candidates.sample(1))
        return next(iter(drawn), None)


GUIDES = {"pick": Guide, "random": RandomGuide}
VARIANTS = list(GUIDES)


def one_run(data, max_flops, variant, seed, minutes, jobs):
    with mock.patch.object(candidates, "Guide", GUIDES[variant]):
        start = clock.now()
        choice = pick(data, max_flops=max_flops, minutes=minutes, seed=seed, jobs=jobs)
    fields = choice.to_dict()
    kept = "test_accuracy", "space", "arch", "flops", "baselines", "n_scored", "finalists"
    return {"seconds": clock.now() - start} | {name: fields[name] for name in kept}


def summary(runs):
    table = runs.pivot_table("test_accuracy", ["data", "seed"], "variant") * 100
    means = table.groupby("data").mean().reindex(columns=[v for v in VARIANTS if v in table])
    means["seeds"] = table.groupby("data").size()
    lines = ["Test accuracy, %", means.round(2).to_string(), ""]
    for variant in table.columns.drop("pick", errors="ignore") if "pick" in table else ():
        gains = (table["pick"] - table[variant]).dropna()
        lines.append(
            f"pick less {variant}: {gains.mean():+.2f} points, standard error {gains.sem():.2f}; "
            f"ahead in {(gains > 0).sum()} and behind in {(gains < 0).sum()} of {len(gains)} runs"
        )
    return "\n".join([*lines, f"The longest run took {runs.seconds.max():.0f} s."])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data", nargs="+", choices=SETS, default=list(SETS)[:5])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cpu-clock", action="store_true")
    parser.add_argument("--results", type=Path, default=Path("pick-results.jsonl"))
    options = parser.parse_args()
    if options.cpu_clock:
        clock.now, options.jobs = time.process_time, 1

    shared = {"minutes": options.minutes, "jobs": options.jobs, "cpu_clock": options.cpu_clock}
    options.results.touch()
    saved = [json.loads(line) for line in options.results.read_text().splitlines()]
    runs = []
    for seed in range(options.seeds):
        for name in options.data:
            load, max_flops = SETS[name]
            for variant in options.variants:
                key = {"data": name, "seed": seed, "variant": variant, **shared}
                row = next((earlier for earlier in saved if key.items() <= earlier.items()), None)
                if row is None:
                    data = load(resolve_data_dir(None))
                    row = key | one_run(
                        data, max_flops, variant, seed, options.minutes, options.jobs
                    )
                    with options.results.open("a") as stream:
                        print(json.dumps(row), file=stream)
                    print(
                        name, seed, variant, f"{row['test_accuracy']:.4f}", row["arch"], flush=True
                    )
                runs.append(row)
    print(summary(pd.DataFrame(runs)))


if __name__ == "__main__":
    main()
