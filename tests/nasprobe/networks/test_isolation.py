import subprocess
import sys

import pytest
import torch

from nasprobe import Scorer
from nasprobe.networks.operations import CPU_NAMES, described

# In a process of its own, since torch has no way back to the state that it starts in.
PRECISION = """
import torch
from entanglement.common.compute import full_precision

top = torch.backends
gpu = top.cudnn.conv, top.cudnn.rnn, top.cuda.matmul
cpu = top.mkldnn.conv, top.mkldnn.rnn, top.mkldnn.matmul

def state():
    "Each level's value, and whether it still follows the top one."
    values, given = [], top.fp32_precision
    for top.fp32_precision in ("ieee", "tf32", given):
        values += [level.fp32_precision for level in (top, top.cudnn, *gpu, *cpu)]
    return values

for choice in (
    "",
    "top.fp32_precision = 'tf32'",
    "top.fp32_precision = 'none'; top.cudnn.fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('medium'); top.cudnn.allow_tf32 = True",
):
    exec(choice)
    before = state()
    for device, levels, exact in ("cuda", gpu, {"ieee"}), ("cpu", cpu, {"ieee", "none"}):
        with full_precision(device):
            assert {level.fp32_precision for level in levels} <= exact, (choice, device)
        assert state() == before, (choice, device)
assert torch.get_float32_matmul_precision() == "medium"
"""


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
def test_precision_is_full_inside_and_the_callers_choice_comes_back_whole():
    subprocess.run([sys.executable, "-c", PRECISION], check=True)


def test_the_callers_precision_does_not_reach_a_score():
    class Watching(torch.nn.Linear):
        def forward(self, inputs):
            matmul = getattr(torch.backends.mkldnn, "matmul", None)
            seen.add(matmul.fp32_precision if matmul else torch.get_float32_matmul_precision())
            return super().forward(inputs)

    seen, before = set(), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        Scorer(method="screen", jobs=1)(Watching(4, 4))
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision(before)
    assert seen in ({"ieee"}, {"highest"})


def test_a_numbered_cpu_is_the_cpu(screen):
    model = torch.nn.Conv2d(3, 4, 3)
    assert Scorer(method="screen", device="cpu:0")(model) == screen(model)


def test_a_gpus_operations_are_named_as_the_cpus():
    def named(name):
        return described(getattr(torch.ops.aten, name).default).name

    assert named("cudnn_batch_norm") == named("native_batch_norm")
    assert named("relu_") == "relu"
    assert all(named(on_gpu) == named(on_cpu) for on_gpu, on_cpu in CPU_NAMES.items())
