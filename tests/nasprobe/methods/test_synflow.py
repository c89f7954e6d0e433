import math

import numpy as np
import pytest
from small_networks import Residual, as_probed, small_mlp
from torch import nn

from nasprobe import Scorer
from nasprobe.methods import synflow


def test_synflow_equals_depth_times_the_weight_of_all_paths():
    scorer = Scorer(method="synflow")
    first, _, second = as_probed(scorer, small_mlp())[0].initialise(0, 1 / math.sqrt(3))
    paths = (second.weight.abs() @ first.weight.abs()).sum().item()
    assert scorer(small_mlp()) == pytest.approx(2 * paths)


def chain(depth, wrap=lambda layer: layer):
    return nn.Sequential(*(wrap(nn.Linear(128, 128, bias=False)) for _ in range(depth)))


@pytest.mark.parametrize("is_residual", [False, True])
def test_synflow_past_the_range_of_floats_is_the_logarithm_of_its_definition(is_residual):
    depth, scorer = 450, Scorer(method="synflow")
    model = chain(depth, Residual) if is_residual else chain(depth)
    initialised = as_probed(scorer, model)[0].initialise(0, 1 / math.sqrt(3))
    flow, counted, logarithm = np.ones(128), np.zeros(128), 0.0  # counted: by the paths' lengths
    for weight in (values.detach().abs().double().numpy() for values in initialised.parameters()):
        counted = is_residual * counted + weight @ (counted + flow)
        flow = is_residual * flow + weight @ flow
        logarithm += math.log(scale := flow.max())
        flow, counted = flow / scale, counted / scale
    excess = logarithm + math.log(counted.sum()) - math.log(synflow.KNEE)
    assert excess > 50
    assert scorer(model) / synflow.KNEE == pytest.approx(1 + excess, abs=1e-3)


def test_synflow_ranks_deeper_higher_on_any_depth():
    scores = Scorer(method="synflow", jobs=1).score_many([chain(n) for n in (390, 400, 550)])
    assert 0 < scores[0] < synflow.KNEE < scores[1] < scores[2] < math.inf


def test_synflow_takes_an_in_place_activation_after_a_norm():
    def model(in_place):
        layers = nn.Conv2d(3, 4, 1), nn.ReLU(), nn.BatchNorm2d(4), nn.ReLU(in_place)
        return nn.Sequential(*layers, nn.Conv2d(4, 4, 1))

    scorer = Scorer(method="synflow")
    assert scorer(model(True)) == scorer(model(False)) > 0
