"""Intervals of a test score, which count independent units and not rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Z_95 = 1.96
MOST_BLOCKS, PERIODS = 100, 8
# A drift that one period is too short to show can still lower the next one's score. This much more
# room below was set on other seeds than those of benchmarks/honest_splits.py.
HIDDEN_FALL = 1.5
SHARES = ("accuracy", "balanced_accuracy", "f1", "precision", "recall", "jaccard", "roc_auc")
SHARES_EXPLAINED = ("r2", "explained_variance", "d2_")


class Units(NamedTuple):
    """A number for each test row, which dependent rows share. Periods are numbered ``in_time``."""

    codes: np.ndarray
    in_time: bool = False

    @property
    def size(self) -> int:
        return len(np.unique(self.codes))


def wilson_interval(share: float, count: float, quantile: float = Z_95) -> tuple[float, float]:
    """Wilson's interval for a share seen in ``count`` trials, by default at 95%.

    SciPy's takes only whole counts, which repeats and ties don't give, and costs 0.8 ms a call.
    """
    pull = quantile**2 / count
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return float(min(max(low, 0), share)), float(max(min(high, 1), share))


def score_interval(
    score: Callable[[np.ndarray], float], units: Units, metric: str = "", confidence: float = 0.95
) -> tuple[float, float]:
    """Where the score on fresh data lies, by a jackknife that leaves out one unit at a time.

    Args:
        score: The score on some of the test rows, given by position. It is called up to about a
            hundred times, so it should look up predictions and not make them. For a lead over
            another model, return the difference of the two scores.
        metric: The scikit-learn scorer's name, which tells the score's bounds.

    In time, it is the interval of the next period of the same length, and a score that falls within
    the test period is taken to go on falling. Where one unit is all there is, the interval is all
    that the metric allows, and an end may be infinite.

    >>> hits = np.repeat([1, 1, 1, 0], 25)
    >>> def accuracy(rows): return hits[rows].mean()
    >>> np.round(score_interval(accuracy, Units(np.arange(100)), "accuracy"), 2)
    array([0.66, 0.82])
    >>> np.round(score_interval(accuracy, Units(np.arange(100) // 5), "accuracy"), 2)
    array([0.51, 0.9 ])
    """
    from scipy.stats import norm, t

    rows, count, tail = np.arange(len(units.codes)), units.size, (1 + confidence) / 2
    is_share = metric.startswith((*SHARES, "average_precision"))
    best = 1 if is_share or metric.startswith(SHARES_EXPLAINED) else np.inf
    best, worst = 0 if metric.startswith("neg_") else best, 0 if is_share else -np.inf
    value = score(rows)
    if metric == "accuracy" and count == len(rows) and not units.in_time:
        return wilson_interval(value, count, norm.ppf(tail))
    places = np.unique(units.codes, return_inverse=True)[1]
    blocks = np.random.default_rng(0).permutation(count)[places] % MOST_BLOCKS
    partial = [_tried(score, rows[blocks != block]) for block in range(blocks.max() + 1)]
    known = np.array(partial)[np.isfinite(partial)]
    if len(known) < 2:
        return float(worst), float(best)
    error, quantile = np.sqrt((len(known) - 1) * known.var()), t.ppf(tail, len(known) - 1)
    error *= np.sqrt(1 + units.in_time)  # the period to come has luck of its own
    if is_share:
        # Korn and Graubard's effective size. A perfect score shows no spread, and counts the units.
        spread = value * (1 - value)
        effective = min(len(rows), spread / error**2) if spread and error else count
        low, high = wilson_interval(value, effective, quantile if spread else norm.ppf(tail))
    elif np.isfinite(best) and value < best:  # a loss is skewed, and its logarithm much less
        factor = np.exp(min(quantile * error / (best - value), 50))
        low, high = best - (best - value) * factor, best - (best - value) / factor
    else:
        low, high = value - quantile * error, value + quantile * error
    if units.in_time:
        is_late = places >= count / 2
        low = value - HIDDEN_FALL * (value - low)
        low += np.fmin(0, _tried(score, rows[is_late]) - _tried(score, rows[~is_late]))
    return float(max(low, worst)), float(min(high, best))


def _tried(score: Callable[[np.ndarray], float], rows: np.ndarray) -> float:
    try:
        return score(rows) if len(rows) else np.nan
    except ValueError:  # such as an area under a curve, of rows that lack a class
        return np.nan
