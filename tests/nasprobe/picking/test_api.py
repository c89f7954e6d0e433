import itertools
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binomtest, spearmanr
from sklearn.metrics import log_loss
from torch import nn

from entanglement.common import files, workers
from nasprobe import InputError, Space, load, pick
from nasprobe.costs import COSTS, Cost, parse_count
from nasprobe.picking import clock


def rebuilt_logits(choice, samples, **names):
    exec(choice.rebuild, names)
    return names["network"]((samples - names["saved"]["mean"]) / names["saved"]["deviation"])


def test_a_curved_table_gets_a_network_that_loads_without_nasprobe(rings, tmp_path, monkeypatch):
    X, y = rings
    states = torch.get_rng_state(), random.getstate(), torch.get_num_threads()
    start = clock.now()
    choice = pick((X, y), minutes=1, max_flops=2000, space="mlp", jobs=1, out=tmp_path, onnx=True)
    assert clock.now() - start <= 60 * 1.15  # on the tests' own clock
    assert torch.equal(torch.get_rng_state(), states[0])
    assert (random.getstate(), torch.get_num_threads()) == states[1:]

    assert (choice.space, choice.warnings) == ("mlp", ())
    assert choice.flops <= 2000
    assert choice.params == sum(map(torch.numel, choice.model.parameters()))
    assert choice.test_accuracy > 0.9 > 0.75 > choice.baselines["linear"]
    assert choice.baselines["gradient_boosting"] > 0.8
    wilson = binomtest(round(80 * choice.test_accuracy), 80).proportion_ci(method="wilson")
    assert choice.test_interval == pytest.approx(tuple(wilson), abs=1e-4)
    assert choice.predict([[1000.0, 1000], [1200, 1000]]).tolist() == ["inner", "outer"]
    finalists = choice.finalists
    assert finalists.arch[0] == choice.arch
    assert finalists["round"].value_counts().to_dict() == {"trial": 3, "semifinal": 1, "final": 1}
    assert choice.score_spearman == pytest.approx(
        spearmanr(finalists.score, finalists.trial_accuracy)[0]
    )
    assert json.loads((tmp_path / "choice.json").read_text()) == choice.to_dict()

    samples = torch.tensor(X[:5]).float()
    expected = choice.model(samples)
    monkeypatch.chdir(tmp_path)
    torch.testing.assert_close(rebuilt_logits(choice, samples), expected)
    torch.testing.assert_close(torch.export.load("model.pt2").module()(samples[:1]), expected[:1])
    script = (
        "import sys, numpy, onnxruntime; session = onnxruntime.InferenceSession('model.onnx');"
        f"print(session.run(None, {{'samples': numpy.float32({X[:5].tolist()})}})[0].tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script])
    torch.testing.assert_close(torch.tensor(json.loads(printed)), expected, atol=1e-3, rtol=0)


def test_the_test_labels_sway_nothing(rings, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(clock, "now", lambda: next(ticks) / 4)  # exact, so both runs round alike
    X, y = rings
    data, options = (X[:300], y[:300]), {"minutes": 0.3, "jobs": 1, "space": "mlp"}
    flipped = np.where(y[300:] == "inner", "outer", "inner")
    first, second = (pick(data, test=(X[300:], labels), **options) for labels in (y[300:], flipped))
    assert first.test_accuracy == pytest.approx(1 - second.test_accuracy)
    assert first.finalists.arch.tolist() == second.finalists.arch.tolist()


def test_a_separable_table_gets_the_linear_model(tmp_path, run_json, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    kind = rng.choice(["<b>x</b>", "=1+1"], 120)
    size = rng.normal(size=120) + 12 * (kind == "=1+1")
    table = pd.DataFrame({"size": size, "colour": rng.choice(["red", "blue"], 120), "kind": kind})
    table.to_csv("t.csv", index=False)
    choice = pick(table, label="kind", jobs=1, max_latency="10s", out="model")
    assert (choice.space, choice.params, len(choice.finalists)) == ("linear", 6, 0)
    assert 0 < choice.latency_ms < 10_000
    assert "linear model" in choice.advice[1]
    assert (choice.predict(table[["colour", "size"]]) == kind).all()
    assert "<b>x</b>" not in (tmp_path / "model/report.html").read_text(encoding="utf-8")

    output = run_json("pick", "t.csv", "--label", "kind", "--jobs", 1)
    assert (output["test_accuracy"], output["classes"]) == (1, ["<b>x</b>", "=1+1"])
    assert "Picked a linear model" in run("pick", "t.csv", "--label", "kind", "--jobs", 1).stdout
    monkeypatch.chdir("model")
    samples = torch.randn(3, 2)
    torch.testing.assert_close(rebuilt_logits(choice, samples), choice.model(samples))


def test_labels_at_chance_are_named():
    rng = np.random.default_rng(0)
    choice = pick((rng.normal(size=(300, 5)), rng.integers(2, size=300)), minutes=0.2, jobs=1)
    assert "at chance" in choice.warnings[-1]
    assert "Don't rely" in choice.advice[0]


def test_series_are_taken_as_they_are():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    phases = rng.uniform(0, 7, (200, 2, 1))
    X = np.sin(np.arange(24) * (0.4 + y[:, None, None]) + phases) + rng.normal(0, 0.1, (200, 2, 24))
    choice = pick((X, y), minutes=0.5, max_flops="20k", jobs=1)
    assert choice.task.input_shape == (2, 24)
    assert choice.test_accuracy > 0.9
    assert (choice.model(torch.tensor(X).float()).argmax(1).numpy() == choice.predict(X)).all()


class Viewing(nn.Module):
    """`view` fails on channels-last maps, and the branch can't be exported."""

    def __init__(self, task, width):
        super().__init__()
        self.convolution, self.head = nn.Conv2d(3, width, 3), nn.Linear(4 * width, task.classes)

    def forward(self, x):
        maps = self.convolution(x).relu()
        return self.head(maps.view(len(x), -1) if maps.sum() >= 0 else maps)


def test_a_users_own_space_on_two_processes(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100)
    X = (rng.integers(100, size=(100, 4, 4, 3)) + 100 * y[:, None, None, None]).astype(np.uint8)
    space = Space.from_choices(lambda task, width: Viewing(task, width), {"width": [2, 4, 6]})
    choice = pick(
        (X, y), space=space, where=lambda arch: "6" not in arch, minutes=0.3, jobs=2, out=tmp_path
    )
    assert sorted(space.choices(arch)["width"] for arch in choice.finalists.arch) == [2, 4]
    assert choice.test_accuracy == 1
    with pytest.raises(InputError, match="same units"):
        choice.predict(X / 255)
    assert "weights.pt" in choice.warnings[-1]
    assert torch.load(tmp_path / "weights.pt").keys() == choice.model.state_dict().keys()
    with pytest.raises(InputError, match="Give --space"):
        load(tmp_path)
    np.testing.assert_allclose(
        load(tmp_path, space=space).predict_proba(X), choice.predict_proba(X)
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("file", "jobs", "message"),
    [("0.part", 2, "candidates' weights: No space .* TMPDIR"), ("model.pt2", 1, "out: No space")],
)
def test_a_full_disk_is_one_message(rings, tmp_path, monkeypatch, file, jobs, message):
    def filled(**options):
        folder = make(**options)
        Path(folder, file).symlink_to("/dev/full")
        return folder

    make = tempfile.mkdtemp
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(files, "tempfile", SimpleNamespace(**vars(tempfile) | {"mkdtemp": filled}))
    with pytest.raises(InputError, match=message):
        pick(rings, minutes=0.2, jobs=jobs, out=tmp_path / "out")
    assert not list(tmp_path.rglob(".nasprobe*"))


def test_an_onnx_exporter_that_does_not_work_is_found_before_any_work(tmp_path, monkeypatch):
    def export(*_, **__):
        raise RuntimeError("Failed to convert")

    monkeypatch.setattr(torch.onnx, "export", export)
    with pytest.raises(InputError, match=r"does not work with torch .*Failed to convert"):
        pick("data that is never read", out=tmp_path, onnx=True)


def test_a_run_on_the_cpu_never_starts_the_gpu(rings, tmp_path, monkeypatch):
    def start(*_, **__):
        pytest.fail("CUDA was started")

    torch.export.export(nn.ReLU(), (torch.zeros(1),), strict=False)  # its imports look at the GPU
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", start)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", start)
    choice = pick(rings, minutes=0.2, space="mlp", jobs=1, out=tmp_path)
    assert (choice.warnings, (tmp_path / "model.pt2").exists()) == ((), True)


def test_candidates_that_cannot_be_forked_train_in_turn(rings, monkeypatch):
    monkeypatch.setattr(workers, "_forks_lose_autograd", lambda: True)
    finalists = pick(rings, minutes=0.5, jobs=2).finalists
    assert (finalists["round"] == "final").sum() == 1


def test_time_spent_on_imports_counts(rings):
    start = clock.now()
    with clock.having_spent(30):
        pick(rings, minutes=1, jobs=1)
    assert clock.now() - start <= 60 * 1.15 - 30
    assert clock.spent_on_imports.get() == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"minutes": 0}, "positive number"),
        ({"minutes": 10**400}, "positive number"),
        ({"minutes": float("nan")}, "positive number"),
        ({"max_flops": "lots"}, "max_flops"),
        ({"max_params": 1}, "Raise the limit"),
        ({"onnx": True}, "--out"),
        ({"out": __file__}, "not a folder"),
        ({"space": "mobilenet"}, "vectors"),
        ({"metric": "nonsense"}, "Unknown metric"),
        ({"metric": log_loss}, "lower for a better model"),
        ({"group": [1, 2]}, "one value for each sample"),
    ],
)
def test_bad_options_are_refused(rings, options, words):
    with pytest.raises(InputError, match=words):
        pick(rings, jobs=1, **options)


def test_a_test_split_without_labels_is_passed_over(rings, tmp_path):
    X, y = rings
    np.savez(tmp_path / "a.npz", X=X, y=y, X_test=X[:50] + 1, y_test=np.full(50, -1))
    choice = pick(tmp_path / "a.npz", minutes=0.1, jobs=1)
    assert choice.samples["test"] == 80
    assert any("has no labels" in warning for warning in choice.warnings)
    with pytest.raises(InputError, match="has no labels"):
        pick((X, y), test=(X[:50] + 1, np.full(50, -1)))


def test_test_images_in_other_units_are_refused():
    X, y = np.random.default_rng(0).integers(256, size=(60, 4, 4), dtype=np.uint8), [0, 1] * 15
    with pytest.raises(InputError, match="same units"):
        pick((X[:30], y), test=(X[30:] / 255, y))


def test_a_new_cost_limits_the_choice(rings, monkeypatch):
    layers = Cost(
        "layers", "layers", parse_count, "3", lambda probe: len([*probe.build().modules()])
    )
    monkeypatch.setitem(COSTS, "layers", layers)
    choice = pick(rings, minutes=0.2, space="mlp", max_layers=8, jobs=1)
    assert choice.settings["max_layers"] == 8
    assert choice.finalists.layers.max() <= 8
    with pytest.raises(InputError, match="max_layer'"):
        pick(rings, max_layer=8)


def test_probabilities_are_at_the_real_frequencies_under_balanced_accuracy(tmp_path, run):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    truth = 1 / (1 + np.exp(3.5 - 1.5 * X[:, 0]))
    y = (rng.random(3000) < truth).astype(int)
    choice = pick((X, y), minutes=0.2, max_params=6, jobs=1, out=tmp_path)
    assert (choice.metric, choice.space) == ("balanced_accuracy", "linear")
    assert "No network was trained" in choice.warnings[-1]
    for model in (choice, load(tmp_path)):
        assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.02
        assert model.predict(X).mean() > 2 * y.mean()
    np.save(tmp_path / "new.npy", [[1.2, 0.0]])  # where the rare class is named, but is unlikely
    shown = run("predict", str(tmp_path), str(tmp_path / "new.npy")).stdout.split()[4:6]
    assert shown == ["1", f"{choice.predict_proba([[1.2, 0.0]])[0, 1]:.1%}"]
