"""Measure a data set's learning curve: the test score against training size."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any
from warnings import catch_warnings

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from entanglement.common.compute import resolve_device
from entanglement.common.console import progress_bar
from entanglement.common.errors import InputError, check_integer
from entanglement.common.workers import resolve_jobs, run_tasks
from entanglement.data import Dataset
from entanglement.data.labels import name_list
from entanglement.measures.copies import copy_groups
from entanglement.samples.curves import halvings, stratified_order
from entanglement.samples.learners import Learner, NetworkLearner, Splits, score_fit

MIN_CLASS_SIZE = 5
TEST_SHARE = 0.2
MAX_TEST_SIZE = 5000
MIN_SIZES = 3  # fewer show no trend
MAX_MODEL_WARNINGS = 3


@dataclass(frozen=True)
class CurvePoint:
    """The test score on ``size`` samples: the mean, and each repeat's. ``steps`` is a network's."""

    size: int
    steps: int | None
    accuracy: float
    accuracies: tuple[float, ...]


@dataclass(frozen=True)
class LearningCurve:
    """The points, smallest size first, and what they were measured on.

    ``n_tested`` counts the samples in any repeat's test set. ``baseline`` is what always naming
    the largest class would score.
    """

    points: tuple[CurvePoint, ...]
    classes: tuple[str, ...]
    n_samples: int
    n_tested: int
    baseline: float
    settings: dict[str, Any]
    warnings: tuple[str, ...]


def learning_curve(
    dataset: Dataset,
    *,
    repeats: int | None = None,
    max_size: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str | torch.device = "cpu",
    model: Any = None,
    metric: Any = "accuracy",
) -> LearningCurve:
    """Train at each size, halving from the largest, on ``repeats`` random splits.

    The cost is about proportional to ``repeats`` and to ``max_size``, the largest training size.
    """
    seed, jobs, device = check_integer("seed", seed, 0), resolve_jobs(jobs), resolve_device(device)
    if repeats is None:
        repeats = 3 if dataset.is_images and model is None else 5
    repeats = check_integer("repeats", repeats, 2)
    rows, warnings = _usable_rows(dataset, seed)
    codes, y = np.unique(dataset.y[rows], return_inverse=True)
    learner, metric, baseline = _learner(dataset, codes, y, model, metric, device)
    test_size = max(len(codes), min(int(TEST_SHARE * len(rows)), MAX_TEST_SIZE))
    largest = len(rows) - test_size
    if max_size is not None:
        max_size = check_integer("max_size", max_size, 4 * len(codes))
        largest = min(largest, max_size)
    used, tests, pools = _split(y, test_size, largest, repeats, seed)
    splits = Splits(learner.inputs(dataset, rows[used]), y[used], tests, pools, seed)
    on_a_card = device.type != "cpu" and model is None
    points, notes = _points(
        learner, splits, halvings(largest, len(codes)), 1 if on_a_card else jobs
    )
    return LearningCurve(
        points=points,
        classes=tuple(dataset.classes[code] for code in codes),
        n_samples=len(rows),
        n_tested=len(np.unique(tests)),
        baseline=baseline,
        settings={
            "metric": metric,
            "repeats": repeats,
            "max_size": max_size,
            "seed": seed,
            "device": str(device),
            "test_size": test_size,
            **learner.settings(largest),
        },
        warnings=(*dataset.warnings, *warnings, *notes),
    )


def _learner(
    dataset: Dataset,
    codes: np.ndarray,
    y: np.ndarray,
    model: Any,
    metric: Any,
    device: torch.device,
) -> tuple[Learner, str, float]:
    """The learner, its metric's name, and the score of always naming the largest class."""
    shares = np.bincount(y) / len(y)
    if model is None and metric == "accuracy":
        return NetworkLearner(dataset.X.shape[1:], device), metric, float(shares.max())
    # Late, since importing scikit-learn takes over a second.
    from entanglement.samples.estimators import EstimatorLearner, resolve_estimator, resolve_metric

    scorer = resolve_metric(metric, dataset.labels[codes])
    baseline = scorer.of_probabilities(np.tile(shares, (len(y), 1)), y)
    if model is None:
        return NetworkLearner(dataset.X.shape[1:], device, scorer), scorer.name, baseline
    return EstimatorLearner(resolve_estimator(model, dataset, codes), scorer), scorer.name, baseline


def _points(
    learner: Learner, splits: Splits, sizes: list[int], jobs: int
) -> tuple[tuple[CurvePoint, ...], list[str]]:
    """The curve from the smallest size past which every fit works, and warnings."""
    repeats = tuple(range(len(splits.tests)))
    groups = [repeats] if learner.trains_together else [(repeat,) for repeat in repeats]
    fits = [(size, group) for size in reversed(sizes) for group in groups]
    work = {(size, group): len(group) * (learner.steps(size) or size) for size, group in fits}
    scores = {}
    bar = progress_bar("Learning curve", sum(work.values()), bar_format="{l_bar}{bar}| {remaining}")
    fresh = not isinstance(learner, NetworkLearner)
    finished = run_tasks(score_fit, (learner, splits), fits, jobs, differentiates=True, fresh=fresh)
    # Fits that overlap in threads would put back each other's warning filters.
    with bar, threadpool_limits(1), catch_warnings(), closing(finished):
        for fit, found in finished:
            if found.failure and fit[0] >= sizes[-MIN_SIZES:][0]:
                raise InputError(
                    f"The model fails on {fit[0]:,} training samples: {found.failure} "
                    "Check its settings, or give it more samples."
                )
            scores[fit] = found
            bar.update(work[fit])

    # Most models warn on a handful of samples, so only what they say at the largest size counts.
    said = dict.fromkeys(text for group in groups for text in scores[sizes[-1], group].warnings)
    warnings = [f"The model warns: {text}" for text in list(said)[:MAX_MODEL_WARNINGS]]
    points = []
    for size in reversed(sizes):
        found_here = [scores[size, group] for group in groups]
        if failure := next(filter(None, (each.failure for each in found_here)), None):
            warnings.append(f"The curve starts above {size:,} samples, where it fails: {failure}")
            break
        values = tuple(value for each in found_here for value in each.values)
        points.append(CurvePoint(size, learner.steps(size), float(np.mean(values)), values))
    return tuple(reversed(points)), warnings


def _usable_rows(dataset: Dataset, seed: int) -> tuple[np.ndarray, list[str]]:
    """The distinct rows of the classes that are large enough to split."""
    rows, disputed = _one_of_each(copy_groups(dataset.X), dataset.y, seed)
    warnings = []
    if copies := len(dataset.y) - len(rows):
        warnings.append(
            f"Left out {copies:,} repeated sample(s), so that none is both trained and tested on."
        )
    if disputed:
        warnings.append(
            f"{disputed:,} sample(s) occur with more than one label. Each keeps that of one of its "
            "copies, drawn at random."
        )
    counts = np.bincount(dataset.y[rows], minlength=len(dataset.classes))
    large = counts >= MIN_CLASS_SIZE
    if large.sum() < 2:
        raise InputError(
            f"A learning curve needs two classes of at least {MIN_CLASS_SIZE} distinct samples, "
            f"and {dataset.name} has {large.sum()}. Check the labels, or add samples."
        )
    if small := [dataset.classes[code] for code in np.unique(dataset.y) if not large[code]]:
        warnings.append(
            f"Skipped {len(small)} class(es) with fewer than {MIN_CLASS_SIZE} distinct samples: "
            f"{name_list(small)}."
        )
    return rows[large[dataset.y[rows]]], warnings


def _one_of_each(groups: np.ndarray, y: np.ndarray, seed: int) -> tuple[np.ndarray, int]:
    """A row of each group, and the number of groups whose labels differ.

    Of those the row is a random one: in a table sorted by class, the first would favour one class.
    """
    first = np.unique(groups, return_index=True)[1]
    disputed = np.unique(groups[y != y[first[groups]]])
    order = np.random.default_rng(seed).permutation(len(y))
    first[disputed] = order[np.unique(groups[order], return_index=True)[1]][disputed]
    return first, len(disputed)


def _split(
    y: np.ndarray, test_size: int, largest: int, repeats: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that any repeat uses and, as places among those, each one's test set and pool."""
    orders = []
    for repeat in range(repeats):
        generator = np.random.default_rng([seed, repeat])
        test, pool = np.split(stratified_order(y, generator), [test_size])
        orders.append(np.concatenate([test, pool[stratified_order(y[pool], generator)[:largest]]]))
    used, places = np.unique(orders, return_inverse=True)
    tests, pools = np.hsplit(places.reshape(repeats, -1), [test_size])
    return used, tests, pools
