import itertools
import random
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from nasprobe import InputError, Method, Scorer, Space, search
from nasprobe.costs import COSTS, Cost, parse_count


class Digits(Space):
    """One linear layer, as wide as the sum of the digits."""

    name = "digits"

    def __init__(self, length=3):
        self.length, self.sized = length, Counter()

    def sample(self, rng):
        return "".join(rng.choices("123456", k=self.length))

    def mutate(self, arch, rng):
        at = rng.randrange(self.length)
        return arch[:at] + rng.choice("123456") + arch[at + 1 :]

    def all(self):
        return (
            list(map("".join, itertools.product("123456", repeat=3))) * (self.length == 3) or None
        )

    def build(self, arch, task):
        model = nn.Linear(2, width(arch))
        model.arch = arch
        return model

    def size(self, arch, task):
        self.sized[arch] += 1
        return 3 * width(arch), 2 * width(arch)


class Merit(Method):
    name = "merit"

    def read_draws(self, probe, draws):
        return [{self.name: [merit(probe.build().arch)]}]


class ScreenedMerit(Merit):
    screened_by = Merit()


def width(arch):
    return sum(map(int, arch))


def merit(arch):
    return width(arch) + 4 * random.Random(arch).random()


def latency(arch):
    return width(arch) * (1 + 0.1 * random.Random(arch[::-1] + "ms").random())


def scorer_of(space, method=Merit):
    return Scorer(space, example=torch.eye(8, 2), method=method(), samples=4, jobs=1)


@pytest.fixture
def timings(monkeypatch):
    """Latency comes from a formula. Holds the architectures timed, and timed again."""
    log = SimpleNamespace(first=[], again=[], slower_again={})

    def timer(archs, surprises):
        def measure(probe):
            archs.append(arch := probe.build().arch)
            return surprises.get(arch, latency(arch))

        return measure

    timers = {"measure": timer(log.first, {}), "remeasure": timer(log.again, log.slower_again)}
    monkeypatch.setitem(COSTS, "latency", COSTS["latency"]._replace(**timers))
    return log


@pytest.mark.parametrize("method", [Merit, ScreenedMerit])
def test_the_best_that_are_fast_enough_are_found_by_timing_a_few(method, timings):
    space = Digits()
    expected = sorted((a for a in space.all() if latency(a) <= 6), key=merit, reverse=True)
    timings.slower_again[expected[0]] = 6.5
    table = scorer_of(space, method).rank(3, max_latency="6ms", shortlist=3)
    assert table.arch.tolist() == expected[1:4]
    assert table.latency_ms.tolist() == list(map(latency, expected[1:4]))
    assert timings.again == expected[:4]
    assert len(timings.first) == len(set(timings.first)) < 0.6 * len(space.all())


def test_a_loose_latency_limit_times_little_but_the_finalists(timings):
    table = search(scorer_of(Digits(6)), "random", 200, max_latency="1s", top=2)
    assert timings.again == table.arch.tolist()
    assert len(timings.first) < 60


def test_what_is_too_large_is_not_timed(timings):
    search(scorer_of(Digits()), budget=20, max_latency=8, max_params=24)
    assert max(map(width, timings.first)) <= 8


@pytest.mark.parametrize("algorithm", ["random", "evolution"])
def test_a_limit_that_one_in_a_billion_meets_does_not_starve_a_search(algorithm):
    space = Digits(20)
    table = search(scorer_of(space), algorithm, 40, max_params=3 * 27)
    assert table.arch.nunique() == 40
    assert table.params.max() <= 3 * 27
    assert len(space.sized) < 1500


def test_a_tight_latency_limit_does_not_starve_a_search(timings):
    table = search(scorer_of(Digits(12)), "random", 20, max_latency=18)
    assert len(table) == 20
    assert table.latency_ms.max() <= 18


def test_a_rule_that_few_pass_finds_them_all(screen):
    wanted = {screen.space.parse(index) for index in (1, 6111, 11472)}
    assert set(search(screen, budget=5, where=wanted.__contains__).arch) == wanted
    assert set(screen.rank(where=wanted.__contains__).arch) == wanted


def test_limits_that_nothing_meets_say_how_near_it_came(timings):
    for attempt in (Scorer.rank, search):
        with pytest.raises(InputError, match="passes the rule"):
            attempt(scorer_of(Digits()), where=lambda arch: False)
        with pytest.raises(InputError, match=r"at most 2 milliseconds.*The fewest are \d"):
            attempt(scorer_of(Digits()), max_latency=2)


@pytest.mark.parametrize("method", [Merit, ScreenedMerit])
@pytest.mark.parametrize(("name", "cost"), [("flops", width), ("latency", latency)])
def test_the_front_is_what_nothing_beats_on_both(method, name, cost, timings, tmp_path):
    points = {arch: (merit(arch), cost(arch)) for arch in Digits().all()}
    unbeaten = [
        arch
        for arch, (score, price) in points.items()
        if not any(other > score and dearer <= price for other, dearer in points.values())
    ]
    front = scorer_of(Digits(), method).rank(front=name, plot=tmp_path / "front.svg")
    assert front.arch.tolist() == sorted(unbeaten, key=merit, reverse=True)
    assert COSTS[name].unit in (tmp_path / "front.svg").read_text()


def test_evolution_for_a_front_reaches_its_cheap_end():
    fronts = [search(scorer_of(Digits(8)), how, 150, front=True) for how in ("evolution", "random")]
    assert fronts[0].flops.is_monotonic_decreasing
    assert fronts[0].flops.min() < fronts[1].flops.min()


def test_a_new_cost_is_one_entry(monkeypatch):
    outputs = Cost("units", "units", parse_count, "8", lambda probe: probe.build().out_features)
    monkeypatch.setitem(COSTS, "units", outputs)
    table = search(scorer_of(Digits()), budget=30, max_units=7, front="units")
    assert table.units.tolist() == list(map(width, table.arch))
    assert table.units.max() <= 7


def test_a_limit_that_nothing_meets_names_the_smallest_size(screen):
    for attempt in (screen.rank, lambda **limit: search(screen, **limit)):
        with pytest.raises(InputError, match=r"at most 1,000 parameters.*73,306"):
            attempt(max_params="1k")
