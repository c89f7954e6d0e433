import pytest
import torch
from small_networks import as_probed, small_convnet, small_mlp
from torch import nn

from nasprobe import Scorer


def test_naswot_equals_its_definition():
    scorer = Scorer(method="naswot", samples=8)
    network, inputs, _ = as_probed(scorer, small_mlp())
    codes = (network.model[0](inputs) > 0).double()
    expected = torch.logdet(codes @ codes.T + (1 - codes) @ (1 - codes).T)
    assert scorer(small_mlp()) == pytest.approx(expected.item())


def test_swap_counts_distinct_patterns():
    scorer = Scorer(method="swap", samples=7, input_shape=(3, 8, 8))
    network, inputs, _ = as_probed(scorer, small_convnet())
    units = torch.cat([network.model[:end](inputs).flatten(1) for end in (2, 4)], 1)
    patterns = {tuple(column) for column in (units > 0).T.tolist()}
    assert 20 < scorer(small_convnet()) == len(patterns) < units.shape[1]


class QuickGelu(nn.Module):
    def forward(self, inputs):
        return inputs * torch.sigmoid(1.702 * inputs)


@pytest.mark.parametrize("name", ["naswot", "swap"])
def test_a_rectifier_written_by_hand_switches_as_relu_does(name):
    model = small_mlp()
    model[1] = QuickGelu()
    assert Scorer(method=name)(model) == Scorer(method=name)(small_mlp())
