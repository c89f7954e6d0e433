import random
import threading

import pytest
import torch

from entanglement.common import own_random_state
from entanglement.data import load_dataset

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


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
