"""The GPU gives the CPU's results, to rounding. These run only where there is one."""

import numpy as np
import pytest
import torch

import entanglement
from nasprobe import Scorer, build

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def on_both(archs, **options):
    return [Scorer(device=device, **options).score_many(archs) for device in ("cpu", "cuda")]


@pytest.mark.parametrize(("method", "count"), [("screen", 600), ("geometry", 60)])
def test_cells(method, count):
    np.testing.assert_allclose(*on_both(range(count), method=method), atol=0.01)


@pytest.mark.parametrize("method", ["geometry", "naswot", "synflow", "zico", "aznas", "f_mean"])
def test_modules(method):
    models = [build(index) for index in (0, 1, 6111)]
    np.testing.assert_allclose(*on_both(models, method=method), rtol=0.01)


def test_a_recurrent_module():
    np.testing.assert_allclose(*on_both([torch.nn.LSTM(5, 16, 2, batch_first=True)]), atol=0.01)


def test_nb101():
    np.testing.assert_allclose(*on_both(["i3m1o:01,12,23,34,04"], space="nb101"), atol=0.01)


def test_the_paper_protocol():
    options = {"preset": "paper", "inits": 2, "samples": 256}
    cpu, cuda = (
        Scorer(device=device, **options).measure(1).to_dict() for device in ("cpu", "cuda")
    )
    for name in ("score", "fisher_s", "f_mean", "cstd", "mle", "two_nn"):
        assert cuda[name] == pytest.approx(cpu[name], abs=0.01)


def test_the_data_side():
    for device in ("cuda", "cpu"):  # in this order, the CPU's workers fork after autograd has run
        pair = entanglement.measure("digits", classes=(1, 8), measures="hessian", device=device)
        assert pair.pairs[0].network_accuracy > 0.98
        assert pair.pairs[0].curvature > 0
        assert entanglement.prune("digits", keep=0.5, device=device).X.shape[0] == 1797
        needed = entanglement.sample_complexity("digits", target=0.9, device=device).samples_needed
        assert 30 < needed < 500
