import pytest
import torch

from nasprobe.networks.initialisation import BANK_SIZE, kaiming_from_bank


def test_weights_from_the_bank_are_kaiming_uniform_with_unrelated_rows():
    weight = kaiming_from_bank((600, 4096), 2**0.5, 0, 0, "a")
    assert weight.numel() > 2 * BANK_SIZE
    assert weight.abs().max().item() == pytest.approx((6 / 4096) ** 0.5, rel=1e-3)
    assert weight.var().item() == pytest.approx(2 / 4096, rel=0.01)
    assert torch.corrcoef(weight).fill_diagonal_(0).abs().max() < 0.1
    assert not torch.equal(weight[0], kaiming_from_bank((600, 4096), 2**0.5, 0, 1, "a")[0])
