"""The function ``sample_complexity``."""

import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from entanglement.common import PLOT_SUFFIXES, RESULT_SUFFIXES, Compute, write_result
from entanglement.data import GivenData, name_list
from entanglement.samples.curves import (
    CONFIDENCE,
    QUANTILES,
    Trends,
    check_target,
    crossing,
    fit_trends,
)
from entanglement.samples.fitting import learning_curve
from entanglement.samples.result import Forecast, LearningCurve, SampleComplexity

# A trend is not trusted further than this multiple of the largest size that was trained on.
REACH = 100
TIMES = (2, 5, 10)


def sample_complexity(
    X: Any,
    y: Any = None,
    *,
    target: float = 0.9,
    repeats: int | None = None,
    max_size: int | None = None,
    label: str | None = None,
    split: str = "train",
    image_size: int | None = None,
    data_dir: str | os.PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str = "cpu",
    model: Any = None,
    metric: Any = None,
    drop: str | Iterable[str] = (),
    embed: str | None = None,
    out: str | os.PathLike | None = None,
    plot: str | os.PathLike | None = None,
    target_kind: str | None = None,
    group: Any = None,
    time: Any = None,
) -> SampleComplexity:
    """Measure the learning curve of ``X``, and find the training size that reaches ``target``.

    Args:
        X: Samples with their labels ``y``; or a data set's name, a path, or torch data.
        target: The test score to reach, as a fraction.
        repeats: Random splits to average; by default 5, or 3 for the network on images.
        max_size: The largest training size to try; by default all that is not held out.
        label: The label column of a table.
        model: A scikit-learn estimator, or its ``module:name``; by default a small network or,
            for numbers, a baseline that beats it. Each fit gets a copy, the data in its own
            units (images flat, from 0 to 1), and the classes as 0, 1 and so on.
        metric: A scikit-learn scorer or its name, or a function of ``(y_true, y_pred)``. By
            default accuracy, or R² for numbers. Its best value must be 1. A function whose
            second argument is ``y_score`` or ``y_proba`` gets those in place of labels.
        drop: Columns of a table to leave out.
        embed: A Hugging Face model that turns images or text into the vectors to train on.
        target_kind: "classes" or "numbers", for labels that could be either.
        group: The groups to keep whole: a column, a value for each sample, or "none".
        time: Likewise, the times to split by.
        out: Write the result to this ``.json`` file, or the curve to this ``.csv`` file.
        plot: Draw the curve to this ``.png``, ``.svg`` or ``.pdf`` file.

    >>> result = sample_complexity("digits", target=0.9)  # doctest: +SKIP
    >>> result.samples_needed, result.interval, result.extrapolated  # doctest: +SKIP
    """
    check_target(target)
    compute = Compute.checked(seed, jobs, device)
    given = GivenData.of(X, locals())
    out, plot = given.output(out, RESULT_SUFFIXES), given.output(plot, PLOT_SUFFIXES)
    dataset = given.load(compute)
    curve = learning_curve(
        dataset, repeats=repeats, max_size=max_size, model=model, metric=metric, **vars(compute)
    )
    result = read_curve(curve, target, **given.settings(dataset, compute))
    write_result(out, result, result.to_rows())
    if plot:
        from entanglement.plots import save_curve

        save_curve(plot, result.draw, dataset.name)
    return result


def read_curve(curve: LearningCurve, target: float, **source: Any) -> SampleComplexity:
    """Read the size for ``target`` off a measured curve. ``source`` is added to the settings."""
    target = check_target(target)
    sizes = [point.size for point in curve.points]
    accuracy = np.array([point.accuracies for point in curve.points])
    generator = np.random.default_rng(curve.settings["seed"])
    trends = fit_trends(sizes, accuracy, curve.n_tested, generator)
    drawn = trends.size_for(target)
    first, middle, last = np.quantile(drawn, QUANTILES, method="nearest")
    estimate = crossing(sizes, accuracy.mean(axis=1).tolist(), target)
    if math.isinf(estimate):
        estimate = max(middle, sizes[-1] + 1)
    low, needed, high = (
        math.ceil(size) if size <= REACH * sizes[-1] else None
        for size in (min(first, estimate), estimate, max(last, estimate))
    )
    extrapolated = needed is None or needed > sizes[-1]
    further = [sizes[-1] << shift for shift in range(REACH.bit_length() + 1) if extrapolated]
    return SampleComplexity(
        target=target,
        samples_needed=needed,
        interval=(low, high),
        extrapolated=extrapolated,
        n_samples=curve.n_samples,
        classes=curve.classes,
        curve=curve.points,
        forecast=_forecasts(trends, further),
        expected=_forecasts(trends, [times * curve.n_samples for times in TIMES]),
        chance=float(np.mean(drawn <= TIMES[-1] * curve.n_samples)),
        split=curve.split,
        baselines=curve.baselines,
        leaks=curve.leaks,
        without_leaks=curve.without_leaks,
        cut_short=curve.cut_short,
        settings={**source, "target": target, "confidence": CONFIDENCE, **curve.settings},
        warnings=(*curve.warnings, *_caveats(curve, target, needed, high)),
    )


def _forecasts(trends: Trends, sizes: list[int]) -> tuple[Forecast, ...]:
    bands = {size: np.quantile(trends.accuracy_at(size), QUANTILES).tolist() for size in sizes}
    return tuple(Forecast(size, middle, (low, high)) for size, (low, middle, high) in bands.items())


def _caveats(
    curve: LearningCurve, target: float, needed: int | None, high: int | None
) -> list[str]:
    smallest, horizon = curve.points[0].size, REACH * curve.points[-1].size
    caveats = []
    if curve.leaks:
        caveats.append(
            f"Without {name_list(curve.leaks)}, the score at the largest size is "
            f"{curve.without_leaks:.3f} and not {curve.points[-1].accuracy:.3f}."
        )
    if needed is None and curve.cut_short:
        caveats.append(
            f"The run was too short to tell whether {target:g} can be reached: {curve.cut_short}."
        )
    elif needed is None:
        caveats.append(
            f"The target {target:g} looks out of reach: on the curve's trend, this model does "
            f"not get there with {horizon:,} samples."
        )
    elif high is None:
        caveats.append(
            f"The interval has no upper end: the target may take over {horizon:,} samples, or lie "
            "above where the curve levels off."
        )
    if needed == smallest:
        caveats.append(f"The smallest size tried, {smallest:,}, already reaches the target.")
    if curve.baseline >= target:
        usual = "largest class" if curve.classes else "mean"
        caveats.append(
            f"Always naming the {usual} scores {curve.baseline:.3f}, which meets "
            "the target with no learning. Choose a higher target."
        )
    return caveats
