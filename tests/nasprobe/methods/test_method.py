import math
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr
from torch import nn

from nasprobe import Method, Scorer
from nasprobe.methods.method import get_method
from nasprobe.methods.paper import selection_rules
from nasprobe.registry import METHODS, PAPER_MEASURES


def test_size_baselines_are_the_benchmark_counts():
    assert Scorer(method="params")(1) == 802_426
    assert Scorer(method="flops")(1) == 113_951_370


def test_every_registered_method_has_its_name():
    assert [get_method(name).name for name in METHODS] == list(METHODS)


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


class Depth(Method):
    name = "depth"
    higher_is_better = False

    def score(self, model, images, labels):
        assert images.shape == (64, 3, 32, 32)
        assert labels.shape == (64,)
        count = sum(isinstance(module, nn.Conv2d) for module in model.modules())
        return count if count < 90 else math.nan


def test_a_users_method_plugs_in():
    cells = [["skip_connect"] * 6, 0, ["nor_conv_1x1"] * 6, ["none"] * 6]
    plain, deeper, undefined, cut_off = Scorer(method=Depth()).score_many(cells)
    assert (plain, deeper) == (-7, -37)
    assert deeper > undefined > cut_off > -math.inf


class Early(Method):
    name = "early"

    def read_draws(self, probe, draws):
        model = probe.model(*draws)
        probe.check()
        return [{self.name: [model[0].weight.sum().item()]}]


@pytest.mark.parametrize("method", ["f_mean", Early()])
def test_each_initialisation_of_a_module_has_its_own_weights(method):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    assert Scorer(method=method, inits=2, jobs=1).measure(model).score_se > 0


def test_the_screen_ranks_the_benchmark(data_dir):
    truth = pd.read_csv(data_dir / "truth" / "nb201.csv")[1::25]
    scores = Scorer(dataset="cifar10", data_dir=data_dir, method="screen").score_many(truth.arch)
    assert spearmanr(scores, truth.cifar10).statistic > 0.93


def test_the_manuals_method_reads_the_probe():
    manual = (Path(__file__).parents[3] / "docs/scoring.md").read_text(encoding="utf-8")
    names = {}
    exec(manual.rpartition("```python")[2].partition("print(")[0], names)
    scorer = Scorer(example=torch.eye(8), method=names["OutputSpread"](), samples=8, gain=1, jobs=1)
    result = scorer.measure(nn.Linear(8, 500, bias=False))
    # The outputs are the weights, whose variance is the gain's square over the fan-in.
    assert result.details["spread"] == pytest.approx(8**-0.5, rel=0.02)
    assert result.score == pytest.approx(result.details["spread"] / 4000)
