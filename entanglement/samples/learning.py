"""Measure a data set's learning curve: the test score against training size."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any
from warnings import catch_warnings

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from entanglement.common import (
    InputError,
    at_most_threads,
    check_integer,
    progress_bar,
    resolve_device,
    resolve_jobs,
    run_tasks,
)
from entanglement.data import Dataset, SplitRecord, choose_split, name_list
from entanglement.data.holdout import MAX_TEST
from entanglement.data.splitter import TEST_SHARE, Splitter
from entanglement.measures.metrics import resolve_metric
from entanglement.measures.separation import Z_95
from entanglement.samples.curves import effective_tests, halvings, stratified_order
from entanglement.samples.estimators import (
    EstimatorLearner,
    regression_baselines,
    resolve_estimator,
)
from entanglement.samples.learners import Learner, NetworkLearner, Scores, Splits, score_fit

MIN_CLASS_SIZE = 5
MIN_NUMBERS, SMALLEST_REGRESSION = 20, 4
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

    Attributes:
        n_tested: How many independent right-or-wrong answers the test samples are worth.
        baseline: What always naming the largest class, or the mean, would score.
        baselines: For numbers, the scores of simple models at the largest size.
        leaks: The columns that give the label away and were trained on.
        without_leaks: The score at the largest size without them.
        cut_short: Why the run was too short for a verdict on the data, if it was.
    """

    points: tuple[CurvePoint, ...]
    classes: tuple[str, ...]
    n_samples: int
    n_tested: float
    baseline: float
    settings: dict[str, Any]
    warnings: tuple[str, ...]
    split: SplitRecord | None = None
    baselines: dict[str, float] = field(default_factory=dict)
    leaks: tuple[str, ...] = ()
    without_leaks: float | None = None
    cut_short: str | None = None

    def draw(self, axes: Any) -> None:
        from entanglement.plots import draw_curve

        draw_curve(axes, {point.size: point.accuracies for point in self.points})


def learning_curve(
    dataset: Dataset,
    *,
    repeats: int | None = None,
    max_size: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str | torch.device = "cpu",
    model: Any = None,
    metric: Any = None,
) -> LearningCurve:
    """Train at each size, halving from the largest, on ``repeats`` splits.

    The cost is about proportional to ``repeats`` and to ``max_size``, the largest training size.
    """
    seed, jobs, device = check_integer("seed", seed, 0), resolve_jobs(jobs), resolve_device(device)
    if repeats is None:
        repeats = 3 if dataset.is_images and model is None else 5
    repeats = check_integer("repeats", repeats, 2)
    with at_most_threads(jobs):
        dataset, splitter, record = choose_split(dataset, seed)
    rows, warnings = _usable_rows(dataset, splitter.copies, seed)
    splitter = splitter.take(rows)
    codes, y = np.unique(splitter.strata, return_inverse=True)
    y = dataset.values[rows] if dataset.has_numbers else y
    learner, name, baseline = _learner(dataset, codes, y, model, metric, device)
    smallest = SMALLEST_REGRESSION if dataset.has_numbers else len(codes)
    if max_size is not None:
        max_size = check_integer("max_size", max_size, 4 * smallest)
    tests, pools = _split(splitter, repeats, seed)
    available = pools.shape[1]
    pools = pools[:, :max_size]
    largest, used = pools.shape[1], np.unique(np.concatenate([*tests, *pools]))
    splits = Splits(
        learner.inputs(dataset, rows[used]),
        y[used],
        [np.searchsorted(used, test) for test in tests],
        np.searchsorted(used, pools),
        seed,
        None if splitter.times is None else splitter.units(tests[0]),
    )
    jobs = 1 if device.type != "cpu" and model is None else jobs

    def at_largest(other: Learner, data: Dataset) -> float:
        on_data = replace(splits, X=other.inputs(data, rows[used]), periods=None)
        return _points(other, on_data, [largest], jobs if other is learner else 1)[0][0].accuracy

    simple = regression_baselines(dataset, metric or "r2") if dataset.has_numbers else {}
    baselines = {kind: at_largest(other, dataset) for kind, other in simple.items()}
    if baselines and model is None:
        # A network that a baseline beats would understate what the data allows.
        best = max(list(baselines)[1:], key=baselines.__getitem__)
        if baselines[best] > at_largest(learner, dataset):
            learner = simple[best]
            splits = replace(splits, X=learner.inputs(dataset, rows[used]))
    points, last, notes = _points(learner, splits, halvings(largest, min(smallest, largest)), jobs)
    leaks = tuple(leak for leak in dataset.leaks if dataset.features_of(leak).any())
    without_leaks = None
    if leaks and dataset.features_of(*leaks).all():
        without_leaks = baseline
    elif leaks:
        without_leaks = at_largest(learner, dataset.without(*leaks))
    cut_short = None
    if last.was_cut_short:
        cut_short = "the model stopped at its limit of iterations. Allow it more"
    elif largest < available / 2:
        cut_short = f"it trained on {largest:,} of {available:,} samples. Raise --max-size"
    test_size = round(np.mean([len(test) for test in tests]))
    return LearningCurve(
        points=points,
        classes=() if dataset.has_numbers else tuple(dataset.classes[code] for code in codes),
        n_samples=len(rows),
        n_tested=_worth(splitter, tests, points, last.interval, name == "accuracy"),
        baseline=baseline,
        settings={
            "metric": name,
            "repeats": repeats,
            "max_size": max_size,
            "seed": seed,
            "device": str(device),
            "test_size": test_size,
            **learner.settings(largest),
        },
        warnings=(*dataset.warnings, *warnings, *notes),
        split=record,
        baselines=baselines,
        leaks=leaks,
        without_leaks=without_leaks,
        cut_short=cut_short,
    )


def _worth(
    splitter: Splitter,
    tests: list[np.ndarray],
    points: tuple[CurvePoint, ...],
    interval: tuple[float, float] | None,
    is_accuracy: bool,
) -> float:
    """The number of independent right-or-wrong answers that would be as noisy as the tests are."""
    tested, score = np.unique(np.concatenate(tests)), points[-1].accuracy
    if interval:
        error = (interval[1] - interval[0]) / (2 * Z_95)
        worth = abs(score * (1 - score)) / error**2 if error else len(tested)
    elif is_accuracy and splitter.is_random:
        return len(tested)
    else:
        scores = np.array([point.accuracies for point in points])
        worth = effective_tests(scores, len(tests[0]), len(tested))
    return worth if splitter.is_random else np.clip(worth, splitter.units(tested).size, len(tested))


def _learner(
    dataset: Dataset,
    codes: np.ndarray,
    y: np.ndarray,
    model: Any,
    metric: Any,
    device: torch.device,
) -> tuple[Learner, str, float]:
    """The learner, its metric's name, and the score of always giving the same answer."""
    metric = metric or ("r2" if dataset.has_numbers else "accuracy")
    usual = y.mean() if dataset.has_numbers else np.bincount(y) / len(y)
    if model is None and metric == "accuracy" and not dataset.has_numbers:
        return NetworkLearner(dataset.X.shape[1:], device), metric, float(usual.max())
    scorer = resolve_metric(metric, None if dataset.has_numbers else dataset.labels[codes])
    baseline = scorer.of_answers(np.repeat([usual], len(y), axis=0), y)
    if model is None:
        return NetworkLearner(dataset.X.shape[1:], device, scorer), scorer.name, baseline
    return EstimatorLearner(resolve_estimator(model, dataset, codes), scorer), scorer.name, baseline


def _points(
    learner: Learner, splits: Splits, sizes: list[int], jobs: int
) -> tuple[tuple[CurvePoint, ...], Scores, list[str]]:
    """The curve from the smallest size past which every fit works, a largest fit, and warnings."""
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
    return tuple(reversed(points)), scores[sizes[-1], groups[0]], warnings


def _usable_rows(dataset: Dataset, copies: np.ndarray, seed: int) -> tuple[np.ndarray, list[str]]:
    """The distinct rows of the classes that are large enough to split."""
    rows, disputed = _one_of_each(np.unique(copies, return_inverse=True)[1], dataset.y, seed)
    warnings = []
    if repeated := len(dataset.y) - len(rows):
        warnings.append(
            f"Left out {repeated:,} repeated sample(s), so that none is both trained and tested on."
        )
    if disputed:
        warnings.append(
            f"{disputed:,} sample(s) occur with more than one label. Each keeps that of one of its "
            "copies, drawn at random."
        )
    if dataset.has_numbers:
        if len(rows) < MIN_NUMBERS or np.ptp(dataset.values[rows]) == 0:
            raise InputError(
                f"A learning curve of numbers needs {MIN_NUMBERS} distinct samples whose labels "
                f"vary, and {dataset.name} has {len(rows)} samples. Check the labels, or add some."
            )
        return rows, warnings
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


def _split(splitter: Splitter, repeats: int, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Each repeat's test rows, and its training rows in the order in which they are added."""
    strata, tests, pools = splitter.strata, [], []
    share = max(TEST_SHARE, len(np.unique(strata)) / len(strata))
    for repeat in range(repeats):
        generator = np.random.default_rng([seed, repeat])
        pool, test = splitter.hold_out(None, share, MAX_TEST, int(generator.integers(2**32)))
        pool = pool[stratified_order(strata[pool], generator)]
        if splitter.groups is not None:  # after a sample of each class, more data is more groups
            turns = generator.permutation(splitter.groups.max() + 1)[splitter.groups[pool]]
            turns[: len(np.unique(strata[pool]))] = -1
            pool = pool[np.argsort(turns, kind="stable")]
        tests.append(test)
        pools.append(pool)
    largest = min(map(len, pools))
    return tests, np.array([pool[:largest] for pool in pools])
