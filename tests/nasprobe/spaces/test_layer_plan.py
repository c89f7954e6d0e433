"""What holds for every built-in space of choices."""

import math
import pickle
import random
from collections import Counter

import pytest
import torch
from torch import nn

from nasprobe import InputError, Scorer, Task, build
from nasprobe.networks.survey import count_size
from nasprobe.spaces.space import get_space

NAMES = ["convnet", "mobilenet", "darts", "transformer", "mlp"]
SHAPES = [(1, 8, 8), (3, 5, 131), (2, 1, 1), (6, 301), (1, 3), (13,), (2, 5, 6, 7)]
TASKS = [*(Task.for_shape(shape, 3) for shape in SHAPES), Task.for_shape((21,), 3, vocabulary=50)]
MNIST = Task.for_shape((1, 28, 28), 10)
# Between them they hold every kind of layer.
SMALL = {
    "convnet": "sepres-w8-g1.5-n2-d1-k3-s2-pool-flat-h32",
    "mobilenet": "1311-2310-1310-1310-1510-1310-1320-w0.25-r8",
    "darts": "i0i1m0a1i2d3i0i4|i0a1m2i2i0s3i2i4-c8-l3",
    "transformer": "w16-d1-h2-x2-p2",
    "mlp": "res-w16-d1-gelu-batch-p0.1-periodic",
}


def inputs_for(task, count):
    shape, source = (count, *task.input_shape), torch.Generator().manual_seed(0)
    if task.vocabulary:
        return torch.randint(task.vocabulary, shape, generator=source)
    return torch.randn(shape, generator=source)


@pytest.mark.parametrize("name", NAMES)
def test_the_size_is_the_built_networks_on_every_form_of_input(name):
    space, rng = get_space(name), random.Random(0)
    for task in (task for task in TASKS if task.form in space.forms):
        for _ in range(1 if name in ("darts", "mobilenet") else 4):
            arch = min((space.sample(rng) for _ in range(6)), key=lambda a: space.size(a, task))
            model = build(arch, name, task)
            assert model.eval()(inputs_for(task, 1)).shape == (1, 3), arch
            assert space.size(arch, task) == count_size(model, task), (arch, task)


@pytest.mark.parametrize("name", [*NAMES, "nb201"])
def test_a_string_its_choices_and_its_short_name_are_one_architecture(name):
    space, rng = pickle.loads(pickle.dumps(get_space(name))), random.Random(1)
    for _ in range(50):
        arch = space.sample(rng)
        chosen, short = space.choices(arch), space.short_name(arch)
        assert space.parse(arch) == space.parse(chosen) == space.parse(short) == arch
        assert list(chosen) == list(space.options)
        assert all(value in space.options[key] for key, value in chosen.items())
        assert len(short) <= 46
        child = space.choices(space.mutate(arch, rng))
        ((key, value),) = child.items() - chosen.items()
        if not isinstance(value, str):
            assert abs(space.options[key].index(value) - space.options[key].index(chosen[key])) == 1


@pytest.mark.parametrize("name", NAMES)
def test_samples_cover_every_order_of_magnitude(name):
    space, rng = get_space(name), random.Random(2)
    task = Task.for_shape((13,), 3) if name == "mlp" else MNIST
    sizes = [space.size(space.sample(rng), task)[0] for _ in range(300)]
    counts = Counter(int(math.log10(size)) for size in sizes)
    assert min(counts[power] for power in (3, 4, 5)) >= 15


@pytest.mark.parametrize("name", NAMES)
def test_a_network_is_scored_learns_and_exports_for_any_batch(name):
    task = Task.for_shape((1, 11, 12), 2)
    inputs, labels = inputs_for(task, 16), torch.arange(16) % 2
    result = Scorer(name, example=inputs, task=task, inits=1, jobs=1).measure(SMALL[name])
    assert result.status == "ok"
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = build(SMALL[name], name, task)
        optimiser = torch.optim.Adam(model.parameters(), 0.01)
        for _ in range(20):
            optimiser.zero_grad()
            (loss := nn.functional.cross_entropy(model(inputs), labels)).backward()
            optimiser.step()
    assert loss < 0.3
    assert all(values.grad is not None for values in model.parameters())
    batch = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(model.eval(), (inputs,), dynamic_shapes=batch).module()
    for count in (1, 5):
        torch.testing.assert_close(exported(inputs[:count]), model(inputs[:count]))


@pytest.mark.parametrize(
    ("name", "arch", "message"),
    [
        ("transformer", "w17-d1-h2-x2-p2", "Unknown width '17' .* 8, 16, 24"),
        ("transformer", "w16-d1-2-x2-p2", "part '2' .* h{heads}: heads is one of 1, 2, 4, 8"),
        ("transformer", "w16-d1", "5 parts .* has 2"),
        ("transformer", 7, "5 parts"),
        ("transformer", {"width": 16}, "lacks depth"),
        ("mlp", "plain-w8-d1-tanh-none-p0-raw", "Unknown activation 'tanh' .* relu, gelu"),
        ("mobilenet", "-".join(["e1k3l1s0"] * 6 + ["e1k4l1s0"]), "Unknown kernel_7 '4' .* 3, 5, 7"),
        ("nb201", {"edge_0_2": "none", "edge": "none"}, "unknown choice 'edge'"),
    ],
)
def test_an_error_names_the_part_and_what_it_may_be(name, arch, message):
    with pytest.raises(InputError, match=message):
        get_space(name).parse(arch)


def test_other_spellings_are_read():
    assert get_space("mlp").parse(" Plain-W8-d1-ReLU-none-p.10-raw\n") == (
        "plain-w8-d1-relu-none-p0.1-raw"
    )


def test_a_space_refuses_data_of_another_form():
    with pytest.raises(InputError, match=r"convnet is for images .* holds vectors"):
        build(SMALL["convnet"], "convnet", Task.for_shape((13,), 3))
