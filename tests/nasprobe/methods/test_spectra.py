import numpy as np
import pytest
import torch
from scipy.stats import entropy
from small_networks import as_probed, small_convnet
from torch import nn

from nasprobe import Scorer


def test_meco_equals_its_definition():
    scorer = Scorer(method="meco", input_shape=(3, 12, 12))
    network, inputs, _ = as_probed(scorer, small_convnet())
    maps = (network.model[:end](inputs)[0].detach().flatten(1).numpy() for end in (1, 2, 3, 4))
    expected = sum(
        np.linalg.eigvalsh(np.corrcoef(output)).min() for output in maps if output.std(1).all()
    )
    assert 0 < scorer(small_convnet()) == pytest.approx(expected, rel=1e-3)


def effective_rank(matrix):
    return np.exp(entropy(np.linalg.svd(matrix.detach().numpy(), compute_uv=False)))


@pytest.mark.parametrize("width", [64, 128, 512])
def test_near_gives_each_layer_a_square_matrix(width):
    model = nn.Sequential(nn.Linear(600, width), nn.LayerNorm(width), nn.ReLU())
    scorer = Scorer(method="near", example=torch.randn(1024, 600))
    network, inputs, _ = as_probed(scorer, model)
    expected = sum(effective_rank(network.model[:end](inputs[:width])) for end in (1, 2, 3))
    assert 2 * width < scorer(model) == pytest.approx(expected, rel=1e-4)


def test_near_is_not_capped_by_its_default_samples():
    def score(width):
        return Scorer(method="near")(nn.Sequential(nn.Linear(768, width), nn.ReLU()))

    assert score(512) > 4 * score(64)


def test_near_reads_whole_columns_of_an_image_and_its_norms():
    model = nn.Sequential(nn.Conv2d(3, 12, 3), nn.BatchNorm2d(12), nn.ReLU(inplace=True))
    scorer = Scorer(method="near", input_shape=(3, 8, 3), samples=4)
    network, inputs, _ = as_probed(scorer, model)
    columns = (network.model[:end](inputs).transpose(1, 3).flatten(0, 2) for end in (1, 2, 3))
    ranks = [[effective_rank(rows[at : at + 12]) for at in (0, 6, 12)] for rows in columns]
    assert np.isclose(scorer(model), np.add.outer(np.add.outer(*ranks[:2]), ranks[2])).any()
