import copy
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from entanglement.data import load_dataset
from nasprobe import InputError, Scorer
from nasprobe.picking import baselines
from nasprobe.picking.augmenting import safe_augmentation, shifted
from nasprobe.picking.clock import Timer
from nasprobe.picking.export import staged
from nasprobe.picking.models import Labelled, Marks, Scaled, logits_of, scaling_of
from nasprobe.picking.planning import plan_for, work_of
from nasprobe.picking.recipe import Cycle, channels_last, train
from nasprobe.picking.splitting import split_data


@pytest.mark.parametrize("seed", range(3))
def test_no_duplicate_crosses_the_split(seed):
    rng = np.random.default_rng(seed)
    original = rng.integers(150, size=300)
    X = rng.normal(size=(150, 12))[original] + rng.normal(0, 1e-6, (300, 12))
    y = np.where(original == original[0], 2, original % 2)  # one class is a single sample
    split = split_data(load_dataset(X, y), None, seed)
    parts = [
        set(original[each.source_rows]) for each in (split.train, split.validation, split.test)
    ]
    assert sum(map(len, parts)) == len(set(original))
    assert split.n_tested == len(parts[2]) == len(set(original)) // 5
    assert set(split.train.y) == {0, 1, 2}


def test_a_given_test_set_loses_its_repeats_and_takes_the_datas_codes():
    X = np.random.default_rng(0).normal(size=(64, 12))
    data, test = load_dataset(X[:60], ["a", "b"] * 30), load_dataset(X[58:], [*"bbbbbc"])
    split = split_data(data, test, 0)
    assert split.test.y.tolist() == [1, 1, 1, -1]
    assert "Left out 2" in split.warnings[0]
    with pytest.raises(InputError, match="Every test sample"):
        split_data(data, data, 0)
    with pytest.raises(InputError, match="10 distinct samples"):
        split_data(data.take(np.arange(60) % 10), None, 0)


def test_test_images_in_other_units_are_refused():
    X, y = np.random.default_rng(0).integers(256, size=(60, 4, 4), dtype=np.uint8), [0, 1] * 15
    with pytest.raises(InputError, match="same units"):
        split_data(load_dataset(X[:30], y), load_dataset(X[30:] / 255, y), 0)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_module_is_logistic_regression(classes, monkeypatch):
    monkeypatch.setattr(baselines, "LINEAR_PATH", [4.0])
    X = np.random.default_rng(0).normal(5, 3, (90, 4))
    data = Labelled(torch.tensor(X).float(), torch.tensor(X[:, :classes].argmax(1)))
    model = baselines.fit_linear(data, data, classes, scaling_of(data.X), Timer(math.inf))
    standard = (X - X.mean(0)) / X.std(0)
    expected = LogisticRegression().fit(standard, data.y).predict_proba(standard)
    np.testing.assert_allclose(logits_of(model, data.X).softmax(1), expected, atol=2e-3)


def test_a_network_must_beat_the_linear_model_by_more_than_chance():
    def wrong_on(rows):
        right = torch.ones(200, dtype=torch.bool)
        right[rows] = False
        return Marks(right, 2.0 * ~right)

    assert not baselines.beats(wrong_on(range(19)), wrong_on(range(10, 30)))
    assert baselines.beats(wrong_on(range(5)), wrong_on(range(10, 30)))


def test_the_data_and_the_time_set_the_range():
    def plan(samples=1000, dimension=10, error=0.1, seconds=300):
        pairs = [SimpleNamespace(entanglement=error)]
        hardness = SimpleNamespace(intrinsic_dimension={"mle": dimension}, pairs=pairs)
        return plan_for(hardness, SimpleNamespace(y=range(samples)), seconds, "cpu")

    usual = plan()
    for harder in plan(samples=2000), plan(dimension=20), plan(error=0.3):
        assert harder.top.params > usual.top.params
    assert plan(seconds=600).top.flops == pytest.approx(2 * usual.top.flops)
    assert usual.handicap(10**6, 1) == 0 < min(usual.handicap(10, 1), usual.handicap(10**6, 1e9))


def test_a_deep_network_is_more_work_than_a_wide_one_of_more_multiply_adds():
    scorer = Scorer("convnet", example=torch.randn(8, 1, 16, 16), method="screen", jobs=1)
    deep, wide = (
        scorer.measure(f"plain-{size}-k3-s1-pool-mean-h0")
        for size in ("w8-g1-n3-d3", "w32-g1-n2-d1")
    )
    assert wide.flops > 4 * deep.flops
    assert work_of(deep, scorer.protocol.task) > work_of(wide, scorer.protocol.task)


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
        list(train(model, Labelled(X.reshape(64, *shape), y), Cycle(math.inf, epochs=5)))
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
