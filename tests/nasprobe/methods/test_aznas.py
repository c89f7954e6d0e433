import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import entropy
from small_networks import Residual, small_convnet
from torch import nn

from nasprobe import InputError, Scorer
from nasprobe.methods.aznas import PARTS, likely_blocks
from nasprobe.networks.initialisation import generator


def test_aznas_ranks_a_pool_and_has_no_single_score():
    scorer = Scorer(method="aznas", samples=4, task="ImageNet16-120")
    identity = ["none"] * 3 + ["skip_connect"] + ["none"] * 2
    *working, cut_off = scorer.measure_many([6111, 1, identity, ["none"] * 6])
    table = pd.DataFrame([result.to_dict() for result in working])
    parts = table[["expressivity", "progressivity", "trainability", "complexity"]]
    ranks = parts.rank(na_option="top")
    assert ranks.trainability[2] == ranks.complexity[2] == 1
    np.testing.assert_allclose(table.score, np.log(ranks / 3).sum(axis=1))
    assert table.score.idxmax() == 0
    assert cut_off.score < table.score.min()
    with pytest.raises(InputError, match="score_many"):
        scorer(6111)


class Passing(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.unused = function, nn.ReLU()

    def forward(self, inputs):
        return self.function(inputs)


@pytest.mark.parametrize(
    ("function", "is_identity"),
    [
        (lambda x: x, True),
        (lambda x: x + 0 * x.relu(), True),
        (lambda x: x.clone() + 1, True),
        (lambda x: x + x, False),
    ],
)
def test_aznas_knows_an_identity_by_its_gradient(function, is_identity):
    model = nn.Sequential(nn.Linear(4, 6), Passing(function), Passing(function), nn.Linear(6, 2))
    result, _ = Scorer(method="aznas", jobs=1).measure_many([model, model])
    assert (result.details["trainability"] is None) == is_identity


@pytest.mark.parametrize("count", [5, 32])
def test_aznas_equals_its_definition(count):
    def model():
        blocks = (Residual(nn.Linear(6, 6, bias=False)) for _ in range(2))
        return nn.Sequential(nn.Linear(4, 6, bias=False), *blocks)

    source = generator(0, 0, "aznas")
    shapes = (6, 4), (6, 6), (6, 6)
    stem, *weights = (torch.randn(s, generator=source).numpy() * (2 / s[1]) ** 0.5 for s in shapes)
    outputs, signals = [torch.randn(count, 4, generator=source).numpy() @ stem.T], []
    for weight in weights:
        signs = torch.randint(2, (count, 6), generator=source).numpy() * 2 - 1
        sent = signs + (signs @ weight) * (outputs[-1] > 0)
        largest = np.linalg.norm(sent.T @ signs / count, 2)
        signals.append(2 - largest - 1 / largest)
        outputs.append(outputs[-1] + outputs[-1].clip(0) @ weight.T)
    entropies = [entropy(np.linalg.eigvalsh(np.cov(output.T)).clip(0)) for output in outputs]
    expected = sum(entropies), np.diff(entropies).min(), np.mean(signals), 24 + 2 * 36
    result, _ = Scorer(method="aznas", samples=count, jobs=1).measure_many([model(), model()])
    assert [result.details[part] for part in PARTS] == pytest.approx(expected, rel=1e-3)


def test_aznas_keeps_its_values_of_version_1_on_cells():
    scorer = Scorer(method="aznas", samples=4, task="ImageNet16-120", jobs=1)
    details = scorer.measure_many([["skip_connect"] * 6] * 2)[0].details
    expected = 39.16595, -0.367806, -6.337110, 1_953_280
    assert [details[part] for part in PARTS] == pytest.approx(expected, rel=1e-4)


def test_blocks_are_found_inside_stages_or_are_the_weight_layers():
    def stage():
        pairs = (nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)) for _ in range(2))
        return Residual(nn.Sequential(*map(Residual, pairs)))

    blocks = likely_blocks(nn.Sequential(nn.Linear(4, 4), stage(), stage()))
    assert list(blocks) == ["1.layer.0", "1.layer.1", "2.layer.0", "2.layer.1"]
    assert list(likely_blocks(small_convnet())) == ["2"]
