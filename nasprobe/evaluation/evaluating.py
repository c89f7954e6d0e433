"""How well methods rank networks whose trained accuracies are known."""

import os
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from warnings import catch_warnings, simplefilter

import numpy as np
import pandas as pd

from entanglement.common import (
    PLOT_SUFFIXES,
    RESULT_SUFFIXES,
    VERSION,
    InputError,
    check_integer,
    checked_output,
    write_result,
)
from entanglement.data import resolve_data_dir
from nasprobe.caveats import warnings_about
from nasprobe.evaluation.agreement import CORRELATIONS, judge
from nasprobe.evaluation.truth import Truth, load_truth
from nasprobe.evaluation.truth.loading import Source
from nasprobe.inputs.tasks import DATA, get_task
from nasprobe.methods import Method, get_method
from nasprobe.methods.calibration import load_calibration
from nasprobe.result import NetworkWarning
from nasprobe.running.store import StoreWarning
from nasprobe.scorer import Scorer
from nasprobe.spaces import get_space
from nasprobe.spaces.nb201 import NasBench201

NAMES = [correlation.__name__ for correlation in CORRELATIONS]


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
    table = _in_percent(load_truth(truth, task, options.get("data_dir"), metric))
    for path in filter(None, (out, scores_path(out))):
        checked_output(path, RESULT_SUFFIXES, [*inputs, table.source])  # it may be in data_dir
    options["space"] = options.get("space") or table.likely_space
    with _quietly():
        scorers = _scorers(methods, **options)
    first, rows = scorers[0], list(range(len(table.archs)))
    if sample and sample < len(rows):
        rows = random.Random(first.protocol.seed).sample(rows, sample)
    networks, warnings = table.networks(first.space, rows)

    accuracies, figures, scores = table.accuracies[rows], [], {}
    for scorer in scorers:
        name, start = scorer.method.name, time.perf_counter()
        if name in scores:
            raise InputError(f"Two of the methods are named {name!r}. Rename one of them.")
        with _quietly():
            found = scorer.measure_many(networks)
        timing = {"ms_per_arch": 1000 * (time.perf_counter() - start) / len(rows)}
        scores[name] = np.array([result.score for result in found])
        judged = judge(scores[name], accuracies, first.protocol.seed)
        figures.append({"method": name} | judged | timing)
        named = [
            replace(each, arch=table.archs[row]) for each, row in zip(found, rows, strict=True)
        ]
        warnings += warnings_about(scorer, named) + _undefined(figures[-1])

    source = {"source": table.source, "task": first.protocol.task.name, "split": table.split}
    given = {
        "truth": truth if isinstance(truth, str | os.PathLike) else None,
        "metric": metric,
        "methods": [getattr(each, "name", each) for each in methods],
        "sample": sample,
    }
    evaluation = Evaluation(
        figures,
        pd.DataFrame({"arch": [table.archs[row] for row in rows], "accuracy": accuracies} | scores),
        source | {"percent": table.is_accuracy},
        _settings(first, options) | given,
        list(dict.fromkeys(warnings)),
    )
    _write(evaluation, out, plot)
    return evaluation


def _distinct(method: Any) -> list[Any]:
    several = method if isinstance(method, Sequence) and not isinstance(method, str) else [method]
    if not several:
        raise InputError("Give at least one method.")
    spelt = (
        each.lower() if isinstance(each, str) and ":" not in each else each for each in several
    )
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
    return [Scorer(method=method, calibration=each, **options) for method, each in pairs]


@contextmanager
def _quietly() -> Iterator[None]:
    """These warnings are kept with the evaluation's own."""
    with catch_warnings():
        simplefilter("ignore", NetworkWarning)
        simplefilter("ignore", StoreWarning)
        yield


def _in_percent(table: Truth) -> Truth:
    """Accuracies are given in percent. Any other metric stays as it is."""
    values = table.accuracies
    outside = np.flatnonzero((values < 0) | (values > 100))
    if not table.is_accuracy or 2 * len(outside) > len(values):
        return replace(table, is_accuracy=False)
    if len(outside):
        note = f"{table.place(outside[0])}: {values[outside[0]]:g} is no percentage. Is it a slip?"
        return replace(table, is_accuracy=False, warnings=(*table.warnings, note))
    if values.max() <= 1:
        note = f"No accuracy in {table.source} is above 1, so they were read as fractions."
        return replace(table, accuracies=100 * values, warnings=(*table.warnings, note))
    return table


def _settings(scorer: Scorer, options: dict[str, Any]) -> dict[str, Any]:
    protocol = scorer.protocol
    plain = {name: each for name, each in options.items() if isinstance(each, str | os.PathLike)}
    own = ("method", "method_version", "images_digest", "calibration_digest")
    return {
        "version": VERSION,
        **{"split": "train", "store": None, "scheduler": None, "calibration": None} | plain,
        **{name: value for name, value in scorer.settings.items() if name not in own},
        **({"space": plain["space"]} if ":" in str(plain.get("space")) else {}),
        # These differ by method: as given, they repeat the run.
        **{name: options.get(name) for name in ("inits", "samples", "image_size")},
        "dataset": None if protocol.data.is_stand_in else protocol.data.name,
        "data_dir": resolve_data_dir(options.get("data_dir")),
        "device": protocol.device,
        "jobs": protocol.jobs,
    }


def _undefined(figures: dict[str, Any]) -> list[str]:
    missing = [name for name in NAMES if figures[f"{name}_interval"] is None]
    if not missing:
        return []
    return [
        f"{figures['method']}: too few differing scores and accuracies for {', '.join(missing)}, "
        "or for its interval."
    ]


def _flat(figures: dict[str, Any]) -> dict[str, Any]:
    row = dict(figures)
    for name in NAMES:
        row[f"{name}_low"], row[f"{name}_high"] = row.pop(f"{name}_interval") or (None, None)
    return row


def scores_path(out: Path | None) -> Path | None:
    """A CSV holds one table, so the networks' scores get a file of their own."""
    return out.with_suffix(f".scores{out.suffix}") if out and out.suffix.lower() == ".csv" else None


def _write(evaluation: Evaluation, out: Path | None, plot: Path | None) -> None:
    truth = evaluation.truth
    source = {name: truth[name] for name in ("task", "split")}
    if out:
        scores = evaluation.scores.to_dict("records")
        figures = (_flat(each) | source for each in evaluation.figures)
        write_result(out, evaluation.to_dict() | {"scores": scores}, figures)
        write_result(scores_path(out), None, scores)
    if plot:
        from nasprobe.evaluation.plots import plot_scores

        plot_scores(plot, evaluation.scores, truth)
