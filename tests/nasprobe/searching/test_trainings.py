import functools
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import nasprobe
from nasprobe import InputError, search
from nasprobe.searching import trainings
from nasprobe.searching.trainings import name_of


class Trainer:
    def __init__(self, accuracy, stop_at=None):
        self.accuracy, self.stop_at, self.calls = accuracy, stop_at, []

    def __call__(self, arch):
        if len(self.calls) == self.stop_at:
            raise KeyboardInterrupt
        self.calls.append(arch)
        return math.nan if len(self.calls) == 1 and self.stop_at else self.accuracy(arch)


def test_trainings_teach_it_what_the_score_gets_wrong(scorer, accuracy):
    table = search(scorer, "guided", 20, evaluate=(train := Trainer(accuracy)))
    assert train.calls[0].startswith("width=6,depth=4")
    assert table.arch[0] == "width=4,depth=4,kind=c"
    assert table.sort_values("training").arch.tolist() == train.calls
    assert len(set(train.calls)) == 20
    assert table.accuracy.tolist() == sorted(map(accuracy, train.calls), reverse=True)


def test_it_keeps_to_the_limits_and_stops_when_they_leave_nothing(scorer, accuracy):
    table = search(scorer, "guided", evaluate=accuracy, max_params=9, where=lambda a: a[-1] == "a")
    assert sorted(table.params) == [6, 9, 9]


@pytest.mark.parametrize("max_params", [None, 15])
def test_a_baseline_is_trained_first_and_set_beside_the_results(max_params, scorer, accuracy):
    own, train = "width=5,depth=1,kind=a", Trainer(accuracy)
    table = search(scorer, "guided", 6, evaluate=train, baseline=own, max_params=max_params)
    assert (train.calls[0], len(set(train.calls))) == (own, 6)
    assert (own in table.arch.tolist()) == (max_params is None)
    assert table.gain.tolist() == [accuracy(arch) - accuracy(own) for arch in table.arch]
    assert (table.attrs["baseline"]["arch"], table.attrs["baseline"]["accuracy"]) == (own, 80)


def test_a_failed_training_is_recorded_and_skipped(scorer):
    answers = iter([math.nan, None, torch.tensor(0.5), math.inf, "0.7", 0.25])
    table = search(scorer, "guided", 7, evaluate=lambda arch: next(answers))
    assert table.accuracy[:2].tolist() == [0.5, 0.25]
    assert table.accuracy[2:].isna().all()
    assert table.error[:2].isna().all()
    assert [text.split()[-1] for text in table.error[2:]] == ["number"] * 4 + ["StopIteration:"]
    assert table.training.tolist() == [3, 6, 1, 2, 4, 5, 7]


def test_a_function_that_never_works_is_an_error_and_leaves_nothing_in_the_store(
    tmp_path, accuracy, new_scorer
):
    def train(arch):
        return known[arch]

    known, scorer = {}, new_scorer(store=tmp_path / "runs.db")
    options = {"evaluate": train, "where": lambda arch: arch.endswith("4,kind=a")}
    with pytest.raises(InputError, match=r"All 3 trainings failed.*KeyError"):
        search(scorer, "guided", 3, **options)
    known = {arch: accuracy(arch) for arch in scorer.space.all()}
    assert search(scorer, "guided", 3, **options).accuracy.notna().all()


@pytest.mark.parametrize("seed_on_return", [0, 1])
def test_an_interrupted_search_repeats_only_the_training_that_failed(
    seed_on_return, tmp_path, accuracy, new_scorer
):
    store, first, second = tmp_path / "runs.db", Trainer(accuracy, stop_at=5), Trainer(accuracy)
    with pytest.raises(KeyboardInterrupt):
        search(new_scorer(store=store), "guided", 9, evaluate=first)
    table = search(new_scorer(store=store, seed=seed_on_return), "guided", 9, evaluate=second)
    failed = first.calls[0]
    assert set(first.calls) & set(second.calls) == {failed}
    assert set(table.arch) == set(first.calls + second.calls)
    assert (len(table), len(second.calls), table.error.count()) == (9, 5, 0)
    stored = nasprobe.results(store).results.dropna(subset="accuracy")
    assert sorted(stored.arch) == sorted(table.arch)


def test_a_resumed_search_goes_the_way_of_an_unbroken_one(scorer, tmp_path, accuracy, new_scorer):
    for budget in (4, 9):
        table = search(new_scorer(store=tmp_path / "runs.db"), "guided", budget, evaluate=accuracy)
    assert table.equals(search(scorer, "guided", 9, evaluate=accuracy))


def test_searches_that_run_at_once_share_their_trainings(
    tmp_path, monkeypatch, accuracy, new_scorer
):
    def train(arch):
        calls.append(arch)
        if len(calls) <= 2:
            both_training.wait(60)
        return accuracy(arch)

    def run(_):
        scorer = new_scorer(store=tmp_path / "runs.db")
        return search(
            scorer, "guided", evaluate=train, where=lambda arch: arch.endswith("4,kind=a")
        )

    monkeypatch.setattr(trainings, "WAIT_SECONDS", 0.01)
    (tmp_path / ".nasprobe-training-of-a-killed-search").touch()
    calls, both_training = [], threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, range(2))
    assert len(calls) == 6
    assert sorted(first.arch) == sorted(second.arch) == sorted(calls)
    assert [file.name for file in tmp_path.iterdir()] == ["runs.db"]


def test_different_functions_do_not_share_trainings():
    def train(arch, epochs=1, data=None):
        return epochs

    short, long = (functools.partial(train, epochs=n, data=object()) for n in (1, 9))
    functions = (
        train,
        short,
        long,
        lambda a: train(a, 1),
        lambda a: train(a, 9),
        Trainer(len),
        {}.get,
    )
    assert len(set(map(name_of, functions))) == len(functions)
    assert name_of(short) == name_of(functools.partial(train, epochs=1, data=object()))
