import random
import subprocess
import sys
import threading

import pytest
import torch
from threadpoolctl import threadpool_info

from entanglement.common import at_most_threads, cudnn_settings, own_random_state, torch_threads
from entanglement.data import load_dataset

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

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


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
def test_random_numbers_follow_the_seed_and_the_callers_go_on(device):
    def draw():
        return torch.rand(4, device=device).tolist()

    with own_random_state(1, device):
        expected = draw(), draw()
    with own_random_state(1, device):
        first = draw()
        with own_random_state(1, device):
            assert draw() == first
        assert (first, draw()) == expected


def test_overlapping_loads_give_the_random_state_back():
    def rows(meanwhile):
        meanwhile()
        yield from (([random.random()], n) for n in range(4))

    def start_other():
        other.start()
        began.wait(0.2)  # in vain, since the other load waits for its turn

    began, ended, before = threading.Event(), threading.Event(), random.getstate()
    outlasting = rows(lambda: (began.set(), ended.wait()))
    other = threading.Thread(target=load_dataset, args=[outlasting], daemon=True)
    load_dataset(rows(start_other))
    ended.set()
    other.join()
    assert random.getstate() == before


def test_more_jobs_start_no_more_threads_than_the_caller_allows():
    with torch_threads(1), at_most_threads(8):
        assert {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())} == {
            1
        }


def test_settings_that_overlap_as_in_threads_give_the_callers_back():
    first, second = (cudnn_settings(deterministic=True) for _ in range(2))
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert torch.backends.cudnn.deterministic
    second.__exit__(None, None, None)
    assert not torch.backends.cudnn.deterministic


def test_precision_is_full_inside_and_the_callers_choice_comes_back_whole():
    subprocess.run([sys.executable, "-c", PRECISION], check=True)
