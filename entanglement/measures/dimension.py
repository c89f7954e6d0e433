"""Intrinsic dimension as scikit-dimension defines it, made safe on copies and on large sets.

The three default estimators are computed here, and tested against scikit-dimension. On 2,000
CIFAR-10 images they take about 2 CPU-seconds, and over 10 there with its import and compilation.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse.linalg import eigsh

from entanglement.common import check_choice
from entanglement.measures.fisher import CONDITION_NUMBER, fisher_dimension
from entanglement.measures.products import squared_distances
from entanglement.measures.sampling import copy_groups

MAX_ROWS = 2000  # several estimators build an n x n matrix
MIN_ROWS = 25
NEIGHBOURS = 20
TWO_NN_KEPT = 0.9
COMPONENTS = 32
MIND_CAP = 10  # scikit-dimension's own ceiling on MiND_ML


class _Cloud:
    """Distinct points, with what the estimators share."""

    def __init__(self, points: np.ndarray, seed: int, mind_cap: int) -> None:
        self.points, self.seed, self.mind_cap = points, seed, mind_cap

    @cached_property
    def squares(self) -> np.ndarray:
        return squared_distances(self.points)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """Each point's distances to its nearest others, in rising order."""
        nearest = np.argpartition(self.squares, NEIGHBOURS)[:, : NEIGHBOURS + 1]
        # Taken again from the differences, since the product's rounding would break ties.
        gaps = (self.points[rows] - self.points[row] for row, rows in enumerate(nearest))
        return np.sqrt(np.sort([np.vecdot(gap, gap) for gap in gaps])[:, 1:])

    def mle(self) -> float:
        """Levina and Bickel's estimate, averaged over its inverses."""
        return (NEIGHBOURS - 1) / np.log(self.neighbours[:, -1:] / self.neighbours).sum(1).mean()

    def two_nn(self) -> float:
        """Facco's: the ratio of the two nearest distances follows a Pareto law of this exponent."""
        count, kept = len(self.points), int(TWO_NN_KEPT * len(self.points))
        ratios = np.sort(np.log(self.neighbours[:, 1] / self.neighbours[:, 0]))[:kept]
        return ratios @ -np.log1p(-np.arange(1, kept + 1) / count) / (ratios @ ratios)

    def fisher_s(self) -> float:
        return float(fisher_dimension(torch.from_numpy(self._leading_components())))

    def _leading_components(self) -> np.ndarray:
        """FisherS reads only the principal components near the first, and those are cheaper."""
        if min(self.points.shape) < 10 * COMPONENTS:
            return self.points
        means = self.squares.mean(axis=0)
        gram = (means + means[:, None] - means.mean() - self.squares) / 2
        start = np.random.default_rng(0).normal(size=len(gram))
        variances, axes = eigsh(gram, COMPONENTS, v0=start)
        has_them_all = variances.min() < variances.max() / CONDITION_NUMBER
        return axes * np.sqrt(np.abs(variances)) if has_them_all else self.points

    def by_library(self, name: str, **options: Any) -> float:
        # scikit-dimension silences every warning on import, and warns where we return NaN.
        with warnings.catch_warnings(action="ignore"):
            import skdim

            # It wants two columns; one of zeros moves no point.
            points = np.pad(self.points, ((0, 0), (0, self.points.shape[1] == 1)))
            try:
                return np.ravel(getattr(skdim.id, name)(**options).fit(points).dimension_)[0]
            except (ValueError, IndexError):  # its ways of saying that the sample is degenerate
                return math.nan


_ESTIMATORS: dict[str, Callable[[_Cloud], float]] = {
    "fisher_s": _Cloud.fisher_s,
    "corr_int": lambda cloud: cloud.by_library("CorrInt"),
    "knn": lambda cloud: cloud.by_library("KNN", random_state=cloud.seed),
    "lpca": lambda cloud: cloud.by_library("lPCA"),
    "mada": lambda cloud: cloud.by_library("MADA"),
    "mind_mlk": lambda cloud: cloud.by_library("MiND_ML", ver="MLk", D=cloud.mind_cap),
    "mind_mli": lambda cloud: cloud.by_library("MiND_ML", ver="MLi", D=cloud.mind_cap),
    "mle": _Cloud.mle,
    "mom": lambda cloud: cloud.by_library("MOM"),
    "two_nn": _Cloud.two_nn,
}
ESTIMATORS = tuple(_ESTIMATORS)


def estimate_dimensions(
    X: np.ndarray, estimators: Iterable[str], seed: int = 0, *, mind_cap: int = MIND_CAP
) -> dict[str, float]:
    """The intrinsic dimension of the rows of ``X`` by some of ``ESTIMATORS``; NaN if unusable.

    On at most ``MAX_ROWS`` distinct rows these are scikit-dimension's values at its defaults.
    MiND_ML stops at ``mind_cap``.
    """
    names = [check_choice("estimator", name, ESTIMATORS) for name in estimators]
    X = np.asarray(X).reshape(len(X), -1)
    # One repeated row is enough to make MLE 0, so copies go first.
    rows: Any = np.unique(copy_groups(X), return_index=True)[1] if np.isfinite(X).all() else []
    if len(rows) < MIN_ROWS:
        return dict.fromkeys(names, math.nan)
    if len(rows) > MAX_ROWS:
        rows = np.random.default_rng(seed).choice(rows, MAX_ROWS, replace=False)
    cloud = _Cloud(X[np.sort(rows)].astype(np.float64), seed, mind_cap)
    with np.errstate(all="ignore"):
        values = {name: float(_ESTIMATORS[name](cloud)) for name in names}
    return {name: value if 0 < value < math.inf else math.nan for name, value in values.items()}
