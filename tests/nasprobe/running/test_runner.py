import gc
import math
import tracemalloc

import torch
from small_networks import narrowed
from torch import nn

from nasprobe import Method, Scorer
from nasprobe.running import runner


def test_modules_on_two_cores_and_from_a_generator_equal_single_calls():
    def one_changing_model():
        model = narrowed(1)
        for neck in (1, 4, 16):
            model[2], model[4] = nn.Linear(32, neck), nn.Linear(neck, 32)
            yield model

    scorer = Scorer(method="screen", jobs=2)
    models = [narrowed(neck) for neck in (1, 4, 16)]
    expected = [scorer(model) for model in models]
    assert scorer.score_many(models).tolist() == expected
    assert scorer.score_many(one_changing_model()).tolist() == expected


def test_a_known_network_is_not_scored_again():
    class Counting(Method):
        name, calls = "counting", 0

        def score(self, model, images, labels):
            Counting.calls += 1
            return 0.0

    scorer = Scorer(method=Counting(), jobs=1)
    assert (scorer(narrowed(8)), scorer(narrowed(8)), Counting.calls) == (0, 0, 1)


def test_cells_that_differ_on_a_dead_edge_share_a_score_and_one_run():
    scoring = Scorer()
    plain = scoring.measure("- - - 3x3 - -")
    padded = scoring.measure("3x3 - - 3x3 - -")
    assert plain.score == padded.score
    assert plain.arch != padded.arch
    assert plain.index != padded.index
    assert padded.params - plain.params == 243_040
    assert scoring.networks_run == 1


def test_memory_is_flat_over_a_generator(monkeypatch):
    monkeypatch.setattr(runner, "CACHE_SIZE", 100)
    monkeypatch.setattr(runner, "CHUNK", 100)
    scoring, held = Scorer(method="params", jobs=1), []

    def cells():
        for index in range(10_000):
            if index in (1010, 9999):
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
            yield index

    scoring(0)
    tracemalloc.start()
    assert len(scoring.score_many(cells())) == 10_000
    tracemalloc.stop()
    assert held[1] - held[0] < 50 * 9000  # a float and its place in a list
    assert len(scoring._cache) == 100


def test_no_network_scores_below_one_whose_score_is_undefined():
    class Singular(Method):
        name, disconnected_score = "singular", -1000

        def score(self, model, images, labels):
            return [-1544, math.nan, -998][model.out_features - 1]

    scorer = Scorer(example=torch.eye(8), method=Singular(), samples=8, jobs=1)
    assert scorer.score_many([nn.Linear(8, n) for n in (1, 2, 3)]).tolist() == [-999, -999, -998]
