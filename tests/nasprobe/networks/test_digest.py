"""A stored score belongs to the network that was built, however its code was edited."""

import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing

import numpy as np
import pytest
import torch
from spellings import Lambda
from torch import nn

from nasprobe import Scorer, Space, results, search
from nasprobe.result import NetworkWarning
from nasprobe.running.store import StoreWarning
from nasprobe.spaces.mlp import Mlp

EXAMPLE = torch.randn(16, 5, generator=torch.Generator().manual_seed(0))


def network(width=8, middle=None):
    return nn.Sequential(nn.Linear(5, width), middle or nn.ReLU(), nn.Linear(width, 2))


def scorer_for(space="nb201", **options):
    return Scorer(space, example=EXAMPLE, **{"jobs": 1, "method": "screen"} | options)


class Own(Space):
    name = "own"

    def __init__(self, build):
        self.make = build

    def sample(self, rng):
        return "1"

    def build(self, arch, task):
        return self.make(int(arch))


def narrowed(build):
    class Narrowed(Mlp):
        def parse(self, arch):
            return arch

        def size(self, arch, task):
            return Space.size(self, arch, task)

        def build(self, arch, task):
            return build(int(arch))

    return Narrowed()


def chosen(build):
    return Space.from_choices(lambda task, n: build(n), {"n": [1, 2]})


@pytest.mark.parametrize("kind", [chosen, Own, narrowed])
@pytest.mark.parametrize("method", ["screen", "geometry", "flops"])
def test_a_width_from_a_file_is_never_stale(kind, method, tmp_path):
    file = tmp_path / "width.txt"
    space = kind(lambda n: network(n * int(file.read_text())))
    options = {"method": method, "store": tmp_path / "s.db"}
    lasting = scorer_for(space, **options)
    for width, runs in ((8, 1), (16, 1), (8, 0)):
        file.write_text(str(width))
        resumed, expected = (
            scorer_for(space, **options),
            scorer_for(space, method=method).measure("1"),
        )
        assert resumed.measure("1") == lasting.measure("1") == expected
        assert (resumed.networks_run, expected.flops) == (runs, 7 * width)
    listed = results(tmp_path / "s.db").results
    assert (listed.arch.nunique(), listed.network.nunique()) == (1, 2)
    assert listed.arch[0] == space.parse("1")


def scaled_by(values):
    part = Lambda(lambda x: (x * part.scale).relu())
    part.register_buffer("scale", values)
    return part


def test_every_difference_gives_another_key_and_weights_give_none():
    def two(run):
        return Lambda(run, nn.Linear(8, 8), nn.Linear(8, 8))

    middles = [
        *(nn.ReLU, nn.Tanh, lambda: nn.LeakyReLU(0.1), lambda: nn.LeakyReLU(0.2)),
        *(lambda: nn.Dropout(0.1), lambda: nn.Dropout(0.2)),
        *(lambda: scaled_by(torch.ones(8)), lambda: scaled_by(torch.arange(8.0))),
        *(lambda: Lambda(lambda x: x.relu() * 2), lambda: Lambda(lambda x: x.relu() * 3)),
        lambda: Lambda(lambda x: x[:, :1].expand(-1, 8).relu()),
        lambda: Lambda(lambda x: x[:, 1:2].expand(-1, 8).relu()),
        lambda: Lambda(lambda x: torch.from_numpy(np.tanh(x.numpy()))),
        lambda: Lambda(lambda x: torch.from_numpy(np.sin(x.numpy()))),
        lambda: two(lambda x, a, b: b(y := a(x).relu()) + y),
        lambda: two(lambda x, a, b: b(a(x).relu()) + x),
    ]
    scorer = scorer_for()
    for _ in range(2):
        scorer.measure_many([network(middle=make()) for make in middles])
        assert scorer.networks_run == len(middles)


class Steep(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.relu())
    backward = staticmethod(lambda context, gradient: 3 * gradient)


@pytest.mark.parametrize("edited", [lambda x: x.relu().detach(), lambda x: Steep.apply(x)])
def test_an_edit_that_only_gradients_show_is_not_stale(edited):
    scorer, before, after = scorer_for(method="snip"), Lambda(torch.relu), Lambda(edited)
    assert scorer(network(middle=before)) != scorer(network(middle=after))
    assert scorer(network(middle=after)) == scorer_for(method="snip")(network(middle=after))


@pytest.mark.parametrize("inits", [1, 5])
def test_modules_get_the_store_on_any_number_of_cores(inits, tmp_path):
    options = {"store": tmp_path / "s.db", "method": "geometry", "inits": inits, "jobs": 2}
    first = scorer_for(**options).measure_many([network(4), network(8)])
    resumed = scorer_for(**options)
    assert resumed.measure_many([network(8), network(6), network(4)])[::-2] == first
    assert resumed.networks_run == 1
    with closing(sqlite3.connect(tmp_path / "s.db")) as database, database:
        database.execute("UPDATE results SET summary = 'torn'")
    with pytest.warns(StoreWarning):
        assert scorer_for(**options).measure(network(4)) == first[0]


def test_the_key_is_the_same_in_another_process(tmp_path):
    script = (
        "import sys, torch, nasprobe\n"
        "layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)\n"
        "scorer = nasprobe.Scorer(method='screen', input_shape=(4, 8), store=store)\n"
        "scorer(layer)\n"
    )
    store, cells = str(tmp_path / "s.db"), {}
    subprocess.run([sys.executable, "-c", f"store = {store!r}\n{script}"], check=True)
    exec(script, {"store": store}, cells)
    assert cells["scorer"].networks_run == 0


def test_an_edited_space_is_trained_again(tmp_path):
    trained, widths = [], [8]
    space = chosen(lambda n: network(n * widths[0]))

    def evaluate(arch):
        trained.append(arch)
        return len(trained)

    for widths[0], total in ((8, 2), (8, 2), (5, 4)):
        search(scorer_for(space, store=tmp_path / "s.db"), "guided", evaluate=evaluate, budget=2)
        assert len(trained) == total


def test_a_calibration_knows_its_seed_and_its_space():
    def space(factor):
        return Space.from_choices(lambda task, n: network(factor * n), {"n": range(2, 14)})

    fitted = scorer_for(space(1)).calibrate(space(1).all(), range(12)).calibration
    with pytest.warns(NetworkWarning, match="other networks than the space"):
        changed = scorer_for(space(2), calibration=fitted)
    assert not changed.calibrate(space(2).all(), range(12)).calibration_warnings
    with pytest.warns(NetworkWarning, match="seed 0 and not 1"):
        scorer_for(space(1), calibration=fitted, seed=1)
    assert not fitted.warnings
    with warnings.catch_warnings(action="error"):
        scorer_for(space(1), calibration=fitted)
