"""Guided search with 30 trainings, against TPE with as many and 200 at random.

A training is a look-up.
Usage: python benchmarks/guided.py FOLDER [--seeds 20] [--plot FILE] [TABLE ...]
FOLDER keeps the scores and the other searches' curves, so that a second run is quick.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import optuna
from families import FAMILIES
from matplotlib.figure import Figure
from reference import print_table
from table_spaces import CHOICES, TableScorer

from nasprobe import Scorer
from nasprobe.costs import Limits
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.guide import Guide
from nasprobe.searching.meter import Meter

GUIDED_BUDGET, BUDGET = 30, 200
TABLES = "nb201", *CHOICES
COLUMNS = 5


def meter_of(name: str, folder: Path) -> Meter:
    if name == "nb201":
        scorer = Scorer(dataset="cifar10", method="screen", store=folder / "scores.db")
        return Meter(scorer, Limits.parse(max_params="0.4M"))
    return Meter(TableScorer(name, folder), Limits())


def guided(candidates: Candidates, accuracy: dict) -> list[str]:
    guide, tried = Guide(candidates), []
    for _ in range(GUIDED_BUDGET):
        tried.append(guide.ask())
        guide.tell(tried[-1], accuracy[tried[-1]])
    return tried


def random_search(candidates: Candidates, accuracy: dict) -> list[str]:
    return candidates.sample(BUDGET)


def tpe(candidates: Candidates, accuracy: dict) -> list[str]:
    """A proposal that is no row, too large or already trained gives way to the nearest that is."""
    space, seed = candidates.space, candidates.rng.randrange(2**32)
    archs = candidates.rng.sample(space.all(), len(space.all()))
    table = np.array([list(space.choices(arch).values()) for arch in archs])
    kinds = {n: optuna.distributions.CategoricalDistribution(v) for n, v in space.options.items()}
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    tried = []
    for _ in range(GUIDED_BUDGET):
        trial = study.ask(kinds)
        study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which the sampler ignores
        gaps = (table != np.array([trial.params[name] for name in kinds])).sum(1)
        arch = next(filter(candidates.take, (archs[at] for at in gaps.argsort(kind="stable"))))
        done = {"params": space.choices(arch), "distributions": kinds, "value": accuracy[arch]}
        study.add_trial(optuna.trial.create_trial(**done))
        tried.append(arch)
    return tried


SEARCHES = {"random": random_search, "TPE": tpe, "guided": guided}


def curves(name: str, how: str, meter: Meter, accuracy: dict, seeds: int, folder: Path):
    """For each seed, the best accuracy after each training. The score's own seed stays 0."""
    path = folder / f"{name}-{how}-{seeds}.json"
    if how == "guided" or not path.exists():
        runs = [SEARCHES[how](Candidates(meter, seed), accuracy) for seed in range(seeds)]
        path.write_text(json.dumps(runs))
    results = [[accuracy[arch] for arch in run] for run in json.loads(path.read_text())]
    return np.maximum.accumulate(results, axis=1)


def mean_and_error(values: np.ndarray) -> str:
    digits = 2 if abs(values.mean()) > 1 else 4
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1) / len(values) ** 0.5:.{digits}f}"


def draw(axes, name: str, by_search: dict, best: float) -> None:
    for how, curve in by_search.items():
        steps, mean = np.arange(1, curve.shape[1] + 1), curve.mean(0)
        error = curve.std(0, ddof=1) / len(curve) ** 0.5
        axes.plot(steps, mean, label=how, linewidth=2.5 if how == "guided" else 1.2)
        axes.fill_between(steps, mean - error, mean + error, alpha=0.2, linewidth=0)
    axes.axhline(best, color="0.4", linestyle=":", label="the table's best")
    lowest = by_search["random"].mean(0)[3]
    axes.set(title=name, xlabel="trainings", xscale="log")
    axes.set_ylim(lowest, best + 0.05 * (best - lowest))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def main(folder: Path, tables: list[str], seeds: int, plot: Path | None) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    folder.mkdir(exist_ok=True)
    grid, rows = (-(-len(tables) // COLUMNS), COLUMNS), []
    figure = Figure(figsize=(2.7 * COLUMNS, 2.7 * grid[0]), layout="constrained")
    for place, name in enumerate(tables, start=1):
        meter = meter_of(name, folder)
        accuracy = FAMILIES[name].table().groupby("arch").accuracy.mean().to_dict()
        by_search = {how: curves(name, how, meter, accuracy, seeds, folder) for how in SEARCHES}
        allowed = [accuracy[arch] for arch in meter.scorer.space.all() if meter.allows(arch)]
        ends = (mean_and_error(by_search[how][:, -1]) for how in ("guided", "random", "TPE"))
        rows.append([f"`{name}`", f"{len(allowed):,}", f"{max(allowed):.4g}", *ends])
        draw(figure.add_subplot(*grid, place), name, by_search, max(allowed))
    searches = f"guided, {GUIDED_BUDGET}", f"random, {BUDGET}", f"TPE, {GUIDED_BUDGET}"
    print_table(["table", "rows", "best", *searches], rows)
    if plot:
        figure.supylabel("best result so far")
        figure.axes[-1].legend(frameon=False, fontsize=8, loc="lower right")
        figure.savefig(plot, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--plot", type=Path)
    main(**vars(parser.parse_args()))
