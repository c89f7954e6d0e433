"""Optuna's own tests of a sampler."""

import pytest
import torch
from optuna.samplers import TPESampler
from torch import nn

from nasprobe import GuidedSampler, Scorer, Space

suite = pytest.importorskip("optuna.testing.pytest_samplers", reason="older Optunas have none")
pytestmark = pytest.mark.filterwarnings("ignore:A trial chose no architecture")


@pytest.fixture(scope="module")
def scorer():
    space = Space.from_choices(lambda task, width: nn.Linear(2, width), {"width": [1, 2]})
    return Scorer(space, example=torch.eye(8, 2), method="params", samples=4, jobs=1)


class TestIndependent(suite.BasicSamplerTestCase, suite.SingleOnlySamplerTestCase):
    @pytest.fixture
    def sampler(self, scorer):
        return lambda: GuidedSampler(scorer)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
class TestRelative(suite.RelativeSamplerTestCase):
    @pytest.fixture
    def sampler(self, scorer):
        """These tests are for a sampler that needs no random trials first."""
        options = {"n_startup_trials": 0, "multivariate": True}
        return lambda: GuidedSampler(scorer, others=TPESampler(**options))
