import copy
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from torch import nn

from entanglement.data import load_dataset
from nasprobe import Scorer, Task
from nasprobe.costs import Limits
from nasprobe.picking import baselines
from nasprobe.picking.augmenting import safe_augmentation, shifted
from nasprobe.picking.clock import Timer
from nasprobe.picking.export import staged
from nasprobe.picking.models import Labelled, Scaled, outputs_of, scaling_of, task_of
from nasprobe.picking.objective import Marks, objective_for
from nasprobe.picking.planning import (
    LAYER_WORK,
    POSITION_WORK,
    Capacity,
    LargeCandidates,
    RangeMeter,
    capacity_for,
    work_of,
)
from nasprobe.picking.recipe import Cycle, channels_last, train
from nasprobe.picking.run import simplest_good
from nasprobe.searching.meter import Meter
from nasprobe.spaces import get_space
from nasprobe.spaces.mixed import MixedSpace


def labelled(X, y, **reading):
    data = load_dataset(X, y, **reading)
    return Labelled.of(data, task_of(data)), objective_for(None, data)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_module_is_logistic_regression(classes, monkeypatch):
    monkeypatch.setattr(baselines, "LINEAR_PATH", [4.0])
    X = np.random.default_rng(0).normal(5, 3, (90, 4))
    data, objective = labelled(X, X[:, :classes].argmax(1))
    fit = baselines.fit_linear(data, data, objective, scaling_of(data.X), Timer(math.inf))
    standard = (X - X.mean(0)) / X.std(0)
    expected = LogisticRegression().fit(standard, data.y).predict_proba(standard)
    np.testing.assert_allclose(outputs_of(fit.judged, data.X).softmax(1), expected, atol=2e-3)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_trees_module_is_gradient_boosting(classes, monkeypatch):
    monkeypatch.setattr(baselines, "BOOSTING_PATH", [8])
    monkeypatch.setattr(baselines, "USUAL_ROUNDS", 8)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)).astype(np.float32)
    # Neighbouring floats, whose midpoint rounds to the upper one.
    X[:, 2] = 1 + np.float32(2**-23) * rng.integers(1, 3, 200)
    y = X[:, 0] * X[:, 1] + 2 * (X[:, 2] == X[:, 2].max())
    y = np.digitize(y, [1, 2][: classes - 1]) if classes else y
    data, objective = labelled(X, y)
    model = baselines.fit_boosting(data, data, objective, Timer(math.inf), 0).judged
    if classes:
        expected = HistGradientBoostingClassifier(max_iter=8).fit(X, y).predict_proba(X)
    else:
        expected = HistGradientBoostingRegressor(max_iter=8).fit(X, y).predict(X)
    np.testing.assert_allclose(objective.marks(model, data).answers, expected, atol=1e-5)


def test_the_final_trees_also_learn_from_the_validation_samples():
    X = np.linspace(0, 1, 200)
    (train, objective), (held, _) = labelled(X[:150], 10 * X[:150]), labelled(X[150:], 10 * X[150:])
    fit = baselines.fit_boosting(train, held, objective, Timer(0), 0)
    assert objective.marks(fit.judged, held).score < 0 < objective.marks(fit.final, held).score


def test_a_small_linear_model_is_fitted_whatever_the_clock_says(monkeypatch):
    X, y = load_digits(return_X_y=True)
    (train, objective), (held, _) = labelled(X[::2], y[::2]), labelled(X[1::2], y[1::2])
    scaling = torch.zeros(1), torch.full([1], 6)
    fit = baselines.fit_linear(train, held, objective, scaling, Timer(0))
    plain = LogisticRegression(max_iter=300).fit(X[::2] / 16, y[::2]).score(X[1::2] / 16, y[1::2])
    assert not fit.cut_short
    assert objective.marks(fit.judged, held).score > plain - 0.01
    monkeypatch.setattr(baselines, "SMALL_WORK", 0)
    assert baselines.fit_linear(train, held, objective, scaling, Timer(0)).cut_short


def test_the_simplest_model_that_is_not_beaten_is_handed_over():
    y = np.arange(400) % 2
    objective = objective_for(None, load_dataset(np.arange(400.0), y))

    def chosen(is_table=True, **errors):
        rows = np.random.default_rng(0).permutation(400)
        answers = {name: np.eye(2)[y ^ np.isin(rows, wrong)] for name, wrong in errors.items()}
        return simplest_good({n: Marks(objective, a, y) for n, a in answers.items()}, is_table)

    assert chosen(linear=range(40), network=range(20, 59)) == "linear"
    assert chosen(linear=range(40), network=range(20, 53)) == "linear"
    assert chosen(False, linear=range(40), network=range(20, 53)) == "network"
    assert chosen(linear=range(40), network=range(10)) == "network"
    assert chosen(linear=range(60), gradient_boosting=range(9), network=range(30)) == (
        "gradient_boosting"
    )


def test_the_data_and_the_time_set_the_range():
    def top(samples=1000, dimension=10, error=0.1, seconds=300):
        evidence = SimpleNamespace(dimensions={"mle": dimension}, linear_error=error)
        return capacity_for(evidence, SimpleNamespace(y=range(samples)), seconds, "cpu")

    for harder in top(samples=2000), top(dimension=20), top(error=0.3):
        assert harder.params > top().params
    assert top(seconds=600).flops > top().flops


def test_work_counts_each_layer_and_position():
    space, task = get_space("convnet"), Task.for_shape((1, 16, 16), 2)
    arch = "plain-w8-g1-n2-d1-k3-s1-pool-mean-h0"
    overhead = 4 * LAYER_WORK + (256 + 256 + 64 + 1) * POSITION_WORK
    assert (
        work_of(Meter(Scorer(space, task=task), Limits()), arch)
        == space.size(arch, task)[1] + overhead
    )


@pytest.mark.parametrize("most_work", [1, 400_000])
def test_candidates_of_several_spaces_keep_to_the_range_or_raise_it(most_work):
    space = MixedSpace(get_space("convnet"), get_space("transformer"))
    task = Task.for_shape((2, 24), 2)
    scorer = Scorer(space, example=torch.randn(8, 2, 24), task=task, method="screen", jobs=1)
    meter = RangeMeter(scorer, Limits.parse(max_params="3k"), Capacity(10**6, most_work))
    archs = LargeCandidates(meter).sample(12)
    assert len(archs) == 12
    assert max(work_of(meter, arch) for arch in archs) <= meter.capacity["flops"] <= 400_000
    assert max(result.params for result in scorer.measure_many(archs)) <= 3000
    assert most_work == 1 or {space.member(arch).name for arch in archs} == {
        "convnet",
        "transformer",
    }


@pytest.mark.parametrize("shape", [(2, 9), (3, 6, 7)])
def test_a_shift_is_a_window_of_the_padded_sample(shape):
    X = torch.rand(40, *shape)
    moves = set()
    for sample, moved in zip(X.numpy(), shifted(X, 1).numpy(), strict=True):
        padded = np.pad(sample, [(0, 0)] + [(1, 1)] * (len(shape) - 1), "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, shape).reshape(-1, *shape)
        moves.add([(window == moved).all() for window in windows].index(True))
    assert len(moves) > 1


def test_only_classes_that_survive_a_mirror_are_mirrored():
    patterns = torch.zeros(3, 1, 12, 12)
    patterns[0, :, :, :4] = patterns[1, :, :, 8:] = patterns[2, :, :4] = 1  # left, right, top
    layer = nn.Linear(144, 3, bias=False)
    layer.weight.data = patterns.flatten(1)
    model = Scaled(nn.Sequential(nn.Flatten(), layer), torch.zeros(()), torch.ones(()))
    found = safe_augmentation(model, Labelled(patterns, torch.arange(3)))
    assert (found.shift, found.mirrored) == (1, (2,))


def test_channels_last_keeps_the_gradients_of_a_narrow_strided_shortcut():
    plain = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 6, 1, stride=2))
    channels_last(fast := copy.deepcopy(plain))
    X = torch.randn(32, 3, 15, 15)
    for network in plain, fast:
        network(X).square().mean().backward()
    for first, second in zip(plain.parameters(), fast.parameters(), strict=True):
        torch.testing.assert_close(first.grad, second.grad)


def test_vectors_get_a_mean_of_the_weights_and_train_as_they_would_without():
    def trained(shape):
        torch.manual_seed(0)
        X, y, path = torch.randn(64, 6), torch.randint(2, (64,)), []
        model = nn.Sequential(nn.Flatten(), layer := nn.Linear(6, 2))
        model.register_forward_pre_hook(lambda *_: path.append(layer.weight.detach().clone()))
        list(
            train(
                model,
                Labelled(X.reshape(64, *shape), y),
                Cycle(math.inf, epochs=5),
                nn.CrossEntropyLoss(),
            )
        )
        return torch.stack(path), layer.weight.detach()

    (path, mean), (plain_path, last) = trained((6,)), trained((1, 6))
    assert torch.equal(path, plain_path)
    assert not torch.allclose(mean, last, atol=1e-4)
    expected = path[29]  # until step 32 the mean spans under four steps, and so is the latest
    for step in range(33, 50, 4):
        expected = expected + (path[step] - expected) * 32 / step
    torch.testing.assert_close(mean, expected)


def test_nothing_in_the_folder_is_lost_or_half_written(tmp_path):
    def write(text, then=lambda: None):
        with staged(tmp_path) as scratch:
            (scratch / "model.pt2").write_text(text)
            then()

    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "model.onnx").write_text("stale")
    write("first")
    write("second")
    with pytest.raises(ZeroDivisionError):
        write("broken", lambda: 1 / 0)
    files = {p.relative_to(tmp_path).as_posix(): p.read_text() for p in tmp_path.rglob("*.*")}
    assert files == {
        "notes.txt": "mine",
        "previous-1/model.onnx": "stale",
        "previous-2/model.pt2": "first",
        "model.pt2": "second",
    }
