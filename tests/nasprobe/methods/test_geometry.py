"""The six laws of docs/method.md, on generated networks and generated respellings."""

import functools
import math

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from spellings import ACTIVATIONS, SHAPES, Lambda, designs, example, layer
from torch import nn
from torch.nn import functional

from nasprobe import Scorer

EXAMPLES = 25
law = settings(
    max_examples=EXAMPLES, derandomize=True, database=None, deadline=None, phases=[Phase.generate]
)
WITH_POSITIONS = ("images", "series", "tokens")


@functools.cache
def scorer(form):
    return Scorer(method="screen", example=example(form), jobs=1)


def score(design, **how):
    return scorer(design.form)(design.build(**how))


def doubling(design):
    return score(design.changed(width=lambda block: 2 * block.width)) - score(design)


@settings(law, max_examples=3 * EXAMPLES)
@given(designs(), st.data())
def test_the_same_function_in_another_spelling_gets_the_same_score(design, data):
    respelt = score(design, choose=lambda options: data.draw(st.sampled_from(options)))
    assert abs(respelt - score(design)) < 0.1 * doubling(design)


@law
@given(designs(has_attention=False), st.data())
def test_a_linear_network_earns_nothing_by_any_size(design, data):
    linear = design.changed(activation="none")
    spelt = score(linear, choose=lambda options: data.draw(st.sampled_from(options)))
    assert spelt == score(linear.changed(width=256)) == math.log(0.05)
    assert spelt < score(design) - doubling(design)


@law
@given(designs(width=32, has_attention=False), st.sampled_from(["none", "relu"]), st.booleans())
def test_a_narrow_part_earns_no_more_than_it_can_carry(design, activation, widens):
    def beside(form, inputs, outputs, kernel):
        def part():
            back = layer(form, 1, outputs, 1) if widens else nn.Identity()
            bend = Lambda(ACTIVATIONS[activation][0])
            return nn.Sequential(layer(form, inputs, 1, kernel), bend, back)

        return Lambda(lambda x, *parts: sum(p(x) for p in parts), *(part() for _ in range(8)))

    design = design.changed(activation="relu", kernel=3)
    if len(design.blocks) > 1 and (design.form != "vectors" or activation == "none"):
        assert score(design, beside=beside) - score(design) < 0.25 * doubling(design)


@pytest.mark.parametrize("neck_at", [1, 3])
def test_width_behind_or_before_a_neck_earns_little(neck_at):
    def network(width, neck):
        widths = [12, width, width, width, 4]
        widths[neck_at] = neck
        layers = map(nn.Linear, widths, widths[1:])
        return nn.Sequential(*(part for one in layers for part in (nn.ReLU(), one)))[1:]

    scores = scorer("vectors")
    assert scores(network(512, 1)) == pytest.approx(scores(network(32, 1)))
    assert scores(network(512, 1)) < scores(network(64, 64))


@law
@given(designs(WITH_POSITIONS, has_attention=True))
def test_attention_earns_something(design):
    assert score(design.changed(has_attention=False)) < score(design) - 0.1 * doubling(design)


MIXERS = {
    "depthwise": lambda: nn.Conv1d(16, 16, 3, padding=1, groups=16),
    "pooling": lambda: nn.AvgPool1d(3, 1, 1),
    "dense": lambda: nn.Linear(12, 12),
    "fourier": lambda: Lambda(lambda x: torch.fft.fft(x).real),
    "shift": lambda: Lambda(lambda x: x.roll(1, 2)),
    "graph": lambda: Lambda(lambda x: x @ (torch.eye(12) + torch.eye(12).roll(3, 0))),
    "recurrent": lambda: Lambda(lambda x, gru: gru(x.mT)[0].mT, nn.GRU(16, 16, batch_first=True)),
}


@pytest.mark.parametrize("mixer", MIXERS)
def test_any_part_that_mixes_positions_earns_something(mixer):
    def network(make, width=32):
        def block():
            feed = nn.Sequential(nn.Conv1d(16, width, 1), nn.GELU(), nn.Conv1d(width, 16, 1))
            return Lambda(lambda x, mix, feed: (y := x + mix(x)) + feed(y), make(), feed)

        return nn.Sequential(nn.Conv1d(3, 16, 1), *(block() for _ in range(4)))

    scores = scorer("series")
    assert scores(network(nn.Identity)) < scores(network(MIXERS[mixer])) - 0.3


@settings(law, max_examples=EXAMPLES // 5)
@given(designs())
def test_the_standard_error_covers_the_spread_over_seeds(design):
    options = {"method": "screen", "inits": 3, "example": example(design.form), "jobs": 1}
    results = [Scorer(seed=seed, **options).measure(design.build()) for seed in range(5)]
    typical = math.sqrt(np.mean([result.score_se**2 for result in results]))
    assert np.std([result.score for result in results]) <= 2.5 * typical + 1e-9


@law
@given(designs(), st.integers(5, 16))
def test_more_width_never_scores_lower(design, quarters):
    wider = design.changed(width=lambda block: block.width * quarters // 4)
    assert score(wider) >= score(design)


def test_the_score_of_a_small_network_equals_its_closed_form():
    layers = nn.Linear(12, 20), nn.ReLU(), nn.Linear(20, 10), nn.GELU(), nn.Linear(10, 4)
    expected = 0.5 * math.log(1 + 12 * 20 + 20 * 10) + 0.5 * math.log(1 + 20 + 10)
    assert scorer("vectors")(nn.Sequential(*layers)) == pytest.approx(expected)
    # Each weight is used at 12 positions, and a change of one input reaches 3 of them.
    convolution = nn.Sequential(nn.Conv1d(3, 16, 3, padding=1), nn.ReLU())
    shared, spread = 12**0.75, (1 - 3**-0.5) / (1 - 12**-0.5)
    capacity = 0.5 * math.log1p(16 * 9 * shared) + 0.5 * math.log1p(16 * shared)
    assert scorer("series")(convolution) == pytest.approx(capacity + math.log(0.05 + 0.95 * spread))


@pytest.mark.parametrize(("kernel", "least", "most"), [(1, 0.05, 0.05), (3, 0.5, 1)])
def test_strided_layers_mix_by_their_kernel(kernel, least, most):
    first, second = (nn.Conv2d(channels, 8, kernel, 2, kernel // 2) for channels in (3, 8))
    result = Scorer(method="screen").measure(nn.Sequential(first, nn.ReLU(), second, nn.ReLU()))
    assert least - 1e-9 <= math.exp(result.details["mixing"]) <= most + 1e-9


def test_pooling_before_or_after_the_activation_and_masks_are_spellings_too():
    def network(*middle, groups=1):
        second = nn.Conv2d(16, 16, 3, padding=1, groups=groups)
        return nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), *middle, second, nn.ReLU())

    def masked(x, dense):
        mask = torch.eye(4).repeat_interleave(4, 0).repeat_interleave(4, 1)[..., None, None]
        return functional.conv2d(x, dense.weight * mask, dense.bias, padding=1)

    scores, spelt = scorer("images"), network(nn.ReLU())
    pooled_first = scores(network(nn.MaxPool2d(2), nn.ReLU()))
    assert pooled_first == pytest.approx(scores(network(nn.ReLU(), nn.MaxPool2d(2))), abs=0.1)
    spelt[2] = Lambda(masked, spelt[2])
    assert scores(spelt) == pytest.approx(scores(network(nn.ReLU(), groups=4)))


def gated(x, inputs, states):
    state = memory = x.new_zeros(len(x), 8)
    for step in x.unbind(2):
        i, f, g, o = (inputs(step) + states(state)).chunk(4, 1)
        memory = f.sigmoid() * memory + i.sigmoid() * g.tanh()
        state = o.sigmoid() * memory.tanh()
    return state


def dense(*parts):
    return nn.Sequential(nn.Linear(12, 16), *parts)


def pointwise(norm):
    return nn.Sequential(nn.Conv2d(3, 8, 1), norm, nn.ReLU(), nn.Conv2d(8, 8, 1), nn.ReLU())


def branches(make, join=sum):
    return Lambda(lambda x, *parts: join([part(x) for part in parts]), *(make() for _ in range(4)))


def square():
    return nn.Linear(16, 16)


EQUIVALENT = {
    "lstm": (
        "series",
        Lambda(lambda x, lstm: lstm(x.mT)[0][:, -1], nn.LSTM(3, 8, batch_first=True)),
        Lambda(gated, nn.Linear(3, 32), nn.Linear(8, 32)),
    ),
    "glu": ("vectors", dense(nn.GLU()), dense(Lambda(lambda x: x[:, :8] * x[:, 8:].sigmoid()))),
    "maxout": (
        "vectors",
        dense(Lambda(lambda x: torch.maximum(*x.chunk(2, 1)))),
        dense(Lambda(lambda x: x.unflatten(1, (2, 8)).amax(1))),
    ),
    "link": (
        "vectors",
        dense(nn.ReLU(), square()),
        dense(nn.ReLU(), square(), Lambda(lambda x: x.softmax(1).log())),
    ),
    "idle clamp": ("vectors", dense(square()), dense(Lambda(lambda x: x.clamp(-20, 20)), square())),
    "group norm": ("images", pointwise(nn.BatchNorm2d(8)), pointwise(nn.GroupNorm(2, 8))),
    "instance norm": ("images", pointwise(nn.BatchNorm2d(8)), pointwise(nn.InstanceNorm2d(8))),
    "mean": (
        "images",
        pointwise(nn.Identity()),
        pointwise(Lambda(lambda x: x - x.mean((2, 3), True))),
    ),
    **{
        name: ("vectors", dense(nn.ReLU(), square(), nn.ReLU()), dense(nn.ReLU(), part, nn.ReLU()))
        for name, part in {
            "stacked": branches(square, lambda parts: torch.stack(parts).sum(0)),
            "normed": branches(lambda: nn.Sequential(nn.BatchNorm1d(16), square())),
            "chained": branches(lambda: nn.Sequential(square(), square())),
            "zeroed": Lambda(
                lambda x, a, b: a(x) + torch.zeros(1) * b(x.tanh()), square(), square()
            ),
        }.items()
    },
}


@pytest.mark.parametrize("name", EQUIVALENT)
def test_equivalent_networks_get_the_same_score(name):
    form, first, second = EQUIVALENT[name]
    assert scorer(form)(second) == pytest.approx(scorer(form)(first), abs=0.02)


def test_the_order_of_inputs_and_outputs_does_not_matter():
    def run(image, vector, stem, side, *chain):
        x = early = stem(image).relu() + side(vector)[..., None, None]
        for link in chain:
            x = link(x).relu()
        return x, early * 2

    class Both(nn.Sequential):
        def forward(self, *inputs):
            return run(*inputs[:: self.order], *self)[:: self.order]

    parts = nn.Conv2d(3, 4, 3), nn.Linear(12, 4), *(nn.Conv2d(4, 4, 1) for _ in range(20))
    results = []
    for order in (1, -1):
        (model := Both(*parts)).order = order
        inputs = (example("images"), example("vectors"))[::order]
        results.append(Scorer(method="screen", example=inputs).measure(model))
    assert results[0].score == pytest.approx(results[1].score)
    assert results[0].details["instability"] == pytest.approx(math.log(20 / 16))


@pytest.mark.parametrize("form", SHAPES)
@given(st.data())
@settings(law, max_examples=2)
def test_the_default_method_gives_the_same_score(form, data):
    design = data.draw(designs([form]))
    full = Scorer(example=example(form), samples=16, jobs=1)(design.build())
    assert full == pytest.approx(score(design), abs=0.05)
