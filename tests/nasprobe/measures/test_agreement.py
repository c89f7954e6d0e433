import numpy as np
import pandas as pd
import pytest

from nasprobe.measures.agreement import judge, top_accuracy


def test_correlations_are_signed_and_equal_pandas():
    rng = np.random.default_rng(0)
    accuracies = rng.normal(90, 2, 300)
    table = pd.DataFrame({"accuracy": accuracies, "score": rng.normal(-accuracies, 1).round()})
    figures = judge(table.score.to_numpy(), accuracies, seed=0)
    assert figures["spearman"] == pytest.approx(table.corr("spearman").iloc[0, 1])
    assert figures["kendall"] == pytest.approx(table.corr("kendall").iloc[0, 1])
    best = table.nlargest(30, "accuracy").corr("spearman").iloc[0, 1]
    assert figures["spearman_top_decile"] == pytest.approx(best)
    low, high = figures["spearman_interval"]
    assert -1 < low < figures["spearman"] < high < -0.8


def test_a_tie_for_the_pick_is_not_broken_by_accuracy_or_order():
    scores, accuracies = np.array([1, 5, 5, 9.0]), np.array([10, 20, 40, 90.0])
    assert top_accuracy(scores[:3], accuracies[:3], 1) == 30
    assert top_accuracy(scores, accuracies, 2) == 60
    assert top_accuracy(scores, accuracies, 10) == 40


def test_constant_scores_have_no_correlation():
    figures = judge(np.ones(20), np.arange(20.0), seed=0)
    assert np.isnan(figures["spearman"])
    assert figures["spearman_interval"] is None
