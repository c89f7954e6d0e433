import numpy as np
import pytest
from scipy.stats import binomtest

from entanglement.data import (
    Units,
    score_interval,
    wilson_interval,
)

PATIENT = np.arange(900) // 15


def test_intervals_count_groups_and_follow_a_falling_score():
    hits = (np.random.default_rng(0).random(60) < 0.7)[PATIENT]

    def interval(hits, units):
        return score_interval(lambda rows: hits[rows].mean(), units, "accuracy")

    by_row, by_group = (interval(hits, Units(codes)) for codes in (np.arange(900), PATIENT))
    assert np.ptp(by_group) == pytest.approx(15**0.5 * np.ptp(by_row), rel=0.1)
    falling, periods = np.linspace(0.9, 0.7, 900), Units(np.arange(900) * 8 // 900, in_time=True)
    assert interval(falling, periods)[0] < 0.6 < interval(falling[::-1], periods)[0]
    assert interval(hits, Units(np.zeros(900))) == (0, 1)


@pytest.mark.parametrize("errors", [0, 7, 40])
def test_the_interval_is_wilsons(errors):
    expected = binomtest(errors, 40).proportion_ci(method="wilson")
    assert wilson_interval(errors / 40, 40) == pytest.approx(tuple(expected), abs=1e-4)
