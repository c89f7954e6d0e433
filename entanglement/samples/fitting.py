"""Measure a data set's learning curve: the test score against training size."""

from contextlib import closing
from typing import Any
from warnings import catch_warnings

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from entanglement.common import (
    Compute,
    InputError,
    at_most_threads,
    check_integer,
    progress_bar,
    run_tasks,
)
from entanglement.data import Dataset, choose_split, name_list
from entanglement.data.holdout import MAX_TEST
from entanglement.data.intervals import Z_95
from entanglement.data.splitter import TEST_SHARE, Splitter
from entanglement.measures.metrics import resolve_metric
from entanglement.samples.curves import effective_tests, halvings, stratified_order
from entanglement.samples.learners import (
    CurveData,
    EstimatorLearner,
    Learner,
    NetworkLearner,
    Scores,
    regression_baselines,
    resolve_estimator,
    score_fit,
)
from entanglement.samples.result import CurvePoint, LearningCurve

SizeScores = dict[int, Scores]

MIN_CLASS_SIZE = 5
MIN_NUMBERS, SMALLEST_REGRESSION = 20, 4
MIN_SIZES = 3  # fewer show no trend
MAX_MODEL_WARNINGS = 3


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
    compute = Compute.checked(seed, jobs, device)
    seed, jobs = compute.seed, compute.training_jobs if model is None else compute.jobs
    if repeats is None:
        repeats = 3 if dataset.is_images and model is None else 5
    repeats = check_integer("repeats", repeats, 2)
    with at_most_threads(compute.jobs):
        dataset, splitter, record = choose_split(dataset, seed)
    rows, warnings = _usable_rows(dataset, splitter.copies, seed)
    splitter, has_numbers = splitter.take(rows), dataset.has_numbers
    codes, y = np.unique(splitter.strata, return_inverse=True)
    y = dataset.values[rows] if has_numbers else y

    metric = metric or ("r2" if has_numbers else "accuracy")
    scorer = resolve_metric(metric, None if has_numbers else dataset.labels[codes])
    usual = y.mean() if has_numbers else np.bincount(y) / len(y)
    if metric == "accuracy" and not has_numbers:  # this spares a value for each sample and class
        baseline = float(usual.max())
    else:
        baseline = scorer.of_answers(np.repeat([usual], len(y), axis=0), y)
    learner: Learner = NetworkLearner(dataset.X.shape[1:], str(compute.device), scorer)
    if model is not None:
        learner = EstimatorLearner(resolve_estimator(model, dataset, codes), scorer)

    smallest = SMALLEST_REGRESSION if has_numbers else len(codes)
    if max_size is not None:
        max_size = check_integer("max_size", max_size, 4 * smallest)
    tests, pools = _split(splitter, repeats, seed)
    available, pools = pools.shape[1], pools[:, :max_size]
    largest, used = pools.shape[1], np.unique(np.concatenate([*tests, *pools]))
    sizes = halvings(largest, min(smallest, largest))
    places = [np.searchsorted(used, test) for test in tests], np.searchsorted(used, pools)
    periods = None if splitter.times is None else splitter.units(tests[0])

    def fit(learner: Learner, tried: list[int], jobs: int, on: Dataset = dataset) -> SizeScores:
        data = CurveData(learner.inputs(on, rows[used]), y[used], *places, seed, periods)
        return _fit_sizes(learner, data, tried, sizes[-MIN_SIZES:][0], jobs)

    simple = regression_baselines(dataset, scorer) if has_numbers else {}
    rivals = {name: fit(other, [largest], 1) for name, other in simple.items()}
    baselines = {name: scores[largest].mean for name, scores in rivals.items()}
    scores = {}
    if baselines and model is None:
        # A network that a baseline beats would understate what the data allows.
        best = max(list(baselines)[1:], key=baselines.__getitem__)
        scores = fit(learner, [largest], jobs)
        if baselines[best] > scores[largest].mean:
            learner, scores = simple[best], rivals[best]
    scores |= fit(learner, [size for size in sizes if size not in scores], jobs)
    points, notes = _points(learner, scores)

    leaks, without_leaks, cut_short = dataset.kept_leaks, None, None
    if leaks and dataset.features_of(*leaks).all():
        without_leaks = baseline
    elif leaks:
        without_leaks = fit(learner, [largest], jobs, dataset.without(*leaks))[largest].mean
    if scores[largest].was_cut_short:
        cut_short = "the model stopped at its limit of iterations. Allow it more"
    elif largest < available / 2:
        cut_short = f"it trained on {largest:,} of {available:,} samples. Raise --max-size"
    return LearningCurve(
        points=points,
        classes=() if has_numbers else tuple(dataset.classes[code] for code in codes),
        n_samples=len(rows),
        n_tested=_worth(splitter, tests, points, scores[largest].interval, scorer.name),
        baseline=baseline,
        settings={
            "metric": scorer.name,
            "repeats": repeats,
            "max_size": max_size,
            "seed": seed,
            "test_size": round(np.mean([len(test) for test in tests])),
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
    metric: str,
) -> float:
    """The number of independent right-or-wrong answers that would be as noisy as the tests are."""
    tested, score = np.unique(np.concatenate(tests)), points[-1].accuracy
    if interval:
        error = (interval[1] - interval[0]) / (2 * Z_95)
        worth = abs(score * (1 - score)) / error**2 if error else len(tested)
    elif metric == "accuracy" and splitter.is_random:
        return len(tested)
    else:
        scores = np.array([point.accuracies for point in points])
        worth = effective_tests(scores, len(tests[0]), len(tested))
    return worth if splitter.is_random else np.clip(worth, splitter.units(tested).size, len(tested))


def _fit_sizes(
    learner: Learner, data: CurveData, sizes: list[int], must_work_from: int, jobs: int
) -> SizeScores:
    """The scores of all the repeats at each size."""
    repeats = tuple(range(len(data.tests)))
    groups = [repeats] if learner.trains_together else [(repeat,) for repeat in repeats]
    fits = [(size, group) for size in reversed(sizes) for group in groups]
    work = {(size, group): len(group) * (learner.steps(size) or size) for size, group in fits}
    by_fit = {}
    bar = progress_bar("Learning curve", sum(work.values()), bar_format="{l_bar}{bar}| {remaining}")
    fresh = isinstance(learner, EstimatorLearner)
    finished = run_tasks(score_fit, (learner, data), fits, jobs, differentiates=True, fresh=fresh)
    # Fits that overlap in threads would put back each other's warning filters.
    with bar, threadpool_limits(1), catch_warnings(), closing(finished):
        for fit, scores in finished:
            if scores.failure and fit[0] >= must_work_from:
                raise InputError(
                    f"The model fails on {fit[0]:,} training samples: {scores.failure} "
                    "Check its settings, or give it more samples."
                )
            by_fit[fit] = scores
            bar.update(work[fit])
    return {size: Scores.joined([by_fit[size, group] for group in groups]) for size in sizes}


def _points(learner: Learner, by_size: SizeScores) -> tuple[tuple[CurvePoint, ...], list[str]]:
    """The curve from the smallest size past which every fit works, and warnings."""
    # Most models warn on a handful of samples, so only what they say at the largest size counts.
    said = list(dict.fromkeys(by_size[max(by_size)].warnings))[:MAX_MODEL_WARNINGS]
    points, warnings = [], [f"The model warns: {text}" for text in said]
    for size, scores in sorted(by_size.items(), reverse=True):
        if failure := scores.failure:
            warnings.append(f"The curve starts above {size:,} samples, where it fails: {failure}")
            break
        points.append(CurvePoint(size, learner.steps(size), scores.mean, tuple(scores.values)))
    return tuple(reversed(points)), warnings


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
