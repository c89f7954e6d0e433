import functools
import pickle
import random

import numpy as np
import pytest
import torch
from torch import nn

from nasprobe import InputError, Scorer, Space, Task, build

TASK = Task.for_shape((5,), 2)
EXAMPLE = torch.randn(16, 5, generator=torch.Generator().manual_seed(0))
NOTEBOOK = """
from torch import nn
SCALE = 2
class Net(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.Linear(5, widened(width)), nn.ReLU(), nn.Linear(widened(width), 2))
def widened(width):
    return width * SCALE if str(width) not in {"a", "b", "c"} else 0
make = lambda task, width: Net(width)
"""


def perceptron(task, width, activation=nn.ReLU):
    return nn.Sequential(nn.Linear(5, width), activation(), nn.Linear(width, task.classes))


def from_notebook(source):
    cells = {"__name__": "__main__"}
    exec(source, cells)
    return Space.from_choices(cells["make"], {"width": [4, 8]})


def scorer_for(space, **options):
    return Scorer(space, example=EXAMPLE, task=TASK, inits=1, **{"jobs": 1} | options)


def test_a_space_lists_samples_and_mutates():
    space = Space.from_choices(perceptron, {"width": [8, 2, 4], "activation": [nn.ReLU, nn.Tanh]})
    rng = random.Random(0)
    assert len(space.all()) == 6
    assert {space.sample(rng) for _ in range(60)} == set(space.all())
    assert {space.mutate("width=8,activation=ReLU", rng) for _ in range(30)} == {
        "width=4,activation=ReLU",
        "width=8,activation=Tanh",
    }
    assert space.choices(" activation = tanh, width = 4") == {"width": 4, "activation": nn.Tanh}
    assert isinstance(build({"width": 4, "activation": nn.Tanh}, space, TASK)[1], nn.Tanh)
    assert Space.from_choices(lambda task, **_: 0, dict.fromkeys("abcdef", range(9))).all() is None


def test_values_may_be_any_objects():
    values = [None, "None", (3, 5), (), "a, b", {"p": 1}, lambda: 1, lambda: 2, -1e-5, np.eye(2)]
    values += [nn.ReLU(), nn.ReLU(), functools.partial(nn.ELU, 2), True, 16, "16", ""]
    space = Space.from_choices(lambda task, value: None, {"value": values})
    for arch, value in zip(space.all(), values, strict=True):
        assert space.choices(arch)["value"] is value
        assert space.parse({"value": value}) == space.parse(space.short_name(arch)) == arch
    assert space.all()[2] == "value=3x5"


def test_numpy_numbers_and_repeats_are_plain_values():
    space = Space.from_choices(perceptron, {"width": np.array([4, 4, 8])})
    assert space.all() == ["width=4", "width=8"]
    assert type(space.choices({"width": np.int64(8)})["width"]) is int


def test_a_module_among_the_values_is_left_as_it_is():
    layer = nn.Linear(5, 5)
    before = layer.weight.clone()
    space = Space.from_choices(
        lambda task, first: nn.Sequential(first, perceptron(task, 4)), {"first": [layer]}
    )
    scorer_for(space)(space.all()[0])
    assert torch.equal(layer.weight, before)


def test_a_notebooks_space_gives_equal_scores_in_workers_and_after_pickling():
    space = from_notebook(NOTEBOOK)
    scores = scorer_for(space).score_many(space.all()).tolist()
    assert scorer_for(space, jobs=2).score_many(space.all()).tolist() == scores
    assert pickle.loads(pickle.dumps(scorer_for(space))).score_many(space.all()).tolist() == scores


@pytest.mark.parametrize(
    ("make", "choices", "message"),
    [
        (perceptron, {}, "must be a dict"),
        (perceptron, {"width": 4}, "width needs a list"),
        (perceptron, {"width": []}, "width needs a list"),
        (perceptron, {"width": "48"}, "width needs a list"),
        (perceptron, {"the width": [4]}, "named like a Python argument"),
        (perceptron, {"width": [4], "depth": [1]}, r"build\(task, width=..., depth=...\)"),
        (lambda width: None, {"width": [4]}, r"build\(task, width=...\)"),
        (nn.ReLU(), {"width": [4]}, "not a module"),
        (lambda task, width: None, {"width": [4]}, "must return a torch.nn.Module"),
    ],
)
def test_a_wrong_definition_is_explained(make, choices, message):
    with pytest.raises(InputError, match=message):
        build("width=4", Space.from_choices(make, choices), TASK)


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        ("width=5", "Unknown width '5' .* 4, 8"),
        ("depth=4", "unknown choice 'depth'"),
        ("width=4,width=8", "each choice once"),
        ("", "lacks width"),
    ],
)
def test_a_wrong_string_is_explained(arch, message):
    with pytest.raises(InputError, match=message):
        Space.from_choices(perceptron, {"width": [4, 8]}).parse(arch)
