"""The labels' term of the default score."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from spellings import Lambda
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from nasprobe import Scorer, Space, search
from nasprobe.result import NetworkWarning

DIGITS = load_digits()
IMAGES = torch.tensor(DIGITS.images[:, None], dtype=torch.float32), torch.tensor(DIGITS.target)


@pytest.fixture(scope="module")
def digits():
    return Scorer(dataset=IMAGES, jobs=1)


def convolutions(width=16, middle=None, bend=nn.ReLU):
    middle = middle or nn.Conv2d(width, width, 3, padding=1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10)
    return nn.Sequential(nn.Conv2d(1, width, 3, padding=1), bend(), middle, bend(), *head)


def dense(features, width=32):
    return nn.Sequential(nn.Flatten(), nn.Linear(features, width), nn.ReLU(), nn.Linear(width, 2))


def sliding(width=32):
    head = nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(width, 2)
    return nn.Sequential(nn.Conv1d(2, width, 5), nn.ReLU(), *head)


def test_the_data_decides_between_a_convolution_and_a_dense_layer():
    rng = np.random.default_rng(0)
    y, noise = rng.integers(2, size=300), rng.normal(size=(300, 2, 32))
    pitch = np.sin(np.arange(32) * (0.5 + y[:, None, None]) + rng.uniform(0, 7, (300, 2, 1)))
    place = 4 * (np.arange(32) == 10 + 10 * y[:, None, None])
    for signal, winner in ((pitch, 0), (place, 1)):
        scorer = Scorer(dataset=((signal + noise / 2).astype(np.float32), y), jobs=1)
        assert scorer.score_many([sliding(), dense(64)]).argmax() == winner


def test_a_search_screens_by_the_labels_too():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2, 32)).astype(np.float32)
    space = Space.from_choices(
        lambda task, width: sliding(width) if width > 4 else dense(64, 4),
        {"width": [4, 64, 96, 128]},
    )
    data = X, X[:, 0, 10] > X[:, 0, 20]
    assert search(Scorer(space, data, jobs=1), "random", shortlist=1).arch[0] == "width=4"
    assert search(Scorer(space, data, method="screen", jobs=1), "random").arch[0] == "width=128"


@pytest.mark.parametrize("classes", [0, 2, 10])
def test_targets_that_are_noise_leave_the_structure(classes):
    rng, models = np.random.default_rng(classes), [convolutions(), dense(64)]
    y = rng.integers(classes, size=1797) if classes else rng.lognormal(size=1797)
    scores = Scorer(dataset=(IMAGES[0], y), jobs=1).score_many(models)
    structure = Scorer(dataset=(IMAGES[0], y), method="screen", inits=3, jobs=1).score_many(models)
    assert scores == pytest.approx(structure, abs=0.05)


@pytest.mark.parametrize("data", [{}, {"dataset": IMAGES[0]}, {"example": IMAGES[0][:9]}])
def test_without_targets_there_is_no_term(data):
    result = Scorer(**data, jobs=1).measure(nn.Sequential(nn.LazyConv2d(4, 3), nn.ReLU()))
    assert "separation" not in result.details


def test_the_score_is_the_sum_of_its_terms(digits):
    result = digits.measure(convolutions())
    terms, explained = result.details, result.details["separation"]
    odds = math.log((explained + 0.05) / (1.05 - explained)) - math.log(0.05 / 1.05)
    assert 0.1 < explained < 0.9
    assert terms["label_term"] == pytest.approx(12 * odds)
    assert result.score == pytest.approx(terms["capacity"] + terms["mixing"] + 12 * odds)
    assert result.fisher_s > 1


def test_among_large_networks_the_structure_counts_eightfold(digits):
    terms = digits.measure(convolutions(512)).details
    excess, explained = terms["capacity"] + terms["mixing"] - 12, terms["separation"]
    odds = math.log((explained + 0.05) / (1.05 - explained)) - math.log(0.05 / 1.05)
    assert excess > 0
    assert terms["label_term"] == pytest.approx(12 * odds + 7 * excess)


def as_file(X, y, folder):
    pd.DataFrame(X).add_prefix("x").assign(target=y).to_csv(folder / "t.csv", index=False)
    return {"dataset": folder / "t.csv", "label": "target"}


def as_torch(X, y):
    return TensorDataset(torch.tensor(X), torch.tensor(y))


SOURCES = {
    "arrays": lambda X, y, _: {"dataset": (X, y)},
    "file": as_file,
    "loader": lambda X, y, _: {"dataset": DataLoader(as_torch(X, y), 32)},
    "generator": lambda X, y, _: {"dataset": zip(X, y, strict=True)},
    "columns": lambda X, y, _: {"dataset": (X, np.c_[y, 1e6 * y])},
    "gaps": lambda X, y, _: {"dataset": (X, np.where(np.arange(len(y)) % 50, y, np.nan))},
    "several labels": lambda X, y, _: {"dataset": (X, np.c_[y > 0, y > -1].astype(int))},
    "tuple": lambda X, y, _: {"dataset": ((torch.tensor(X), torch.ones(len(X), 2)), y)},
}


@pytest.mark.parametrize("source", SOURCES)
def test_numbers_are_read_from_every_source(source, tmp_path):
    X = np.random.default_rng(0).normal(size=(1500, 6)).astype(np.float32)
    y = X[:, 0] + X[:, 1] + np.random.default_rng(1).normal(size=1500) / 2  # R² is 8 / 9
    scorer = Scorer(**SOURCES[source](X, y, tmp_path), jobs=1)
    least = 0.45 if source == "several labels" else 0.8
    assert least < scorer.measure(dense(6)).details["separation"] < 0.92


def test_other_targets_are_not_answered_from_the_store(tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 6))
    scores = [
        Scorer(dataset=(X, y), store=tmp_path / "s.db")(dense(6)) for y in X.T[:2] ** [[1], [2]]
    ]
    assert scores[0] > scores[1] + 10


@pytest.mark.filterwarnings("ignore:None of the calibrated")
def test_a_calibration_on_other_numbers_is_pointed_out():
    X = np.random.default_rng(0).normal(size=(100, 6))
    fitted = Scorer(dataset=(X, X[:, 0])).calibrate([dense(6, n) for n in range(2, 7)], range(5))
    with pytest.warns(NetworkWarning, match="other data"):
        Scorer(dataset=(X, X[:, 1]), calibration=fitted.calibration)


def slices(inputs, outputs):
    return (nn.Conv2d(inputs, outputs, 3, padding=1) for _ in range(4))


SPELLINGS = {
    "renamed": lambda: nn.Sequential(nn.Sequential(nn.Conv2d(16, 16, 3, padding=1))),
    "slices of outputs": lambda: Lambda(
        lambda x, *parts: torch.cat([part(x) for part in parts], 1), *slices(16, 4)
    ),
    "slices of inputs": lambda: Lambda(
        lambda x, *parts: sum(part(x[:, 4 * n : 4 * n + 4]) for n, part in enumerate(parts)),
        *slices(4, 16),
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_gets_the_same_score(spelling, digits):
    plain, doubled = digits.score_many([convolutions(), convolutions(32)])
    assert abs(digits(convolutions(middle=SPELLINGS[spelling]())) - plain) < 0.1 * (doubled - plain)


@pytest.mark.parametrize("side", [4, 8])
def test_a_convolution_over_patches_scores_as_a_linear_layer_on_them(side, digits):
    def patches(x, linear):
        return linear(nn.functional.unfold(x, side, stride=side).mT).mT

    firsts = (
        nn.Sequential(nn.Conv2d(1, 8, side, side), nn.Flatten(2)),
        Lambda(patches, nn.Linear(side**2, 8)),
    )
    head = nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(8, 10)
    convolved, linear = (digits(nn.Sequential(first, *head)) for first in firsts)
    assert convolved == pytest.approx(linear, abs=0.01)


def test_attention_that_puts_the_tokens_first_is_read_by_sample(digits):
    stock = nn.MultiheadAttention(8, 2, batch_first=True)
    model = Lambda(lambda x, attend: attend(rows := x[:, 0], rows, rows)[0], stock)
    assert digits.layers(model).separation.min() > 0.1


def test_token_ids_are_separated_by_their_embeddings():
    ids = torch.randint(2, 50, (300, 12), generator=torch.Generator().manual_seed(0))
    ids[:, :4] = (y := torch.arange(300) % 2)[:, None]
    model = nn.Sequential(nn.Embedding(50, 16), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 2))
    assert Scorer(dataset=(ids, y), jobs=1).measure(model).details["separation"] > 0.7


def test_experts_that_see_only_some_samples_are_passed_over(digits):
    def routed(x, router, *experts):
        chosen, mixed = router(x).argmax(1), x.new_zeros(len(x), 16)
        for number, expert in enumerate(experts):
            mixed[chosen == number] = expert(x[chosen == number]).relu()
        return mixed

    mixture = Lambda(routed, nn.Linear(64, 4), *(nn.Linear(64, 16) for _ in range(4)))
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), mixture, nn.Linear(16, 10))
    assert digits.measure(model).details["separation"] > 0.5


def test_width_never_scores_lower_and_a_linear_network_does(digits):
    scores = digits.score_many([convolutions(width) for width in (4, 6, 8, 12, 16, 24, 32, 64)])
    assert (np.diff(scores) > 0).all()
    assert digits(convolutions(64, bend=nn.Identity)) < scores[0]


def test_the_standard_error_covers_the_spread_over_seeds():
    data = tuple(part[:255] for part in IMAGES)
    results = [Scorer(dataset=data, seed=seed).measure(convolutions(8)) for seed in range(6)]
    typical = math.sqrt(np.mean([result.score_se**2 for result in results]))
    assert np.std([result.score for result in results]) < 2.5 * typical


def test_layers_show_where_the_classes_come_apart(digits):
    separations = digits.layers(convolutions(32)).separation
    assert separations[0] < 0.2 < separations[1] < separations[2]
    assert Scorer().layers(nn.Conv2d(3, 4, 3)).separation.isna().all()


@pytest.mark.parametrize("made_by", [0, 1])
def test_a_calibration_serves_the_method_with_labels_and_the_one_without(made_by):
    scorers = [Scorer(dataset=IMAGES, method=name, jobs=1) for name in ("geometry", "screen")]
    models = [convolutions(width) for width in (2, 4, 8, 16, 32)]
    fitted = scorers[made_by].calibrate(models, range(5)).calibration
    for name in ("geometry", "screen"):
        scores = Scorer(dataset=IMAGES, method=name, calibration=fitted).score_many(models)
        assert (np.diff(scores) > 0).all()
        assert scores[0] < 0 < scores[-1]
