import random

import pytest

from nasprobe import InputError, Task
from nasprobe.spaces.convnet import ConvNet

MNIST = Task.for_shape((1, 28, 28), 10)


def test_tight_limits_leave_hundreds_of_convnets():
    space, rng = ConvNet(), random.Random(3)
    sizes = [space.size(arch, MNIST) for arch in {space.sample(rng) for _ in range(2000)}]
    assert sum(params <= 5000 for params, _ in sizes) >= 200
    assert sum(flops <= 10**6 for _, flops in sizes) >= 400


def test_keywords_narrow_a_space():
    space, rng = ConvNet(kernel=[3], width=[16, 8]), random.Random(0)
    drawn = [space.choices(space.mutate(space.sample(rng), rng)) for _ in range(50)]
    assert {(chosen["kernel"], chosen["width"]) for chosen in drawn} == {(3, 8), (3, 16)}
    assert ConvNet().options["kernel"] == (3, 5, 7)
    for narrowed in ({"kernel": [4]}, {"kernel": 3}, {"kernel": []}, {"kernels": [3]}):
        with pytest.raises(InputError, match="kernel"):
            ConvNet(**narrowed)
