import random

import pytest

from nasprobe import Scorer, Task
from nasprobe.inputs.tasks import TASKS
from nasprobe.spaces.nb101.cell import EXAMPLE
from nasprobe.spaces.space import get_space

SPACE, TASK = get_space("nb101"), TASKS["cifar10"]


def test_the_fast_probe_equals_the_general_path_on_equal_weights():
    """One seed gives equal weights to the probe's narrow network and to it as a plain module."""
    options = {"task": Task("small", 10, 16), "image_size": 16, "inits": 2, "samples": 16}
    scorer, arch = Scorer("nb101", **options), "i13mo:01,02,04,13,23,34"
    narrow = SPACE.fast_probe([SPACE.simplify(arch)], scorer.protocol).build()
    fast = scorer.measure(arch).to_dict()
    general = Scorer(blocks=[f"blocks.{n}" for n in range(3)], **options).measure(narrow).to_dict()
    of_blocks = "isotropy", "capacity", "linearity", "instability"
    for name in (*of_blocks, "dimension", "fisher_s", "f_mean", "f_std"):
        assert fast[name] == pytest.approx(general[name], abs=1e-4), name


def test_a_result_has_the_real_size_and_no_index():
    result = Scorer("nb101", inits=1).measure(EXAMPLE)
    assert (result.index, result.params) == (None, SPACE.size(EXAMPLE, TASK)[0])
    assert result.fisher_s > 0


def test_samples_and_mutations_are_valid_and_connected():
    rng = random.Random(0)
    for _ in range(100):
        parent = SPACE.sample(rng)
        child = SPACE.mutate(parent, rng)
        assert SPACE.parse(child) == child != parent
        assert SPACE.simplify(parent)
        assert SPACE.simplify(child)
