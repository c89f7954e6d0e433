"""The general score with each family left out of its choosing, its terms, and its calibration.

Usage: python benchmarks/score_terms.py [PART ...]
The parts are left_out, terms, others and calibration; by default, all.
"""

import itertools
import re
import sys

import numpy as np
import pandas as pd
from ranking import THIRTEEN, Run, available, interval, lead, spearman
from reference import print_table
from scipy.stats import rankdata

from nasprobe.methods.calibration import SUMMARY_TERMS, fit_calibration
from nasprobe.methods.geometry import CONSTANTS, Constants, Screen, Structure, general_score
from nasprobe.result import make_result

# A 0 leaves a term out. More weight on the units would break the third law.
GRID = {
    "units": (0, 0.25, 0.5),
    "sharing": (0.5, 0.75, 1),
    "product": (1, 2),
    "saturating": (0.25, 0.5, 1),
    "unmixed": (0.05, 0.25),
    "reach": (0, 0.5, 1),
    "blur": (0, 1, 2),
    "plain_depth": (8, 16, 32),
    "instability": (0, 1, 2),
}
DEPENDS_ON = {
    "log_weights": ("sharing",),
    "log_units": ("sharing", "product", "saturating"),
    "mixing": ("unmixed", "reach", "blur"),
}
NOISE = 0.01  # of a mean lead over a dozen families
WITHOUT = {
    "nothing": {},
    "the weights": {"units": 1},
    "the units": {"units": 0},
    "the reach": {"reach": 0},
    "the blur": {"blur": 0},
    "the instability": {"instability": 0},
}
TRANSNAS_TASKS = (
    "class_scene",
    "jigsaw",
    "room_layout",
    "segmentsemantic",
    "normal",
    "autoencoder",
)
SIZES, SPLITS = (5, 10, 30, 100), 60
LEAST_TESTED = FOREST_FROM = 30
CHOICES = {
    "nb201": r"(\w+)~",
    "transnas_micro": r"(?<=[-_\d])(\d)(?=[\d_]*$)",
    "transnas_macro": r"(\d)(?=\d*-basic)",
    "accel_nasbench": r"\d",
    "darts_surrogate": r"[a-z]+\d?|(?<=~)\d",
    "vitbench_pit": r"\d+",
}


class GridScreen(Screen):
    """`screen`, with its terms under other constants as further readings."""

    name = "grid"

    def read_draws(self, probe, draws):
        (readings,) = super().read_draws(probe, draws)
        real, small = map(Structure, probe.recorded(0))
        for term, names in DEPENDS_ON.items():
            measure = getattr(small if term == "mixing" else real, term)
            for values in itertools.product(*(GRID[name] for name in names)):
                constants = CONSTANTS._replace(**dict(zip(names, values, strict=True)))
                readings[reading_name(term, constants)] = [measure(constants)]
        return [readings]


def reading_name(term: str, constants: Constants) -> str:
    return f"grid {term} {[float(getattr(constants, name)) for name in DEPENDS_ON[term]]}"


def tables_of(families: list[str]) -> dict[str, pd.DataFrame]:
    runs = [Run(name, GridScreen) for name in available(families)]
    for run in runs:
        run.extend(len(run.table))
    return {run.family.name: run.results() for run in runs}


def rescorer(table: pd.DataFrame):
    """The family's scores as a function of the constants. A network with none comes last."""
    readings = {
        name: column.to_numpy() for name, column in pd.DataFrame(list(table.readings)).items()
    }

    def scores(constants: Constants) -> np.ndarray:
        terms = {term: readings[reading_name(term, constants)] for term in DEPENDS_ON}
        return np.nan_to_num(general_score(readings | terms, constants)["score"], nan=-1000)

    return scores


def without_size(scores, flops, truth) -> float:
    """The partial rank correlation, given the multiply-adds."""
    both, score_size, truth_size = (
        spearman(*pair) for pair in ((scores, truth), (scores, flops), (truth, flops))
    )
    rest = np.sqrt((1 - score_size**2) * (1 - truth_size**2))
    return (both - score_size * truth_size) / rest if rest > 1e-6 else 0.0


def with_interval(statistic, *columns) -> str:
    return "{:+.2f} ({:+.2f} to {:+.2f})".format(
        statistic(*columns), *interval(statistic, *columns)
    )


def with_mean(rows: list[list[object]]) -> list[list[object]]:
    """The first column names a row, and the second counts it."""
    columns = list(zip(*rows, strict=True))[2:]
    firsts = [[float(str(cell).split()[0]) for cell in column if cell != ""] for column in columns]
    return [*rows, ["**mean**", "", *(f"**{np.mean(column):.3f}**" for column in firsts)]]


def left_out() -> None:
    tables = tables_of(THIRTEEN)
    scorers = {name: rescorer(table) for name, table in tables.items()}
    grid = [Constants(**dict(zip(GRID, v, strict=True))) for v in itertools.product(*GRID.values())]
    leads = pd.DataFrame(
        {
            name: [spearman(scorers[name](constants), table.accuracy) for constants in grid]
            - spearman(table.flops, table.accuracy)
            for name, table in tables.items()
        }
    )

    def chosen(leads: pd.DataFrame) -> Constants:
        """Each constant's median over the grid, where points count by how well they rank.

        Many points are within noise of the best, so the single best one is chosen by chance.
        """
        weights = np.exp(leads.mean(axis=1).to_numpy() / NOISE)
        medians = np.quantile(grid, 0.5, axis=0, weights=weights, method="inverted_cdf")
        return Constants(*medians.tolist())

    best = [leads[name][leads.drop(columns=name).mean(axis=1).idxmax()] for name in leads]
    print(f"Left out, the best point leads by {np.mean(best):.3f}, and {min(best):.2f} at worst.")
    print(f"Chosen on all: {chosen(leads)}\n")
    rows = []
    for name, table in tables.items():
        scores = scorers[name](chosen(leads.drop(columns=name)))
        ranked = table.flops, scorers[name](CONSTANTS), scores
        columns = scores, table.flops, table.accuracy
        rows.append(
            [
                name,
                len(table),
                *(f"{spearman(values, table.accuracy):.3f}" for values in ranked),
                *(with_interval(statistic, *columns) for statistic in (lead, without_size)),
            ]
        )
    header = ["multiply-adds", "`screen`", "left out", "its lead", "with size taken out"]
    print_table(["family", "networks", *header], with_mean(rows))


def terms() -> None:
    tables, rows = tables_of(THIRTEEN), []
    for name, table in tables.items():
        scores = map(rescorer(table), (CONSTANTS._replace(**zeros) for zeros in WITHOUT.values()))
        rows.append([name, len(table), *(f"{spearman(s, table.accuracy):.2f}" for s in scores)])
    print_table(["`screen` without", "networks", *WITHOUT], with_mean(rows))


def others() -> None:
    def row(name: str, table: pd.DataFrame, column: str = "accuracy") -> list[object]:
        figures = (f"{spearman(table[by], table[column]):.2f}" for by in ("flops", "score"))
        return [name, len(table), *figures]

    header = ["networks", "multiply-adds", "`screen`"]
    rows = [row(*family) for family in tables_of(["graph2nn_mlp"]).items()]
    for name, table in tables_of(["transnas_micro", "transnas_macro"]).items():
        rows += (row(f"{name}, {task}", table, task) for task in TRANSNAS_TASKS)
    print_table(["family", *header], with_mean(rows))
    for table in tables_of(["zoo_imagenet"]).values():
        groups = [row(*group) for group in table.groupby("group")]
        print_table(["ImageNet group", *header], with_mean(groups))


def calibration() -> None:
    from sklearn.ensemble import RandomForestRegressor

    rows, errors = [], {size: [] for size in SIZES}
    for name, table in tables_of([name for name in THIRTEEN if name != "zoo_cifar10"]).items():
        is_ok = (table.status == "ok").to_numpy()
        results, truth = list(map(_as_result, table.to_dict("records"))), table.accuracy.to_numpy()
        choices = [dict(enumerate(re.findall(CHOICES.get(name, "$^"), a))) for a in table.arch]
        one_hot = pd.get_dummies(pd.DataFrame(choices)).to_numpy() if name in CHOICES else None
        ours, forest = [], []
        for size in SIZES:
            rng, tested, trees = np.random.default_rng(0), [], []
            for _ in range(SPLITS):
                known, rest = np.split(
                    rng.permutation(len(truth)), [min(size, len(truth) - LEAST_TESTED)]
                )
                usable = known[is_ok[known]]
                fitted = fit_calibration([results[n] for n in usable], truth[usable])
                # As in a scorer, a network with no score comes last.
                scores = np.full(len(truth), -1000.0)
                scores[is_ok] = fitted.scores(list(itertools.compress(results, is_ok)))
                tested.append(spearman(scores[rest], truth[rest]))
                errors[size].append((name, (fitted.spearman or 0) - tested[-1]))
                if one_hot is not None and size >= FOREST_FROM:
                    model = RandomForestRegressor(50, random_state=0)
                    model.fit(one_hot[known], rankdata(truth[known]))
                    trees.append(spearman(model.predict(one_hot[rest]), truth[rest]))
            ours.append(f"{np.mean(tested):.3f}")
            forest += [f"{np.mean(trees):.2f}" if trees else ""] * (size >= FOREST_FROM)
        rows.append([name, len(table), f"{spearman(table.score, truth):.3f}", *ours, *forest])
    header = [
        *(f"from {n}" for n in SIZES),
        *(f"forest, from {n}" for n in SIZES if n >= FOREST_FROM),
    ]
    print_table(["family", "networks", "general", *header], with_mean(rows))
    gaps = {size: pd.DataFrame(pairs, columns=["family", "gap"]) for size, pairs in errors.items()}
    rows = [
        [
            size,
            f"{g.gap.mean():+.3f}",
            f"{g.groupby('family').gap.mean().abs().mean():.3f}",
            f"{g.gap.abs().mean():.3f}",
        ]
        for size, g in gaps.items()
    ]
    print_table(["results", "estimate less truth", "its size, by family", "its size, by fit"], rows)


def _as_result(row: dict):
    kept = ["arch", "index", "score", "status", "params", "flops", "method", *SUMMARY_TERMS[:-1]]
    readings = {name: value for name, value in row["readings"].items() if "grid" not in name}
    return make_result({name: row[name] for name in kept} | {"readings": readings})


PARTS = {part.__name__: part for part in (left_out, terms, others, calibration)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
