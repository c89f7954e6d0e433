import pytest
from torch import nn

from nasprobe import InputError, Scorer, Space, search


class Widths(Space):
    name = "widths"

    def sample(self, rng):
        return str(rng.choice([2, 4, 8, 16]))

    def build(self, arch, task):
        width = int(arch)
        return nn.Sequential(nn.Conv2d(3, width, 3), nn.ReLU(), nn.Conv2d(width, width, 3))


def test_evolution_beats_random_search_and_repeats(screen):
    evolved = search(screen, "evolution", 150)
    assert len(evolved) == evolved.arch.nunique() == 150
    assert evolved.score[:10].mean() > search(screen, "random", 150).score[:10].mean()
    assert evolved.equals(search(screen, "evolution", 150))


@pytest.mark.parametrize("algorithm", ["random", "evolution"])
def test_only_a_shortlist_within_the_limits_gets_the_full_score(algorithm):
    scorer = Scorer(jobs=1)
    table = search(scorer, algorithm, 50, max_params="0.4M", max_flops=48e6, shortlist=3)
    assert (scorer.screening.networks_run, scorer.networks_run) == (50, 3)
    assert table.params.max() <= 400_000
    assert table.flops.max() <= 48_000_000
    assert table.score.tolist() == scorer.score_many(table.arch).tolist()


def test_a_users_space_is_searched_until_it_runs_out():
    table = search(Scorer(Widths(), inits=1, jobs=1), "evolution", 100, max_params=1000)
    assert table.score.is_monotonic_decreasing
    assert sorted(table.params) == [width * 28 + width * (9 * width + 1) for width in (2, 4, 8)]


def test_nb101_is_searched_under_a_limit():
    table = search(Scorer("nb101", method="params", jobs=1), "evolution", 80, max_params="3M")
    assert 2_700_000 < table.params[0] <= 3_000_000


@pytest.mark.parametrize("algorithm", ["random", "evolution"])
def test_a_search_by_the_score_starts_from_a_baseline(algorithm, scorer):
    own = {"width": 3, "depth": 2, "kind": "b"}
    table = search(scorer, algorithm, 10, baseline=own)
    assert (len(table), scorer.space.parse(own) in table.arch.tolist()) == (10, True)
    assert table.gain.tolist() == (table.params - 15).tolist()
    changes = [
        sum(own[n] != v for n, v in scorer.space.choices(arch).items()) for arch in table.arch
    ]
    assert (changes.count(1) >= 5) == (algorithm == "evolution")


def test_options_that_do_not_go_together_are_refused(scorer, accuracy):
    for arguments, cause in [
        ({"algorithm": "guided"}, "needs evaluate"),
        ({"evaluate": accuracy}, "choose guided"),
        ({"algorithm": "guided", "evaluate": accuracy, "front": True}, "not a front"),
    ]:
        with pytest.raises(InputError, match=cause):
            search(scorer, **arguments)


def test_a_module_is_no_baseline():
    with pytest.raises(InputError, match="from_choices"):
        search(Scorer(), baseline=nn.Linear(2, 2))
