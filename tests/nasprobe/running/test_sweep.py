import numpy as np
import pytest
import torch
from small_networks import narrowed
from torch import nn

from nasprobe import Method, Scorer
from nasprobe.networks.probe import Unscorable
from nasprobe.result import NOT_FINITE


def test_the_standard_error_is_the_spread_of_the_score_over_seeds():
    example = torch.randn(256, 20, generator=torch.Generator().manual_seed(0))
    scorers = [Scorer(example=example, method="screen", inits=4, seed=n, jobs=1) for n in range(25)]
    results = [scorer.measure(narrowed(8)) for scorer in scorers]
    typical = np.sqrt(np.mean([result.score_se**2 for result in results]))
    assert typical == pytest.approx(np.std([result.score for result in results], ddof=1), rel=0.4)
    assert Scorer(example=example, method="screen").measure(narrowed(8)).score_se is None


@pytest.mark.parametrize("broken", [0, 2])
def test_a_network_that_overflows_in_any_one_initialisation_has_no_score(broken):
    class Overflowing(Method):
        name = "overflowing"

        def read_draws(self, probe, draws):
            if broken in draws:
                raise Unscorable(NOT_FINITE)
            return [{self.name: [1.0]}]

    scorer = Scorer(example=torch.eye(8, 2), method=Overflowing(), inits=3, samples=4, jobs=1)
    assert scorer.measure(nn.Linear(2, 2)).status == NOT_FINITE
