"""The mathematics of learning curves: where one meets a target, or would if it went on."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from entanglement.common import InputError

CONFIDENCE = 0.9
QUANTILES = ((1 - CONFIDENCE) / 2, 0.5, (1 + CONFIDENCE) / 2)
DRAWS = 2000
# These were chosen on the tuning sets of benchmarks/samples_forecast.py.
FITTED_SIZES = 5
SLOPE, SLOPE_SPREAD = 0.2, 0.15  # the prior on the slope of log error against log size
DECAY = 0.05  # the prior mean of the rate at which that slope flattens
MISFIT = 0.3  # a real curve strays from the law by this share of its fall
WOBBLE = 0.9  # and, for each halving back, by this share of the test samples' luck
DRIFT = 0.35  # the slope to come strays by this share from the slope so far


def check_target(target: object) -> float:
    if isinstance(target, numbers.Real) and not isinstance(target, bool) and 0 < float(target) <= 1:
        return float(target)
    raise InputError(
        f"The target must be a score above 0 and at most 1, not {target!r}. For 90%, give 0.9."
    )


def stratified_order(y: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A shuffle whose every prefix has the class shares of ``y``, and has each class if it can."""
    position = np.empty(len(y))
    for code in np.unique(y):
        rows = generator.permutation(np.flatnonzero(y == code))
        position[rows] = (np.arange(len(rows)) + generator.random(len(rows))) / len(rows)
        position[rows[0]] -= 1
    return np.argsort(position)


def halvings(largest: int, smallest: int) -> list[int]:
    """``largest`` and its halves down to ``smallest``, in rising order."""
    sizes = [largest >> shift for shift in reversed(range(largest.bit_length()))]
    return [size for size in sizes if size >= smallest]


def crossing(sizes: Sequence[int], accuracy: Sequence[float], target: float) -> float:
    """The size at which the curve meets ``target``, interpolated in log size; ``inf`` if never.

    One lucky point does not count: the next size, if there is one, must meet the target too.

    >>> crossing([10, 40], [0.5, 1.0], 0.75)
    20.0
    """
    for index, size in enumerate(sizes):
        if min(accuracy[index : index + 2]) < target:
            continue
        if index == 0:
            return float(size)
        share = (target - accuracy[index - 1]) / (accuracy[index] - accuracy[index - 1])
        return float(sizes[index - 1] * (size / sizes[index - 1]) ** share)
    return math.inf


def plausible_curves(
    accuracy: np.ndarray, tested: float, generator: np.random.Generator
) -> np.ndarray:
    """Draws of the true mean curve, given ``accuracy[size, repeat]`` on ``tested`` samples in all.

    The repeats' spread enters as a multivariate t. The luck of the test samples is binomial, and
    moves all sizes together since they are tested on the same samples.
    """
    repeats = accuracy.shape[1]
    mean = accuracy.mean(axis=1)
    spread = generator.normal(size=(DRAWS, repeats)) @ (accuracy.T - mean)
    spread /= np.sqrt(repeats * generator.chisquare(repeats - 1, (DRAWS, 1)))
    luck = generator.normal(size=(DRAWS, 1)) * np.sqrt(np.abs(mean * (1 - mean)) / tested)
    return mean + spread + luck


def effective_tests(score: np.ndarray, test_size: int, tested: int) -> float:
    """How many right-or-wrong answers would be as noisy as ``score[size, repeat]`` is.

    A metric that rests on a rare class is far noisier than an accuracy on the same samples.
    """
    last = score[-2:]
    binomial = np.abs(last.mean(axis=1) * (1 - last.mean(axis=1))).mean() / test_size
    observed = last.var(axis=1, ddof=1).mean()
    return tested * binomial / observed if observed > binomial > 0 else tested


@dataclass(frozen=True)
class Trends:
    """Draws of the true curve: its accuracy at the measured ``sizes``, and how it goes on.

    Past them the error falls from ``error`` as a power of the size, whose exponent starts at
    ``slope`` and itself falls as ``size ** -decay``. So a curve may go on falling, or level off.
    """

    sizes: Sequence[int]
    measured: np.ndarray
    error: np.ndarray
    slope: np.ndarray
    decay: np.ndarray

    def accuracy_at(self, size: float) -> np.ndarray:
        return 1 - self.error * np.exp(-self.slope * _fall(size / self.sizes[-1], self.decay))

    def size_for(self, target: float) -> np.ndarray:
        """The size at which each draw meets ``target``; ``inf`` where it levels off below."""
        within = np.array([crossing(self.sizes, curve, target) for curve in self.measured.tolist()])
        with np.errstate(divide="ignore", over="ignore"):
            fall = np.log(self.error / np.float64(1 - target)) / self.slope
            beyond = self.sizes[-1] * np.maximum(1 - self.decay * fall, 0) ** (-1 / self.decay)
        return np.minimum(within, np.maximum(beyond, self.sizes[-1] + 1))


def fit_trends(
    sizes: Sequence[int], accuracy: np.ndarray, tested: float, generator: np.random.Generator
) -> Trends:
    """Posterior draws, given ``accuracy[size, repeat]`` on ``tested`` samples in all.

    Each draw goes on from its own last point, so an unlucky curve also crosses late.
    """
    measured = plausible_curves(accuracy, tested, generator)
    # No mistake among n samples leaves room for an error of about 1 / n.
    least = generator.exponential(1 / tested, DRAWS)
    error = np.clip(1 - measured[:, -1], least, max(1, 1 - accuracy.min()))
    slope, decay = _slopes(sizes[-FITTED_SIZES:], accuracy[-FITTED_SIZES:], tested, generator)
    slope *= np.maximum(generator.normal(1, DRIFT, DRAWS), 1e-3)
    return Trends(sizes, measured, error, slope, decay)


def _slopes(
    sizes: Sequence[int], accuracy: np.ndarray, tested: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Given a decay, log error is linear in the slope: a weighted regression for each draw."""
    error = np.maximum(1 - accuracy.mean(axis=1), 0.5 / tested)
    # What a repeat gains at every size is the luck of its test set, and tilts nothing.
    scatter = (accuracy - accuracy.mean(axis=1, keepdims=True)) / error[:, None]
    noise = (scatter - scatter.mean(axis=0)).var(axis=1, ddof=1).mean() / accuracy.shape[1]
    misfit = MISFIT * np.log(error / error[-1])
    luck = np.sqrt(max(1 - error[-1], 0.1) / error[-1] / tested)  # as a share of the error
    weight = 1 / (noise + misfit**2 + np.square(WOBBLE * luck * np.arange(len(sizes), 0, -1)))

    decay = generator.exponential(DECAY, DRAWS)
    fall = _fall(np.divide(sizes, sizes[-1])[:, None], decay)
    fall -= np.average(fall, axis=0, weights=weight)
    precision = weight @ fall**2 + SLOPE_SPREAD**-2
    slope = (SLOPE * SLOPE_SPREAD**-2 - weight * np.log(error) @ fall) / precision
    evidence = softmax((slope**2 * precision - np.log(precision)) / 2)
    kept = generator.choice(DRAWS, DRAWS, p=evidence)
    drawn = generator.normal(slope[kept], precision[kept] ** -0.5)
    return np.maximum(drawn, 1e-6), decay[kept]  # more data does no harm


def _fall(ratio: float | np.ndarray, decay: np.ndarray) -> np.ndarray:
    """How far log error falls, for each unit of slope, over this ratio of sizes."""
    return (1 - ratio**-decay) / decay
