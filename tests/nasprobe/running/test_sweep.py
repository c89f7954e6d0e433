import pytest
import torch
from torch import nn

from nasprobe import Method, Scorer
from nasprobe.networks.module_probe import Unscorable
from nasprobe.result import NOT_FINITE


@pytest.mark.parametrize("broken", [0, 2])
def test_a_network_that_overflows_in_any_one_draw_has_no_score(broken):
    class Overflowing(Method):
        name = "overflowing"

        def read_draws(self, probe, draws):
            if broken in draws:
                raise Unscorable(NOT_FINITE)
            return [{self.name: [1.0]}]

    scorer = Scorer(example=torch.eye(8, 2), method=Overflowing(), inits=3, samples=4, jobs=1)
    assert scorer.measure(nn.Linear(2, 2)).status == NOT_FINITE
