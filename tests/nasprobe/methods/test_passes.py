"""What holds for all the scores of other authors."""

import math

import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr
from small_networks import small_convnet
from torch import nn

from nasprobe import InputError, Scorer

BASELINES = "naswot", "synflow", "zico", "aznas", "swap", "snip", "jacov", "meco", "near"


@pytest.mark.parametrize("name", ["naswot", "synflow"])
def test_baselines_agree_with_the_published_scores(name, data_dir):
    published = pd.read_csv(data_dir / "truth" / "nb201_published_scores.csv")[name][:24]
    scorer = Scorer(dataset="cifar10", data_dir=data_dir, method=name, samples=16, jobs=1)
    assert spearmanr(scorer.score_many(range(24)), published).statistic > 0.95


class Broken(nn.Module):
    def __init__(self, least_samples):
        super().__init__()
        self.body, self.least_samples = small_convnet(), least_samples

    def forward(self, images):
        return self.body(images) * (math.nan if len(images) >= self.least_samples else 1)


@pytest.mark.parametrize("name", BASELINES)
def test_a_model_that_returns_nan_gets_a_status(name):
    scorer = Scorer(method=name, samples=16, input_shape=(3, 8, 8), jobs=1)
    late = Broken(1 if name == "synflow" else 8)  # fine on the few samples that it is tried on
    good, *broken = scorer.measure_many([small_convnet(), Broken(1), late])
    assert [result.status for result in (good, *broken)] == ["ok", "not_finite", "not_finite"]
    assert all(result.score < good.score for result in broken)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(30, 8), nn.Linear(8, 3)
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)

    def forward(self, input_ids, attention_mask=None):
        tokens = self.encoder(self.embedding(input_ids))
        mask = 1 if attention_mask is None else attention_mask[..., None]
        return self.head((tokens * mask).mean(1))


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.images, self.vectors = small_convnet(), nn.Linear(4, 5)

    def forward(self, images, vectors):
        return self.images(images) + self.vectors(vectors)


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_take_token_ids_dicts_and_tuples(name):
    source = torch.Generator().manual_seed(0)
    ids = torch.randint(30, (16, 20), generator=source)
    pair = torch.randn(16, 3, 8, 8, generator=source), torch.randn(16, 4, generator=source)
    masked = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    scores = []
    for example, model in (ids, Text()), (masked, Text()), (pair, TwoInputs()):
        scorer = Scorer(method=name, example=example, samples=16, jobs=1)
        result = scorer.measure_many([model] * (1 + scorer.method.needs_pool))[0]
        assert result.status == "ok"
        assert result.score > -900
        scores.append(result.details.get("expressivity", result.score))
    if name != "near":  # which of the samples come first depends on the whole example
        assert scores[0] == pytest.approx(scores[1], rel=0.05)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("naswot", "ReLU"),
        ("swap", "ReLU"),
        ("meco", "positions"),
    ],
)
def test_a_model_outside_the_definition_is_refused(name, cause):
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        Scorer(method=name)(nn.Sequential(nn.Linear(12, 4), nn.Tanh(), nn.Linear(4, 1)))
