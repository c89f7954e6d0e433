import copy
import functools
import itertools
import math
import pickle
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optuna
import pandas as pd
import pytest
import torch
from torch import nn

import nasprobe
from entanglement.data import GivenData
from nasprobe import GuidedSampler, InputError, Method, Scorer, Space, search
from nasprobe.costs import Limits
from nasprobe.inputs.whole_data import WholeData
from nasprobe.searching import trainings
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.guide import Guide, Scale
from nasprobe.searching.meter import Meter
from nasprobe.searching.trainings import name_of

CHOICES = {"width": [1, 2, 3, 4, 5, 6], "depth": [1, 2, 3, 4], "kind": ["a", "b", "c", "d"]}
BEST = "width=4,depth=4,kind=c"


class Width(Method):
    """A score that knows nothing of the kind, and overrates width."""

    name = "width"

    def read_draws(self, probe, draws):
        return [{self.name: [probe.size()[0]]}]


def build(task, width, depth, kind):
    return nn.Linear(2, width + depth)


SPACE = Space.from_choices(build, CHOICES)


def accuracy(arch):
    width, depth, kind = SPACE.choices(arch).values()
    return 80 + depth - abs(width - 4) + 2 * (kind == "c")


def new_scorer(**options):
    return Scorer(SPACE, example=torch.eye(8, 2), method=Width(), samples=4, jobs=1, **options)


@pytest.fixture(scope="module")
def scorer():
    return new_scorer()


class Trainer:
    def __init__(self, stop_at=None):
        self.calls, self.stop_at = [], stop_at

    def __call__(self, arch):
        if len(self.calls) == self.stop_at:
            raise KeyboardInterrupt
        self.calls.append(arch)
        return math.nan if len(self.calls) == 1 and self.stop_at else accuracy(arch)


def test_trainings_teach_it_what_the_score_gets_wrong(scorer):
    table = search(scorer, "guided", 20, evaluate=(train := Trainer()))
    assert train.calls[0].startswith("width=6,depth=4")
    assert table.arch[0] == SPACE.parse(BEST)
    assert table.sort_values("training").arch.tolist() == train.calls
    assert len(set(train.calls)) == 20
    assert table.accuracy.tolist() == sorted(map(accuracy, train.calls), reverse=True)


def test_it_keeps_to_the_limits_and_stops_when_they_leave_nothing(scorer):
    table = search(scorer, "guided", evaluate=accuracy, max_params=9, where=lambda a: a[-1] == "a")
    assert sorted(table.params) == [6, 9, 9]


@pytest.mark.parametrize("max_params", [None, 15])
def test_a_baseline_is_trained_first_and_set_beside_the_results(max_params, scorer):
    own, train = "width=5,depth=1,kind=a", Trainer()
    table = search(scorer, "guided", 6, evaluate=train, baseline=own, max_params=max_params)
    assert (train.calls[0], len(set(train.calls))) == (own, 6)
    assert (own in table.arch.tolist()) == (max_params is None)
    assert table.gain.tolist() == [accuracy(arch) - accuracy(own) for arch in table.arch]
    assert (table.attrs["baseline"]["arch"], table.attrs["baseline"]["accuracy"]) == (own, 80)


@pytest.mark.parametrize("algorithm", ["random", "evolution"])
def test_a_search_by_the_score_starts_from_a_baseline(algorithm, scorer):
    own = {"width": 3, "depth": 2, "kind": "b"}
    table = search(scorer, algorithm, 10, baseline=own)
    assert (len(table), SPACE.parse(own) in table.arch.tolist()) == (10, True)
    assert table.gain.tolist() == (table.params - 15).tolist()
    changes = [sum(own[n] != v for n, v in SPACE.choices(arch).items()) for arch in table.arch]
    assert (changes.count(1) >= 5) == (algorithm == "evolution")


def test_the_command_shows_a_baseline_that_misses_the_limits(run, run_json):
    words = "search", "--method", "screen", "--budget", 5, "--max-params", "0.3M", "--jobs", 1
    output = run_json(*words, "--baseline", 6111)
    assert output["baseline"]["params"] > 300_000 >= max(row["params"] for row in output["results"])
    assert (
        output["results"][0]["gain"] == output["results"][0]["score"] - output["baseline"]["score"]
    )
    assert " * " in run(*words, "--baseline", 6111).stdout.split("\n\n")[0].splitlines()[-1]
    assert "is disconnected" in run(*words, "--baseline", "-,-,-,-,-,-").stderr
    with pytest.raises(InputError, match="from_choices"):
        search(Scorer(), baseline=nn.Linear(2, 2))


def test_proposals_that_train_together_differ():
    space = Space.from_choices(build, CHOICES | {"width": [4], "depth": [1]} | {"kind": range(30)})
    scorer = Scorer(space, example=torch.eye(8, 2), method=Width(), samples=4, jobs=1)
    guide = Guide(Candidates(Meter(scorer, Limits())))
    first, second = (space.choices(guide.ask())["kind"] for _ in range(2))
    assert abs(first - second) >= 15


def test_a_failed_training_is_recorded_and_skipped(scorer):
    answers = iter([math.nan, None, torch.tensor(0.5), math.inf, "0.7", 0.25])
    table = search(scorer, "guided", 7, evaluate=lambda arch: next(answers))
    assert table.accuracy[:2].tolist() == [0.5, 0.25]
    assert table.accuracy[2:].isna().all()
    assert table.error[:2].isna().all()
    assert [text.split()[-1] for text in table.error[2:]] == ["number"] * 4 + ["StopIteration:"]
    assert table.training.tolist() == [3, 6, 1, 2, 4, 5, 7]


def test_a_function_that_never_works_is_an_error_and_leaves_nothing_in_the_store(tmp_path):
    def train(arch):
        return known[arch]

    known, scorer = {}, new_scorer(store=tmp_path / "runs.db")
    with pytest.raises(InputError, match=r"All 3 trainings failed.*KeyError"):
        search(scorer, "guided", 3, evaluate=train)
    known = {arch: accuracy(arch) for arch in SPACE.all()}
    assert search(scorer, "guided", 3, evaluate=train).accuracy.notna().all()


@pytest.mark.parametrize("seed_on_return", [0, 1])
def test_an_interrupted_search_repeats_only_the_training_that_failed(seed_on_return, tmp_path):
    store, first, second = tmp_path / "runs.db", Trainer(stop_at=5), Trainer()
    with pytest.raises(KeyboardInterrupt):
        search(new_scorer(store=store), "guided", 9, evaluate=first)
    table = search(new_scorer(store=store, seed=seed_on_return), "guided", 9, evaluate=second)
    failed = first.calls[0]
    assert set(first.calls) & set(second.calls) == {failed}
    assert set(table.arch) == set(first.calls + second.calls)
    assert (len(table), len(second.calls), table.error.count()) == (9, 5, 0)
    stored = nasprobe.results(store).results.dropna(subset="accuracy")
    assert sorted(stored.arch) == sorted(table.arch)


def test_a_resumed_search_goes_the_way_of_an_unbroken_one(scorer, tmp_path):
    for budget in (4, 9):
        table = search(new_scorer(store=tmp_path / "runs.db"), "guided", budget, evaluate=accuracy)
    assert table.equals(search(scorer, "guided", 9, evaluate=accuracy))


def trained_anew(store, dataset, **options):
    space = Space.from_choices(lambda task, n: nn.Linear(*task.input_shape, n), {"n": [1, 2]})
    scorer = Scorer(space, dataset, method=Width(), samples=4, jobs=1, store=store, **options)
    if options.get("seed"):
        scorer = copy.deepcopy(scorer)  # as when it is pickled
    search(scorer, "guided", 1, evaluate=(train := Counting()))
    return train.calls > 0


class Counting:
    calls = 0

    def __call__(self, arch):
        self.calls += 1
        return 1.0


class Rows(torch.utils.data.Dataset):
    def __init__(self, table):
        self.X, self.y = torch.tensor(table[["x", "z"]].to_numpy()).float(), table.a.tolist()

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        return self.X[row] + torch.rand(2), self.y[row]


@pytest.mark.parametrize("form", ["file", "frame", "arrays", "loader"])
def test_trainings_are_filed_by_the_content_of_all_the_data(form, tmp_path):
    def is_new(table, name="data.csv", **options):
        table.to_csv(tmp_path / name, index=False)
        source = {
            "file": tmp_path / name,
            "frame": table.copy(),
            "arrays": (table[["x", "z"]].to_numpy(), table.a.to_numpy()),
            "loader": torch.utils.data.DataLoader(Rows(table), 50, shuffle=True),
        }[form]
        options = {"label": "a"} | options if form in ("file", "frame") else options
        return trained_anew(tmp_path / "runs.db", source, **options)

    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(2000), "z": rng.random(2000)})
    table["a"], table["b"] = rng.integers(2, size=(2, 2000))
    assert is_new(table)
    assert not is_new(table, "moved.csv", seed=1)
    table.loc[1999, "x"] = 0.5
    assert is_new(table)
    table.loc[1998, "a"] ^= 1
    assert is_new(table)
    if form in ("file", "frame"):
        assert is_new(table, label="b")


def test_an_image_folder_is_known_by_its_pictures_and_their_classes(tmp_path):
    def digest():
        return WholeData(GivenData(tmp_path), "a store").digest("")

    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.png").write_text(name)
    digests = [digest()]
    (tmp_path / "runs.db").write_text("no sample")
    assert digest() == digests[0]
    (tmp_path / "cat/cat.png").write_text("another cat")
    digests.append(digest())
    (tmp_path / "cat/cat.png").rename(tmp_path / "dog/cat.png")
    assert len({*digests, digest()}) == 3


def test_searches_that_run_at_once_share_their_trainings(tmp_path, monkeypatch):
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


def test_a_choice_of_many_values_needs_no_memory_for_each():
    space = Space.from_choices(lambda task, n: nn.Linear(2, 1 + n % 7), {"n": range(100_000)})
    scorer = Scorer(space, example=torch.eye(8, 2), method=Width(), samples=4, jobs=1)
    guide = Guide(Candidates(Meter(scorer, Limits())))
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


def test_different_functions_do_not_share_trainings():
    def train(arch, epochs=1, data=None):
        return epochs

    short, long = (functools.partial(train, epochs=n, data=object()) for n in (1, 9))
    functions = train, short, long, lambda a: train(a, 1), lambda a: train(a, 9), Trainer(), {}.get
    assert len(set(map(name_of, functions))) == len(functions)
    assert name_of(short) == name_of(functools.partial(train, epochs=1, data=object()))


def test_options_that_do_not_go_together_are_refused(scorer):
    for arguments, cause in [
        ({"algorithm": "guided"}, "needs evaluate"),
        ({"evaluate": accuracy}, "choose guided"),
        ({"algorithm": "guided", "evaluate": accuracy, "front": True}, "not a front"),
    ]:
        with pytest.raises(InputError, match=cause):
            search(scorer, **arguments)


def test_the_command_trains_with_a_named_function(run, run_json, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "own_training.py").write_text(
        "def train(arch):\n    print('epoch 1')\n    return 1 / arch.count('pool')\n"
    )
    arguments = "search", "--evaluate", "own_training:train", "--budget", 8, "--store", "runs.db"
    arguments += "--max-params", "0.08M", "--jobs", 1, "--method", "params"
    output = run_json(*arguments)
    assert (output["settings"]["algorithm"], len(output["results"])) == ("guided", 8)
    assert output["results"][0]["accuracy"] == 1
    again = run(*arguments)
    assert again.stderr.count("epoch") == 1  # the one that failed is tried again
    assert "7 training(s) came from the store" in again.stderr
    assert again.stdout.splitlines()[1].endswith("1.0000")


def by_name(trial):
    trial.suggest_float("rate", 0.1, 1)
    width, kind = trial.suggest_int("width", 1, 6), trial.suggest_categorical("kind", list("abcd"))
    return -accuracy({"width": width, "depth": trial.suggest_int("depth", 1, 4), "kind": kind})


def test_the_sampler_proposes_what_the_search_does(scorer):
    search(scorer, "guided", 8, evaluate=(train := Trainer()), max_params=27)
    sampler = GuidedSampler(scorer, max_params=27)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(lambda trial: accuracy(sampler.suggest_arch(trial)), n_trials=8)
    assert [trial.user_attrs["arch"] for trial in study.trials] == train.calls


def test_the_sampler_joins_a_study_that_has_begun(scorer):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(1))
    study.optimize(by_name, n_trials=8)
    study.sampler = GuidedSampler(scorer)
    study.optimize(by_name, n_trials=10)
    archs = [tuple(trial.params[name] for name in CHOICES) for trial in study.trials]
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


def test_enqueued_trials_are_run_as_given_and_keep_to_the_limits(scorer):
    sampler = GuidedSampler(scorer, max_params=21)
    study = optuna.create_study(sampler=sampler)
    for given in ({"arch": BEST}, {"width": 1, "depth": 2, "kind": "b"}, {"depth": 4}):
        study.enqueue_trial(given)
    study.optimize(lambda trial: accuracy(sampler.suggest_arch(trial)), n_trials=3)
    archs = [trial.user_attrs["arch"] for trial in study.trials]
    assert archs[:2] == [BEST, "width=1,depth=2,kind=b"]
    study.enqueue_trial({"width": 6})
    study.optimize(by_name, n_trials=1)
    assert SPACE.choices(archs[2])["depth"] == 4
    assert [study.trials[3].params[name] for name in ("width", "depth")] == [6, 1]


def test_workers_on_one_storage_draw_different_values(scorer):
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


def test_a_study_can_be_pickled_and_goes_on(scorer):
    study = optuna.create_study(sampler=GuidedSampler(scorer, where=lambda arch: arch[-1] == "a"))
    study.optimize(by_name, n_trials=2)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(by_name, n_trials=2)
    archs = {tuple(trial.params[name] for name in CHOICES) for trial in study.trials}
    assert [kind for *_, kind in archs] == ["a"] * 4
