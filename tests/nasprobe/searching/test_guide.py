import tracemalloc

import numpy as np
import pytest
from torch import nn

from nasprobe import Space
from nasprobe.costs import Limits
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.guide import Guide, Scale
from nasprobe.searching.meter import Meter


def test_proposals_that_train_together_differ(new_scorer):
    space = Space.from_choices(lambda task, kind: nn.Linear(2, 5), {"kind": range(30)})
    guide = Guide(Candidates(Meter(new_scorer(space), Limits())))
    first, second = (space.choices(guide.ask())["kind"] for _ in range(2))
    assert abs(first - second) >= 15


def test_a_choice_of_many_values_needs_no_memory_for_each(new_scorer):
    space = Space.from_choices(lambda task, n: nn.Linear(2, 1 + n % 7), {"n": range(100_000)})
    guide = Guide(Candidates(Meter(new_scorer(space), Limits())))
    guide.tell(guide.ask(), 0.5)
    tracemalloc.start()
    try:
        guide.ask()
        assert tracemalloc.get_traced_memory()[1] < 20_000_000  # a column for each: 160 MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("values", [(8, 1, 2, 4), ("a", "b", None, 3)])
def test_the_mean_distance_of_choices_is_that_over_all_pairs(values):
    scale = Scale(values)
    places = np.array([scale.place(values[n]) for n in (0, 1, 1, 3, 0, 0)])
    distances = scale.distances(places[:, None], places)
    assert (distances[0, 1], distances[0, 4]) == (1, 0)
    assert scale.mean_distance(places) == pytest.approx(distances.mean())
