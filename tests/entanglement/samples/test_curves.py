import math

import numpy as np
import pytest

from entanglement.samples.api import read_curve
from entanglement.samples.curves import crossing, halvings, stratified_order
from entanglement.samples.result import CurvePoint, LearningCurve

SIZES = halvings(4096, 32)


def curve(error, noise=0.02, seed=0):
    """Five noisy repeats of a known law."""
    jitter = np.random.default_rng(seed).normal(1, noise, (len(SIZES), 5))
    scores = 1 - np.array([error(size) for size in SIZES])[:, None] * jitter
    points = [
        CurvePoint(n, 1, row.mean(), tuple(row)) for n, row in zip(SIZES, scores, strict=True)
    ]
    return LearningCurve(
        tuple(points), ("a", "b"), 9000, 9000, 0.5, {"seed": seed, "metric": "accuracy"}, ()
    )


def law(size):
    return 0.02 + 2 / math.sqrt(size)


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [
        ([0.6, 0.7, 0.9, 1.0], math.sqrt(20 * 40)),
        ([0.9, 0.9, 0.9, 0.9], 10),
        ([0.9, 0.7, 0.8, 0.9], 40),
        ([0.5, 0.5, 0.7, 0.9], math.sqrt(40 * 80)),
        ([0.5, 0.6, 0.9, 0.7], math.inf),
    ],
)
def test_crossing(accuracy, expected):
    assert crossing([10, 20, 40, 80], accuracy, 0.8) == pytest.approx(expected)


def test_every_prefix_is_stratified_and_has_every_class():
    y = np.repeat([0, 1, 2], [950, 40, 10])
    order = stratified_order(y, np.random.default_rng(0))
    assert sorted(order) == list(range(1000))
    assert set(y[order[:3]]) == {0, 1, 2}
    assert np.bincount(y[order[:500]]) == pytest.approx([475, 20, 5], abs=1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("size", "within"), [(700, 1.1), (16_000, 1.6)])
def test_a_known_law_is_read_back(seed, size, within):
    result = read_curve(curve(law, seed=seed), 1 - law(size))
    assert result.extrapolated == bool(result.forecast) == (size > SIZES[-1])
    assert 1 / within < result.samples_needed / size < within
    assert result.interval[0] < size < (result.interval[1] or math.inf)


@pytest.mark.parametrize(
    "error", [lambda n: 0.5, lambda n: 0.2 + 3 / n**0.8], ids=["flat", "floor"]
)
def test_a_target_above_the_plateau_is_out_of_reach(error):
    result = read_curve(curve(error), 0.9)
    assert (result.samples_needed, result.interval, result.extrapolated) == (
        None,
        (None, None),
        True,
    )
    assert "out of reach" in result.warnings[0]


def test_a_higher_target_never_needs_fewer_samples():
    measured = curve(law, noise=0.1)
    results = [read_curve(measured, target) for target in (0.4, 0.8, 0.94, 0.95, 0.96, 0.97, 1)]
    needed = [result.samples_needed or math.inf for result in results]
    assert needed == sorted(needed)
    assert any("largest class" in warning for warning in results[0].warnings)


def test_a_perfect_curve_needs_the_smallest_size():
    result = read_curve(curve(lambda size: 0), 1)
    assert (result.samples_needed, result.interval) == (32, (32, 32))


def test_forecasts_are_bounded_and_mostly_hold_a_known_law():
    held = []
    for seed in range(10):
        expected = read_curve(curve(law, noise=0.05, seed=seed), 0.9).expected
        assert [point.size for point in expected] == [18_000, 45_000, 90_000]
        assert all(
            0.93 < point.interval[0] < point.accuracy < point.interval[1] < 1 for point in expected
        )
        held += [point.interval[0] < 1 - law(point.size) < point.interval[1] for point in expected]
    assert np.mean(held) >= 0.9


def test_a_flat_curve_forecasts_no_gain():
    for point in read_curve(curve(lambda size: 0.5, noise=0.01), 0.9).expected:
        assert point.interval[0] < 0.5 < point.interval[1] < 0.55
        assert point.accuracy < 0.52


def test_a_target_at_the_curves_end_has_an_upper_end_well_past_it():
    low, high = read_curve(curve(law), 1 - law(SIZES[-1])).interval
    assert low < 0.9 * SIZES[-1] < 1.1 * SIZES[-1] < high < 3 * SIZES[-1]
