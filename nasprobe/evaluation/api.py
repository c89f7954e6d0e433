"""How well methods rank networks whose trained accuracies are known."""

import math
import os
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from warnings import catch_warnings, simplefilter

import numpy as np
import pandas as pd

from entanglement.common import (
    PLOT_SUFFIXES,
    RESULT_SUFFIXES,
    InputError,
    check_integer,
    checked_output,
    printable,
    write_result,
)
from nasprobe.evaluation.arch_tables import Truth
from nasprobe.evaluation.truth import Source, load_truth
from nasprobe.inputs.tasks import DATA, get_task
from nasprobe.measures.agreement import CORRELATIONS, judge, ranks
from nasprobe.methods.calibration import load_calibration
from nasprobe.methods.method import Method, get_method
from nasprobe.result import NetworkWarning
from nasprobe.running.reporting import settings_of, warnings_about
from nasprobe.running.store import StoreWarning
from nasprobe.scorer import Scorer
from nasprobe.spaces.nb201 import NasBench201
from nasprobe.spaces.space import get_space

NAMES = [correlation.__name__ for correlation in CORRELATIONS]
PANELS_ACROSS = 4


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The fields of ``nasprobe evaluate --json``, and the ``scores`` behind them.

    Attributes:
        figures: For each method, its correlations and their intervals, and its picks.
        scores: A row for each network, with ``arch``, ``accuracy`` and each method's score.
        truth: The accuracies' ``source``, ``task`` and ``split``, and whether they are ``percent``.
    """

    figures: list[dict[str, Any]]
    scores: pd.DataFrame = field(repr=False)
    truth: dict[str, Any]
    settings: dict[str, Any] = field(repr=False)
    warnings: list[str]

    @property
    def results(self) -> pd.DataFrame:
        """The `figures` as a table, with a row for each method."""
        return pd.DataFrame(map(_flat, self.figures))

    def to_dict(self) -> dict[str, Any]:
        rest = {name: getattr(self, name) for name in ("truth", "settings", "warnings")}
        return {"results": self.figures} | rest


def evaluate(
    truth: Source = None,
    method: str | Method | Sequence[str | Method] = "geometry",
    *,
    metric: str | None = None,
    sample: int | None = None,
    out: str | os.PathLike | None = None,
    plot: str | os.PathLike | None = None,
    **options: Any,
) -> Evaluation:
    """Compare the scores of one or more methods with trained accuracies.

    Args:
        truth: The path of a table or of a benchmark's file, a DataFrame, or a dict from
            architecture to accuracy. ``None`` is NAS-Bench-201's validation accuracies.
        method: One method, or several.
        metric: The table's column of results, where higher is better.
        sample: Use this many random rows.
        out: A ``.csv`` or ``.json`` file for the figures and each network's scores. Beside
            ``name.csv``, the scores go to ``name.scores.csv``.
        plot: A ``.png``, ``.svg`` or ``.pdf`` file for score against accuracy.
        options: Those of `Scorer`, such as ``space``, ``dataset`` and ``seed``.

    Examples:
        >>> trained = {"0": 85.9, "1": 93.7, "11": 91.6}
        >>> evaluate(trained, "params").figures[0]["n"]
        3
    """
    options = {name: value for name, value in options.items() if value is not None}
    methods = _distinct(method)
    sample = None if sample is None else check_integer("sample", sample, 1)
    inputs = [truth, *(options.get(name) for name in ("dataset", "store", "calibration"))]
    out = checked_output(out, RESULT_SUFFIXES, inputs)
    plot = checked_output(plot, PLOT_SUFFIXES, inputs)
    if truth is None and not isinstance(get_space(options.get("space", "nb201")), NasBench201):
        raise InputError(
            "Give --truth, a table of this space's architectures and their accuracies."
        )
    task = options.get("task")
    task = DATA if task == DATA else get_task(task, options.get("dataset")).name
    table = load_truth(truth, task, options.get("data_dir"), metric).in_percent()
    for path in (out, scores_path(out)):
        checked_output(path, RESULT_SUFFIXES, [*inputs, table.source])  # it may be in data_dir
    options["space"] = options.get("space") or table.likely_space
    with catch_warnings():  # these are kept with the evaluation's own
        simplefilter("ignore", NetworkWarning)
        simplefilter("ignore", StoreWarning)
        scorers = _scorers(methods, **options)
        figures, scores, warnings = _compare(scorers, table, sample)

    source = {"source": table.source, "task": scorers[0].protocol.task.name, "split": table.split}
    settings = _settings(scorers[0], options) | {
        "truth": truth if isinstance(truth, str | os.PathLike) else None,
        "metric": metric,
        "methods": [getattr(method, "name", method) for method in methods],
        "sample": sample,
    }
    about = source | {"percent": table.is_accuracy}
    evaluation = Evaluation(figures, scores, about, settings, warnings)
    if out:
        rows, against = scores.to_dict("records"), {"task": source["task"], "split": table.split}
        flat = (_flat(of_method) | against for of_method in figures)
        write_result(out, evaluation.to_dict() | {"scores": rows}, flat)
        write_result(scores_path(out), None, rows)
    if plot:
        from entanglement.common import save_figure  # it loads matplotlib

        save_figure(plot, partial(_figure, evaluation), [*scores.columns[2:], table.split])
    return evaluation


def _compare(
    scorers: list[Scorer], table: Truth, sample: int | None
) -> tuple[list[dict[str, Any]], pd.DataFrame, list[str]]:
    """An `Evaluation`'s figures, scores and warnings."""
    seed, rows = scorers[0].protocol.seed, list(range(len(table.archs)))
    if sample and sample < len(rows):
        rows = random.Random(seed).sample(rows, sample)
    networks, warnings = table.networks(scorers[0].space, rows)
    archs, accuracies = [table.archs[row] for row in rows], table.accuracies[rows]
    figures, scores = [], {}
    for scorer in scorers:
        name, start = scorer.method.name, time.perf_counter()
        if name in scores:
            raise InputError(f"Two of the methods are named {name!r}. Rename one of them.")
        results = scorer.measure_many(networks)
        milliseconds = 1000 * (time.perf_counter() - start) / len(rows)
        scores[name] = np.array([result.score for result in results])
        judged = judge(scores[name], accuracies, seed)
        figures.append({"method": name, **judged, "ms_per_arch": milliseconds})
        named = [replace(result, arch=arch) for result, arch in zip(results, archs, strict=True)]
        warnings += warnings_about(scorer, named)
        if missing := ", ".join(kind for kind in NAMES if judged[f"{kind}_interval"] is None):
            warnings.append(
                f"{name}: too few differing scores and accuracies for {missing}, "
                "or for its interval."
            )
    frame = pd.DataFrame({"arch": archs, "accuracy": accuracies} | scores)
    return figures, frame, list(dict.fromkeys(warnings))


def _distinct(method: Any) -> list[Any]:
    several = method if isinstance(method, Sequence) and not isinstance(method, str) else [method]
    if not several:
        raise InputError("Give at least one method.")
    spelt = (one.lower() if isinstance(one, str) and ":" not in one else one for one in several)
    return list(dict.fromkeys(spelt))


def _scorers(methods: list[Any], calibration: Any = None, **options: Any) -> list[Scorer]:
    """A calibration goes to the methods that it is for, so that baselines can stand beside them."""
    fitted, errors = [], []
    for method in map(get_method, methods):
        try:
            fitted.append(calibration and load_calibration(calibration, method))
        except InputError as error:
            fitted.append(None)
            errors.append(error)
    if len(errors) == len(methods):
        raise errors[0]
    pairs = zip(methods, fitted, strict=True)
    return [Scorer(method=method, calibration=own, **options) for method, own in pairs]


def _settings(scorer: Scorer, options: dict[str, Any]) -> dict[str, Any]:
    """Without those that differ by method, or with them as they were given."""
    texts = {key: value for key, value in options.items() if isinstance(value, str | os.PathLike)}
    defaults = {"split": "train", "store": None, "scheduler": None, "calibration": None}
    given = {name: options.get(name) for name in ("inits", "samples", "image_size")}
    own = ("method", "method_version", "images_digest", "calibration_digest")
    settings = settings_of(scorer, defaults | texts, **given)
    return {name: value for name, value in settings.items() if name not in own}


def _flat(figures: dict[str, Any]) -> dict[str, Any]:
    row = dict(figures)
    for name in NAMES:
        row[f"{name}_low"], row[f"{name}_high"] = row.pop(f"{name}_interval") or (None, None)
    return row


def scores_path(out: Path | None) -> Path | None:
    """A CSV holds one table, so the networks' scores get a file of their own."""
    return out.with_suffix(f".scores{out.suffix}") if out and out.suffix.lower() == ".csv" else None


def _figure(evaluation: Evaluation, stand_ins: dict[str, str]) -> Any:
    """One panel a method. Scores are drawn by rank, since their scales have nothing in common."""
    from matplotlib.figure import Figure

    truth, accuracies = evaluation.truth, evaluation.scores["accuracy"].to_numpy()
    label = f"{truth['task']} accuracy, %" if truth["percent"] else "trained result"
    label = label.removeprefix("data ") + " (\N{BLACK DOWN-POINTING TRIANGLE} lower still)"
    across = min(len(evaluation.figures), PANELS_ACROSS)
    down = math.ceil(len(evaluation.figures) / across)
    figure = Figure(figsize=(1 + 3.6 * across, 3.6 * down), layout="constrained")
    # A few untrainable networks would squeeze all the others into a line.
    lowest, highest = np.quantile(accuracies, 0.05), accuracies.max()
    is_low, margin = accuracies < lowest, 0.03 * (highest - lowest) or 1
    dots: dict = {"s": min(20, 2 + 4000 / len(accuracies)), "linewidths": 0, "rasterized": True}
    for place, row in enumerate(evaluation.figures):
        axes, name = figure.add_subplot(down, across, place + 1), row["method"]
        percentiles = 100 * ranks(evaluation.scores[name]) / len(accuracies)
        axes.scatter(percentiles[~is_low], accuracies[~is_low], alpha=0.5, **dots)
        axes.scatter(percentiles[is_low], np.full(is_low.sum(), lowest), marker="v", **dots)
        title = f"{printable(stand_ins.get(name, name))}: Spearman {row['spearman']:.3f}"
        axes.set_title(title, parse_math=False)
        axes.set(xlabel="score, percentile", ylim=(lowest - margin, highest + margin))
        if place % across == 0:
            axes.set_ylabel(label, parse_math=False)
    split = "the table's results" if truth["split"] in stand_ins else printable(truth["split"])
    figure.supxlabel(f"Against: {split}", fontsize=9, parse_math=False)
    return figure
