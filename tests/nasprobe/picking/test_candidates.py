from types import SimpleNamespace

import pytest
import torch

from nasprobe import Scorer, Task
from nasprobe.costs import Limits
from nasprobe.picking.candidates import (
    LAYER_WORK,
    POSITION_WORK,
    LargeCandidates,
    RangeMeter,
    most_params,
    most_work,
    work_of,
)
from nasprobe.searching.meter import Meter
from nasprobe.spaces.mixed import MixedSpace
from nasprobe.spaces.space import get_space


def test_the_data_and_the_time_set_the_range():
    def params(samples=1000, dimension=10, error=0.1):
        evidence = SimpleNamespace(dimensions={"mle": dimension}, linear_error=error)
        return most_params(evidence, SimpleNamespace(y=range(samples)))

    assert min(params(samples=2000), params(dimension=20), params(error=0.3)) > params()
    assert most_work(600, "cpu") > most_work(300, "cpu")


def test_work_counts_each_layer_and_position():
    space, task = get_space("convnet"), Task.for_shape((1, 16, 16), 2)
    arch = "plain-w8-g1-n2-d1-k3-s1-pool-mean-h0"
    overhead = 4 * LAYER_WORK + (256 + 256 + 64 + 1) * POSITION_WORK
    assert (
        work_of(Meter(Scorer(space, task=task), Limits()), arch)
        == space.size(arch, task)[1] + overhead
    )


@pytest.mark.parametrize("work", [1, 400_000])
def test_candidates_of_several_spaces_keep_to_the_range_or_raise_it(work):
    space = MixedSpace(get_space("convnet"), get_space("transformer"))
    task = Task.for_shape((2, 24), 2)
    scorer = Scorer(space, example=torch.randn(8, 2, 24), task=task, method="screen", jobs=1)
    meter = RangeMeter(scorer, Limits.parse(max_params="3k"), 10**6, work)
    archs = LargeCandidates(meter).sample(12)
    assert len(archs) == 12
    assert max(work_of(meter, arch) for arch in archs) <= meter.limits["flops"] <= 400_000
    assert max(result.params for result in scorer.measure_many(archs)) <= 3000
    assert work == 1 or {space.member(arch).name for arch in archs} == {
        "convnet",
        "transformer",
    }
