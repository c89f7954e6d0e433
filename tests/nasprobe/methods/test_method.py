import math
from pathlib import Path

import pytest
import torch
from torch import nn

from nasprobe import Method, Scorer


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


def test_the_manuals_method_reads_the_probe():
    manual = (Path(__file__).parents[3] / "docs/scoring.md").read_text(encoding="utf-8")
    names = {}
    exec(manual.rpartition("```python")[2].partition("print(")[0], names)
    scorer = Scorer(example=torch.eye(8), method=names["OutputSpread"](), samples=8, gain=1, jobs=1)
    result = scorer.measure(nn.Linear(8, 500, bias=False))
    # The outputs are the weights, whose variance is the gain's square over the fan-in.
    assert result.details["spread"] == pytest.approx(8**-0.5, rel=0.02)
    assert result.score == pytest.approx(result.details["spread"] / 4000)
