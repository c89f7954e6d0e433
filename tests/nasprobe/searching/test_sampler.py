import itertools
import pickle

import optuna
import pytest

from nasprobe import GuidedSampler, InputError, search

BEST = "width=4,depth=4,kind=c"


@pytest.fixture
def by_name(accuracy):
    """An objective that asks for each choice by its name."""

    def objective(trial):
        trial.suggest_float("rate", 0.1, 1)
        width, kind = (
            trial.suggest_int("width", 1, 6),
            trial.suggest_categorical("kind", list("abcd")),
        )
        return -accuracy({"width": width, "depth": trial.suggest_int("depth", 1, 4), "kind": kind})

    return objective


def test_the_sampler_proposes_what_the_search_does(scorer, accuracy):
    table = search(scorer, "guided", 8, evaluate=accuracy, max_params=27).sort_values("training")
    sampler = GuidedSampler(scorer, max_params=27)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(lambda trial: accuracy(sampler.suggest_arch(trial)), n_trials=8)
    assert [trial.user_attrs["arch"] for trial in study.trials] == table.arch.tolist()


def test_the_sampler_joins_a_study_that_has_begun(scorer, accuracy, by_name):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(1))
    study.optimize(by_name, n_trials=8)
    study.sampler = GuidedSampler(scorer)
    study.optimize(by_name, n_trials=10)
    archs = [tuple(trial.params[name] for name in scorer.space.options) for trial in study.trials]
    assert len(set(archs[8:]) - set(archs[:8])) == 10
    assert study.best_value == -accuracy(BEST)
    assert len({trial.params["rate"] for trial in study.trials}) == 18


def test_the_sampler_says_when_the_objective_does_not_match_the_space(scorer):
    study = optuna.create_study(sampler=GuidedSampler(scorer))
    with pytest.raises(InputError, match="the same values"):
        study.optimize(lambda trial: trial.suggest_int("width", 10, 30), n_trials=1)
    with pytest.warns(UserWarning, match="width, depth, kind"):
        study.optimize(lambda trial: trial.suggest_int("breadth", 1, 3), n_trials=1)


def test_the_sampler_keeps_to_a_step_and_to_a_narrower_range(scorer):
    def objective(trial):
        trial.suggest_categorical("kind", ["a"])
        return trial.suggest_int("depth", 2, 3) + trial.suggest_int("width", 1, 5, step=2)

    study = optuna.create_study(sampler=GuidedSampler(scorer))
    study.optimize(objective, n_trials=4)
    pairs = {(trial.params["width"], trial.params["depth"]) for trial in study.trials}
    assert len(pairs) == 4
    assert pairs < set(itertools.product((1, 3, 5), (2, 3)))


def test_enqueued_trials_are_run_as_given_and_keep_to_the_limits(scorer, accuracy, by_name):
    sampler = GuidedSampler(scorer, max_params=21)
    study = optuna.create_study(sampler=sampler)
    for given in ({"arch": BEST}, {"width": 1, "depth": 2, "kind": "b"}, {"depth": 4}):
        study.enqueue_trial(given)
    study.optimize(lambda trial: accuracy(sampler.suggest_arch(trial)), n_trials=3)
    archs = [trial.user_attrs["arch"] for trial in study.trials]
    assert archs[:2] == [BEST, "width=1,depth=2,kind=b"]
    study.enqueue_trial({"width": 6})
    study.optimize(by_name, n_trials=1)
    assert scorer.space.choices(archs[2])["depth"] == 4
    assert [study.trials[3].params[name] for name in ("width", "depth")] == [6, 1]


def test_workers_on_one_storage_draw_different_values(scorer, by_name):
    storage = optuna.storages.InMemoryStorage()
    options = {"storage": storage, "study_name": "shared", "load_if_exists": True}
    workers = [optuna.create_study(sampler=GuidedSampler(scorer), **options) for _ in range(2)]
    trials = [worker.ask() for worker in workers]
    for trial in trials:  # both have begun before either has named its whole architecture
        trial.suggest_int("width", 1, 6)
    for trial in trials:
        by_name(trial)
    first, second = (trial.params for trial in trials)
    assert first.pop("rate") != second.pop("rate")
    assert first != second


def test_a_study_can_be_pickled_and_goes_on(scorer, by_name):
    study = optuna.create_study(sampler=GuidedSampler(scorer, where=lambda arch: arch[-1] == "a"))
    study.optimize(by_name, n_trials=2)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(by_name, n_trials=2)
    archs = {tuple(trial.params[name] for name in scorer.space.options) for trial in study.trials}
    assert [kind for *_, kind in archs] == ["a"] * 4
