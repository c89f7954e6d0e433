"""How well scores rank architectures whose trained accuracies are known."""

import math
from collections.abc import Sequence

import numpy as np

BOOTSTRAP_SAMPLES = 200
MIN_PAIRS = 3


def ranks(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """From 1, with ties at their mean, as by SciPy, whose import a score must not wait for."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]


def standard_ranks(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """With a mean of 0 and, unless they are all equal, a variance of 1."""
    ranked = ranks(values)
    return (ranked - ranked.mean()) / (ranked.std() or 1)


def spearman(scores: np.ndarray, accuracies: np.ndarray) -> float:
    """NaN for fewer than three pairs, or where either side is constant."""
    if not _vary(scores, accuracies):
        return math.nan
    return float(np.corrcoef(ranks(scores), ranks(accuracies))[1, 0])


def kendall(scores: np.ndarray, accuracies: np.ndarray) -> float:
    from scipy.stats import kendalltau

    return float(kendalltau(scores, accuracies)[0]) if _vary(scores, accuracies) else math.nan


def spearman_top_decile(scores: np.ndarray, accuracies: np.ndarray) -> float:
    """Among the tenth with the highest accuracy: the same architectures for every method."""
    best = accuracies >= np.quantile(accuracies, 0.9)
    return spearman(scores[best], accuracies[best])


def top_accuracy(scores: np.ndarray, accuracies: np.ndarray, count: int) -> float:
    """The mean accuracy of the ``count`` best scores, with ties broken at random on average."""
    count = min(count, len(scores))
    last = np.sort(scores)[-count]
    above = accuracies[scores > last]
    return float(above.sum() + (count - len(above)) * accuracies[scores == last].mean()) / count


CORRELATIONS = spearman, kendall, spearman_top_decile


def judge(scores: np.ndarray, accuracies: np.ndarray, seed: int) -> dict[str, object]:
    """Signed correlations with 95% bootstrap intervals, and the accuracy of the picks."""
    figures: dict[str, object] = {"n": len(scores)}
    for correlation in CORRELATIONS:
        figures[correlation.__name__] = correlation(scores, accuracies)
    figures["top1_accuracy"] = top_accuracy(scores, accuracies, 1)
    figures["top10_accuracy"] = top_accuracy(scores, accuracies, 10)
    rng = np.random.default_rng(seed)
    resampled = [
        [correlation(scores[rows], accuracies[rows]) for correlation in CORRELATIONS]
        for rows in rng.integers(len(scores), size=(BOOTSTRAP_SAMPLES, len(scores)))
    ]
    for correlation, values in zip(CORRELATIONS, np.array(resampled).T, strict=True):
        defined = values[np.isfinite(values)]
        is_usable = 2 * len(defined) > len(values)
        interval = np.quantile(defined, [0.025, 0.975]).tolist() if is_usable else None
        figures[f"{correlation.__name__}_interval"] = interval
    return figures


def _vary(scores: np.ndarray, accuracies: np.ndarray) -> bool:
    return bool(len(scores) >= MIN_PAIRS and np.ptp(scores) and np.ptp(accuracies))
