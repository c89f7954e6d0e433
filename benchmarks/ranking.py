"""How well each method ranks each family of trained networks, beside the multiply-adds.

Networks are scored as plain modules, on the built-in photos or on made-up inputs, so nothing is
downloaded. Each result is kept as it finishes: Ctrl-C prints what there is, and a new run goes on.
"""

import argparse
import contextlib
import copy
import functools
import hashlib
import inspect
import itertools
import json
import sys
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from families import FAMILIES, Family
from scipy.stats import rankdata
from tabulate import tabulate

from entanglement.common import claim
from nasprobe import InputError, Scorer
from nasprobe.methods.method import get_method
from nasprobe.registry import METHODS

RUNS = Path(__file__).parents[1] / "build" / "ranking"
THIRTEEN = list(FAMILIES)[:13]
SLOW = ("geometry", "aznas", "jacov", "meco", "naswot", "near", "snip", "swap", "synflow", "zico")
FEW_ROWS = 20
SMALLER = {"transnas_micro": 64, "transnas_macro": 64, "accel_nasbench": 64}
# On the others, a peer at its authors' number of samples takes up to a minute a network.
LIGHT = ("nb201", "macro", "fcnet", "gnn_arxiv", "graph2nn_mlp")
FEW_SAMPLES = {"aznas": 8, "jacov": 8, "naswot": 8, "near": 8, "snip": 8, "zico": 8}
FORMATS = {
    "networks": ".0f",
    "samples": ".0f",
    "Spearman": ".2f",
    "lead": "+.2f",
    "95% interval": "s",
    "lost": ".3g",
    "seconds": ".2f",
}
GUIDE = """\
'lead' is Spearman less that of the multiply-adds (flops) on the same networks. 'lost' is how far
the three highest scores fall below the best network, in the family's own metric. 'seconds' is the
CPU time for one network. A dash marks a method that refuses a family, or that has not run yet."""


class Run:
    """One method on one family."""

    def __init__(self, family: str, method, in_full: bool = False, folder: Path = RUNS) -> None:
        self.family, self.method = FAMILIES[family], get_method(method)
        is_cut = not in_full and family not in LIGHT and method in FEW_SAMPLES
        self.samples = FEW_SAMPLES[method] if is_cut else self.method.samples
        version = self.method.version if method in METHODS else _digest(self.method)
        self.path = folder / f"{family}.{self.method.name}.{version}.{self.samples}.jsonl"
        self.table = self.family.sample()

    def extend(self, rows: int) -> None:
        """Score those of the first ``rows`` networks that have no result yet."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with claim(self.path.with_suffix(".claim")) as is_ours:
            if not is_ours:
                raise InputError(f"Another run is writing {self.path}. Wait for it to end.")
            self._extend(rows)

    def _extend(self, rows: int) -> None:
        done = self._lines()
        with self.path.open("a") as lines:
            lines.truncate(sum(map(len, done)))
        for row in self.table[len(done) : rows].itertuples():
            scorer = self._scorer(getattr(row, "input_size", None))
            with mock.patch("torch.nn.init.kaiming_uniform_"):  # the weights will be redrawn
                model = self.family.build(row.arch)
            start = time.process_time()
            try:
                with warnings.catch_warnings(action="ignore"):
                    result = scorer.measure(model)
                record = result.to_dict() | {"blocks": None, "readings": result.readings}
            except InputError as error:
                record = {"error": str(error)}
            with self.path.open("a") as lines:
                print(json.dumps(record | {"seconds": time.process_time() - start}), file=lines)

    def results(self, rows: int | None = None) -> pd.DataFrame:
        """The family's rows beside their results. Empty if the method refused any of them."""
        results = pd.DataFrame(map(json.loads, self._lines()[:rows]))
        if results.empty or "error" in results:
            return results[:0]
        if self.method.needs_pool:
            working = results[results.status == "ok"]
            results.loc[working.index, "score"] = self.method.pool_scores(
                working.to_dict("records")
            )
        table = self.table.drop(columns=["params", "flops"], errors="ignore")
        return results.drop(columns="arch").join(table)

    def _lines(self) -> list[str]:
        """Without a last one that a kill cut short."""
        lines = self.path.read_text().splitlines(keepends=True) if self.path.exists() else []
        return [line for line in lines if line.endswith("\n")]

    @functools.cache  # noqa: B019
    def _scorer(self, side: int | None) -> Scorer:
        alone = copy.copy(self.method)
        alone.needs_pool = False  # its parts become ranks once the whole pool is in
        return scorer_for(self.family, side, method=alone, samples=self.samples, jobs=1)


def scorer_for(family: Family, side: int | None = None, **options) -> Scorer:
    """On the built-in photos, or on the family's made-up inputs."""
    return Scorer(**family.inputs(side or SMALLER.get(family.name)), **options)


def _digest(method) -> str:
    """So that editing your own method's file runs it again."""
    source = Path(inspect.getfile(type(method))).read_bytes()
    return hashlib.sha256(source).hexdigest()[:8]


def spearman(scores, truth) -> float:
    ranks = rankdata(np.round(scores, 9))
    return np.corrcoef(ranks, rankdata(truth))[0, 1] if ranks.std() and np.ptp(truth) else 0.0


def interval(statistic, *columns) -> tuple[float, float]:
    """95%, from bootstrap samples of the networks."""
    columns = list(map(np.asarray, columns))
    samples = np.random.default_rng(0).integers(len(columns[0]), size=(400, len(columns[0])))
    values = [statistic(*(column[rows] for column in columns)) for rows in samples]
    return tuple(np.quantile(values, [0.025, 0.975]))


def lead(scores, flops, truth) -> float:
    return spearman(scores, truth) - spearman(flops, truth)


def lost_by_best_three(results: pd.DataFrame) -> float:
    """The best accuracy, less the mean of the three highest scores'. Tied scores share theirs."""
    shared = results.groupby(results.score.round(9)).accuracy.transform("mean")
    return results.accuracy.max() - shared[results.score.nlargest(3).index].mean()


def figures(runs: list[Run], rows: dict[Run, int]) -> pd.DataFrame:
    """A row for each run, and for the two counts that the longest run of its family gives."""
    table = []
    for family, members in itertools.groupby(runs, lambda run: run.family.name):
        results = {run: run.results(rows[run]) for run in members}
        longest = max(results.values(), key=len)
        for count in ("flops", "params") if len(longest) else ():
            table.append(_judged(family, count, longest.assign(score=longest[count])))
        for run, scored in results.items():
            cost = {"samples": run.samples, "seconds": scored.seconds.mean()} if len(scored) else {}
            table.append(_judged(family, run.method.name, scored) | cost)
    return pd.DataFrame(table, columns=["family", "method", *FORMATS])


def _judged(family: str, method: str, results: pd.DataFrame) -> dict:
    if len(results) < 3:
        return {"family": family, "method": method}
    columns = results.score, results.flops, results.accuracy
    return {
        "family": family,
        "method": method,
        "networks": len(results),
        "Spearman": spearman(results.score, results.accuracy),
        "lead": lead(*columns),
        "95% interval": "{:+.2f} to {:+.2f}".format(*interval(lead, *columns)),
        "lost": lost_by_best_three(results),
    }


def show(table: pd.DataFrame, title: str, **formats: str) -> None:
    text = {
        name: table[name].map(f"{{:{spec}}}".format, "ignore") for name, spec in formats.items()
    }
    cells = table.assign(**text).astype(object).fillna("-")
    print(
        f"{title}\n\n{tabulate(cells, 'keys', 'github', showindex=False, disable_numparse=True)}\n"
    )


def report(rows: dict[Run, int], few: int) -> None:
    every = figures(list(rows), rows)
    for family, table in every.groupby("family", sort=False):
        show(table.drop(columns="family"), family, **FORMATS)
    if few < max(rows.values()):
        _show_means(every[every.networks > few], "Means on all networks")
    first = figures(list(rows), dict.fromkeys(rows, few))
    _show_means(first, f"Means on the first {few} networks of each family")
    print(GUIDE)


def _show_means(table: pd.DataFrame, title: str) -> None:
    by_method = table.dropna(subset="lead").groupby("method", as_index=False)
    means = by_method.agg(
        families=("family", "size"),
        Spearman=("Spearman", "mean"),
        lead=("lead", "mean"),
        worst=("lead", "min"),
        seconds=("seconds", lambda times: np.exp(np.log(times).mean())),
    )
    formats = {"Spearman": ".3f", "lead": "+.3f", "worst": "+.2f", "seconds": ".2f"}
    show(means.sort_values("lead", ascending=False), title, **formats)


def available(names: list[str]) -> list[str]:
    for name in names:
        if lacks := FAMILIES[name].lacks:
            print(f"{name} needs {lacks}: see benchmarks/families/README.md.", file=sys.stderr)
    return [name for name in names if not FAMILIES[name].lacks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", nargs="*", default=[], help="your own, as module:Class")
    parser.add_argument("--beside", nargs="*", default=["screen", *SLOW])
    parser.add_argument("--families", nargs="+", default=THIRTEEN, choices=list(FAMILIES))
    parser.add_argument("--rows", type=int, default=200, help="the most networks of a family")
    parser.add_argument("--in-full", action="store_true", help="all rows and samples for the peers")
    parser.add_argument("--folder", type=Path, default=RUNS, help="where results are kept")
    options = parser.parse_args()
    sys.path.append(str(Path.cwd()))
    few = options.rows if options.in_full else min(FEW_ROWS, options.rows)
    rows = {
        Run(family, method, options.in_full, options.folder): few
        if method in SLOW
        else options.rows
        for family in available(options.families)
        for method in dict.fromkeys([*options.method, *options.beside])
    }
    with contextlib.suppress(KeyboardInterrupt):
        for run in sorted(rows, key=lambda run: run.method.name in SLOW):
            print(f"{run.family.name}: {run.method.name}", file=sys.stderr)
            run.extend(rows[run])
    report(rows, few)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
