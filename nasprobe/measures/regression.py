"""Gaussian process regression for a few dozen points, averaged over its hyperparameters."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SIGNALS = (0.3, 1.0)
NOISES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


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
