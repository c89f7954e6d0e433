import math
import warnings

import numpy as np
import pytest

from nasprobe import Scorer
from nasprobe.methods.paper import selection_rules
from nasprobe.registry import PAPER_MEASURES


def test_the_paper_preset_is_the_papers_protocol():
    settings = Scorer(preset="paper").protocol
    assert settings.inits == 50
    assert [batch.shape for batch in settings.batches(settings.task)] == [(128, 3, 32, 32)] * 10


def test_paper_measures_equal_scikit_dimension_and_their_own_methods():
    options = {"preset": "paper", "inits": 2, "samples": 48}
    scorer = Scorer(**options)
    row = scorer.measure(0).to_dict()
    space, protocol = scorer.space, scorer.protocol
    inits = space.fast_probe([row["arch"]], protocol).features(range(2), True)[0].double().numpy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import skdim

        for name, estimator in (("fisher_s", skdim.id.FisherS), ("two_nn", skdim.id.TwoNN)):
            values = [estimator().fit(features).dimension_ for features in inits]
            assert row[name] == pytest.approx(np.mean(values), abs=1e-3)
            assert row[f"{name}_sd"] == pytest.approx(np.std(values, ddof=1), abs=1e-3)
    assert set(PAPER_MEASURES) | {"rule_low_risk", "rule_top"} < set(row)
    assert Scorer(method="fisher_s", **options)(0) == -row["fisher_s"]
    assert Scorer(method="two_nn", **options)(0) == row["two_nn"]


@pytest.mark.parametrize(
    ("fisher_s", "f_mean", "cmean_all", "expected"),
    [
        (1.8, 86, 88, (True, True)),
        (2.3, 89, 91, (False, True)),
        (1.8, 89, 89, (True, False)),
        (1.2, 86, 91, (True, False)),
        (math.nan, 86, 91, (False, False)),
    ],
)
def test_the_papers_rules(fisher_s, f_mean, cmean_all, expected):
    rules = selection_rules({"fisher_s": fisher_s, "f_mean": f_mean, "cmean_all": cmean_all})
    assert (rules["rule_low_risk"], rules["rule_top"]) == expected
