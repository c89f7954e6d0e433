from types import SimpleNamespace

import pytest
import torch

from entanglement.common.compute import cudnn_settings
from nasprobe import Scorer
from nasprobe.networks.isolation import exact_convolutions


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
def test_tf32_is_off_inside_and_the_callers_choice_comes_back():
    conv, rnn = torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    # While these two differ, torch refuses to read allow_tf32.
    with cudnn_settings(conv, fp32_precision="tf32"), cudnn_settings(rnn, fp32_precision="ieee"):
        with exact_convolutions():
            assert conv.fp32_precision == "ieee"
        assert (conv.fp32_precision, rnn.fp32_precision) == ("tf32", "ieee")


def test_a_torch_before_2_9_has_only_the_older_flag(monkeypatch):
    monkeypatch.setattr(torch.backends, "cudnn", older := SimpleNamespace(allow_tf32=True))
    with exact_convolutions():
        assert vars(older) == {"allow_tf32": False}
    assert older.allow_tf32


def test_a_numbered_cpu_is_the_cpu(screen):
    model = torch.nn.Conv2d(3, 4, 3)
    assert Scorer(method="screen", device="cpu:0")(model) == screen(model)
