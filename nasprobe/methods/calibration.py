"""A score that has learnt from a few trained networks. docs/method.md gives the method."""

import hashlib
import itertools
import json
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from entanglement.common import InputError, checked_output, plain, to_json, user_path, write_text
from nasprobe.measures.agreement import spearman, standard_ranks
from nasprobe.methods.method import Method
from nasprobe.result import Result

FORMAT = 2
MIN_RESULTS, MAX_RESULTS = 5, 2000
MIN_CALIBRATED = 3  # the fewest for a search's own fit, which reports no figures
SHARED: dict[Any, str] = {"screen": "geometry"}
MAX_BYTES = 50_000_000
PRIOR_SLOPES = 0.55, 0.8, 1.0  # how well the general score may correlate with accuracy
# Most statistics are logarithms. One whose spread is far below this can explain little, though
# among a few networks it may well follow the results by chance.
TELLING_SPREAD = 0.5
TRUSTED = 0.1  # the least that a correlation's 95% interval must clear
# The Gaussian process is averaged over these.
SIGNALS = (0.3, 1.0)
NOISES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
LABEL_TERM = "label_term"
SUMMARY_TERMS = ("isotropy", "capacity", "linearity", "instability", "size", "dimension")


@dataclass(frozen=True, eq=False)
class Calibration:
    """What was learnt from ``n`` trained networks, under the scorer's ``settings``."""

    n: int
    spearman: float | None
    """Of each network's accuracy with its score from a fit that left it out."""
    spearman_before: float | None
    spearman_flops: float | None
    settings: dict[str, Any] = field(repr=False)
    names: list[str] = field(repr=False)
    scaling: np.ndarray = field(repr=False)
    slopes: np.ndarray = field(repr=False)
    points: np.ndarray = field(repr=False)
    bumps: np.ndarray = field(repr=False)
    archs: tuple[str, ...] = field(default=(), repr=False)
    """The names of the networks that were given, also of those that have no score."""
    accuracies: tuple[float, ...] = field(default=(), repr=False)
    """Their results. Both are empty in a file of format 1."""
    path: str | None = field(default=None, repr=False)
    """The file that it was read from."""

    @property
    def is_trusted(self) -> bool:
        """Whether the fit, the general score or the multiply-adds clearly rank these networks."""
        figures = self.spearman, self.spearman_before, self.spearman_flops
        best = max(filter(None, figures), default=0.0)
        margin = 1.96 * math.sqrt(1.06 / max(self.n - 3, 1))  # of Fisher's z, for ranks
        return best > math.tanh(math.atanh(TRUSTED) + margin)

    @property
    def warnings(self) -> list[str]:
        doubt = (
            f"None of the calibrated score, the general score and the multiply-adds can be "
            f"trusted here: on these {self.n} results, none ranks clearly better than chance. "
            "Give more results, or train the candidates."
        )
        return [] if self.is_trusted else [doubt]

    def is_outdated(self, method: Method) -> bool:
        return self.settings["method_version"] != method.version

    def check_version(self, method: Method) -> None:
        """One that was fitted to another version of the method opens, but can't score."""
        if self.is_outdated(method):
            ranked = "" if self.spearman is None else f", which it ranked at {self.spearman:.2f},"
            raise InputError(
                f"The calibration was fitted to {self.n} networks{ranked} under version "
                f"{self.settings['method_version']} of {self.settings['method']}, and can't score "
                f"under version {method.version}. {self._remedy()}"
            )

    def _remedy(self) -> str:
        made, truth, out = self.settings, "RESULTS.csv", self.path or "calibration.json"
        if self.archs and not (self.path and made.get("is_named")):
            return "Give the same networks to Scorer.calibrate, with its `accuracies`."
        if self.archs:
            truth, out = out, "refitted.json"
        words = ["nasprobe", "calibrate", "--truth", truth, "--method", made["method"]]
        if not made["reads_layers"] or made.get("space") != "nb201":  # modules are of no space
            words += ["--space", made.get("space"), "--task", made.get("task")]
        if made.get("input_shape"):
            words += ["--input-shape", ",".join(map(str, made["input_shape"]))]
        words += ["--seed", made.get("seed", 0), "--out", out]
        return (
            "Remake it from the same results, and add the --dataset that you gave then: "
            + shlex.join(map(str, words))
        )

    def scores(self, results: Sequence[Result]) -> np.ndarray:
        """In standard deviations of the accuracies' ranks, about their middle."""
        return self.predict([statistics_of(result) for result in results])

    def predict(self, rows: Sequence[Mapping[str, float]]) -> np.ndarray:
        if rows and ("log_layers" in rows[0]) != self.settings["reads_layers"]:
            raise InputError(
                "A calibration of NAS-Bench cells does not apply to modules or to other spaces, "
                "nor the reverse. Calibrate on networks of the kind that you want to score."
            )
        table = _table(rows, self.names)
        # `screen` lacks the labels' term. Each of the two methods gets the score that was fitted.
        terms = _table(rows, [LABEL_TERM])[:, 0]
        if LABEL_TERM in self.names:
            table[np.isnan(terms), 0] += self.scaling[0, self.names.index(LABEL_TERM)]
        else:
            table[:, 0] -= np.nan_to_num(terms)
        points = _scaled(table, self.scaling)
        return points @ self.slopes + similarity(points, self.points) @ self.bumps

    @cached_property
    def digest(self) -> str:
        learnt = plain([self.names, self.scaling, self.slopes, self.points, self.bumps])
        return hashlib.sha256(json.dumps(learnt).encode()).hexdigest()[:32]

    def save(self, path: str | os.PathLike) -> None:
        """Write the JSON file that ``Scorer(calibration=path)`` reads."""
        checked_output(path, [".json"])
        saved = {name: value for name, value in plain(self).items() if name != "path"}
        write_text(user_path(path), to_json({"format": FORMAT, **saved}) + "\n")


def load_calibration(source: Any, method: Method) -> Calibration:
    """A method and its cheap part share their statistics, and so their calibrations."""
    fitted = source if isinstance(source, Calibration) else read_calibration(source)
    name = fitted.settings.get("method")
    if SHARED.get(name, name) != SHARED.get(method.name, method.name):
        raise InputError(
            f"The calibration is of {name}, not of {method.name}. Use that method, or calibrate "
            "again."
        )
    return fitted


def checked_accuracies(accuracies: Any) -> np.ndarray:
    try:
        values = np.array([float(value) for value in accuracies])
    except (TypeError, ValueError) as error:
        raise InputError(f"accuracies must be a number for each network ({error}).") from error
    if not np.isfinite(values).all():
        raise InputError(
            f"Accuracy number {np.isfinite(values).argmin()} (from 0) is not finite. Leave that "
            "network out, or give it the worst value."
        )
    if not MIN_RESULTS <= len(values) <= MAX_RESULTS:
        remedy = "Give more." if len(values) < MIN_RESULTS else "Give a sample of them."
        raise InputError(
            f"A calibration takes from {MIN_RESULTS} to {MAX_RESULTS:,} networks that have a "
            f"score, not {len(values):,}. {remedy}"
        )
    if values.min() == values.max():
        raise InputError("All the accuracies are equal, so there is no order to learn from.")
    return values


def read_calibration(source: Any) -> Calibration:
    if not isinstance(source, str | os.PathLike) or not (path := user_path(source)).is_file():
        raise InputError(f"There is no calibration {source}. Write one with nasprobe calibrate.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it has over {MAX_BYTES:,} bytes")
        saved = json.loads(path.read_bytes())
        version = int(saved["format"])
        if version <= FORMAT:
            return _from_json(saved, str(path))
    except (ValueError, LookupError, TypeError, RecursionError, OverflowError, OSError) as error:
        raise InputError(
            f"{path} is not a calibration, or is damaged ({error!r}). Write it again with "
            "nasprobe calibrate."
        ) from error
    raise InputError(
        f"{path} is a calibration of format {version}, but this nasprobe reads up to {FORMAT}. "
        "Upgrade nasprobe."
    )


def _from_json(saved: dict[str, Any], path: str) -> Calibration:
    count, names, settings = saved["n"], saved["names"], saved["settings"]
    figures = {name: saved[name] for name in ("spearman", "spearman_before", "spearman_flops")}
    shapes = {
        "scaling": (4, len(names)),
        "slopes": (len(names),),
        "points": (count, len(names)),
        "bumps": (count,),
    }
    arrays: dict[str, Any] = {name: np.asarray_chkfinite(saved[name], float) for name in shapes}
    archs, accuracies = saved.get("archs", []), saved.get("accuracies", [])
    kinds = {"method": str, "method_version": int, "reads_layers": bool}
    is_sound = {
        "n": type(count) is int and count >= MIN_CALIBRATED,
        "spearman": all(value is None or abs(value) <= 1 + 1e-9 for value in figures.values()),
        "names": type(names) is list and names[:1] == ["score"] and {*map(type, names)} == {str},
        "settings": all(type(settings[name]) is kind for name, kind in kinds.items()),
        "networks": {*map(type, settings.get("networks", ()))} <= {str},
        "archs": type(archs) is list and {*map(type, archs)} <= {str},
        "accuracies": np.asarray_chkfinite(accuracies, float).shape == (len(archs),),
        **{name: arrays[name].shape == shape for name, shape in shapes.items()},
        "spreads": (arrays["scaling"][1::2] > 0).all(),
    }
    if damaged := [name for name, is_fine in is_sound.items() if not is_fine]:
        raise ValueError(f"its {damaged[0]} can't be right")
    given: dict[str, Any] = {"archs": tuple(archs), "accuracies": tuple(map(float, accuracies))}
    return Calibration(count, settings=settings, names=names, path=path, **figures | arrays | given)


def statistics_of(summary: Result | Mapping[str, Any]) -> dict[str, float]:
    """The uncalibrated score first, then all else that is known of a result or a summary."""
    if isinstance(summary, Result):
        summary = {"score": summary.score, **summary.details, "readings": summary.readings}
    score, names = summary.get("general_score", summary["score"]), (*SUMMARY_TERMS, LABEL_TERM)
    terms = {name: summary[name] for name in names if summary.get(name) is not None}
    return {"score": score, **terms, **summary.get("readings", {})}


def fit_calibration(
    results: Sequence[Result],
    accuracies: Sequence[float] | np.ndarray,
    settings: Mapping[str, Any] | None = None,
) -> Calibration:
    """From results that are all ``ok``. With few of them it stays close to the general score."""
    rows, ranks = [statistics_of(result) for result in results], standard_ranks(accuracies)
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = _table(rows, names)
    table = np.where(np.isfinite(table), table, np.ma.masked_invalid(table).mean(0).filled(0))
    is_used = table.std(0) > 1e-6 * (1 + np.abs(table.mean(0)))
    is_used[0] = True
    names, table = list(itertools.compress(names, is_used)), table[:, is_used]
    centre, spread = table.mean(0), np.where(table.std(0) > 0, table.std(0), 1)
    tamed = np.arcsinh((table - centre) / spread)
    weights = spread / np.hypot(spread, TELLING_SPREAD)
    weights /= np.sqrt(np.mean(weights**2))
    tamed_spread = np.where(tamed.std(0) > 0, tamed.std(0), 1) / weights
    scaling = np.stack([centre, spread, tamed.mean(0), tamed_spread])
    points = np.ascontiguousarray(_scaled(table, scaling))  # as from a file, to round alike
    slopes, bumps, left_out = regress(points, ranks, np.divide(PRIOR_SLOPES, weights[0]).tolist())
    compared = left_out, table[:, 0], np.array([result.flops for result in results])
    after, before, by_flops = (plain(spearman(scores, ranks)) for scores in compared)
    kept = {**plain(settings or {}), "reads_layers": "log_layers" in rows[0]}
    return Calibration(
        len(rows), after, before, by_flops, kept, names, scaling, slopes, points, bumps
    )


def _table(rows: Sequence[Mapping[str, float]], names: Sequence[str]) -> np.ndarray:
    """An operation that a network never uses has a count of 0; any other gap is unknown."""
    gaps = [0.0 if name.startswith("uses_of_") else math.nan for name in names]
    table = [[row.get(name, gap) for name, gap in zip(names, gaps, strict=True)] for row in rows]
    return np.array(table, dtype=float).reshape(len(rows), len(names))


def _scaled(table: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """To a mean variance of 1, with outliers drawn in, and with unknown values at the middle."""
    centre, spread, tamed_centre, tamed_spread = scaling
    points = (np.arcsinh((table - centre) / spread) - tamed_centre) / tamed_spread
    return np.where(np.isfinite(points), points, 0)


class GaussianProcess(NamedTuple):
    """It predicts ``x @ slopes + similarity(x, points) @ bumps``."""

    slopes: np.ndarray
    bumps: np.ndarray
    left_out: np.ndarray
    """The prediction for each point from all the others."""


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The exponential kernel, for columns whose variances are 1 on average."""
    squares = (first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T
    return 2 * np.exp(-np.sqrt(squares.clip(0) / first.shape[1]) / 2)


def regress(points: np.ndarray, targets: np.ndarray, priors: Sequence[float]) -> GaussianProcess:
    """The kernel is half linear and half exponential.

    The prior mean is the first column of ``points``, times one of the ``priors``. Each mix of
    signal, noise and prior counts by its likelihood.
    """
    linear = points @ points.T / points.shape[1]
    values, axes = np.linalg.eigh((linear + similarity(points, points)) / 2)
    signal, noise, prior = np.array(list(itertools.product(SIGNALS, NOISES, priors))).T[..., None]
    variances = signal * values.clip(0) + noise
    residuals = targets - prior * points[:, 0]
    rotated = residuals @ axes
    duals = (rotated / variances) @ axes.T
    bumps = signal / 2 * duals
    slopes = bumps @ points / points.shape[1]
    slopes[:, :1] += prior
    # Each fit centres the others, whose mean would otherwise point away from the one left out.
    others = (residuals.sum(1, keepdims=True) - residuals) / (len(targets) - 1)
    precisions, of_ones = (1 / variances) @ (axes**2).T, (axes.sum(0) / variances) @ axes.T
    left_out = targets - duals / precisions - others * (1 - of_ones / precisions)
    likelihoods = -(rotated**2 / variances + np.log(variances)).sum(1) / 2
    weights = np.exp(likelihoods - likelihoods.max())
    return GaussianProcess(*(np.average(fits, 0, weights) for fits in (slopes, bumps, left_out)))
