import numpy as np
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


def test_a_limit_that_nothing_meets_names_the_smallest_size(screen):
    for attempt in (screen.rank, lambda **limit: search(screen, **limit)):
        with pytest.raises(InputError, match=r"at most 1,000 parameters.*73,306"):
            attempt(max_params="1k")


@pytest.mark.parametrize(
    ("space", "shape", "expected"),
    [
        ("convnet", (6, 40), (6, 40)),
        ("transformer", (6, 40), (6, 40)),
        (Space.from_choices(lambda task, width: None, {"width": [4]}), (6, 40), (6, 40)),
        ("convnet", (12, 16), (1, 12, 16)),
        ("mobilenet", (6, 40), (1, 6, 40)),
        (Widths(), (6, 40), (1, 6, 40)),
    ],
)
def test_long_arrays_in_a_file_are_series_to_a_space_that_takes_them(
    space, shape, expected, tmp_path
):
    X = np.random.default_rng(0).normal(size=(12, *shape))
    np.savez(tmp_path / "data.npz", X=X, y=np.arange(12) % 3)
    scorer = Scorer(space, tmp_path / "data.npz", method="screen", jobs=1)
    assert scorer.protocol.task.input_shape == expected
    if space == "convnet":
        assert search(scorer, "random", 1, max_params="5k").status[0] == "ok"
