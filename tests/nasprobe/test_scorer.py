import dataclasses
import pickle
import random
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import nasprobe
from nasprobe import InputError, Method, Scorer, Space, Task

CONV, SKIP, NONE = "nor_conv_3x3", "skip_connect", "none"
CELLS = [6111, 0, 1, 857, 2, 15624]


def images(count=40, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(256, size=(count, 16, 16, 3), dtype=np.uint8), np.arange(count) % 2


@pytest.mark.parametrize("name", ["screen", "geometry"])
def test_disconnected_cells_are_below_the_weakest_working_ones(name, request):
    scoring = request.getfixturevalue(name)
    weakest = scoring.score_many([["avg_pool_3x3"] * 6, [SKIP] * 6])
    for arch in ([NONE] * 6, [CONV, CONV, CONV, NONE, NONE, NONE]):
        result = scoring.measure(arch)
        assert (result.status, result.score, result.fisher_s) == ("disconnected", -1000, None)
    assert -1000 < weakest.min() <= weakest.max() < scoring([CONV] * 6)


@pytest.mark.parametrize(("method", "cells"), [("screen", range(70)), ("geometry", CELLS)])
def test_a_score_depends_on_no_other_architecture_and_on_no_job_count(method, cells):
    single = Scorer(method=method)
    alone = [single(arch) for arch in cells]
    assert Scorer(method=method, jobs=1).score_many(cells).tolist() == alone
    assert Scorer(method=method, jobs=2).score_many(reversed(cells)).tolist() == alone[::-1]
    assert Scorer(method=method, seed=1)(cells[0]) != alone[0]


def test_threads_can_share_a_scorer(screen):
    shared = Scorer(method="screen")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(shared, range(30))) == screen.score_many(range(30)).tolist()


@pytest.mark.parametrize("method", ["geometry", "zico", "mle"])
def test_the_callers_state_is_untouched(method):
    def state():
        numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        torch_state = torch.get_rng_state().tolist(), torch.is_grad_enabled()
        return random.getstate(), numpy_state, torch_state, list(warnings.filters)

    model, threads = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), torch.get_num_threads()
    torch.set_num_threads(3)
    before = state()
    Scorer(method=method, samples=32, inits=1).score_many([0, 2, model])
    after, after_threads = state(), torch.get_num_threads()
    torch.set_num_threads(threads)
    assert (after, after_threads) == (before, 3)


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_mode_does_not_matter(mode, screen):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3))
    with mode():
        scores = Scorer(method="screen").score_many([6111, model])
    assert scores.tolist() == [screen(6111), screen(model)]


def test_a_pickled_scorer_gives_the_same_scores(geometry):
    geometry(0)
    assert pickle.loads(pickle.dumps(geometry))(77) == geometry(77)


def test_a_result_is_frozen_and_its_terms_add_up_as_the_manual_says(geometry):
    manual = (Path(__file__).parents[2] / "docs" / "method.md").read_text()
    formulas = re.findall(r"screen   = (.+)\n +geometry = screen(.*)", manual)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.Conv2d(8, 8, 3))
    for arch, parts in zip((model, 6111), formulas, strict=True):
        result = geometry.measure(arch)
        terms = re.findall(r"([+-]) ([\d.]*) ?([a-z_]+)", "+ " + " ".join(parts))
        values = {"label_term": 0, **result.details}  # the photos have no labels
        total = sum(float(sign + (size or "1")) * values[name] for sign, size, name in terms)
        assert result.score == pytest.approx(total)
        assert all(getattr(result, f"{name}_sd") > 0 for name in ("fisher_s", "f_mean", "cstd"))
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.score = 0


def test_every_form_of_the_same_images_gives_the_same_score(tmp_path):
    X, y = images()
    np.savez(tmp_path / "set.npz", X=X, y=y)
    tensors = TensorDataset(torch.from_numpy(X).permute(0, 3, 1, 2) / 255, torch.from_numpy(y))
    forms = [(X, y), tmp_path / "set.npz", tensors, DataLoader(tensors, batch_size=7)]
    scores = [Scorer(dataset=form, method="screen")(6111) for form in forms]
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-4)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (images()[0][:1], "distinct images.*only 1"),
        (images()[0][[0] * 20], "identical"),
        (np.where(np.arange(20)[:, None, None, None] == 3, np.nan, images(20)[0]), "(?i)nan"),
        (np.random.default_rng(0).random((20, 5)), "holds vectors"),
    ],
)
def test_unusable_images_are_named(X, cause):
    with pytest.raises(InputError, match=cause):
        Scorer(dataset=(X, np.arange(len(X)) % 2))(0)


class NeedsArguments(Method):
    def __init__(self, width): ...


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"space": "nb301"}, "nb201, nb101"),
        ({"method": "best"}, "geometry, screen"),
        ({"task": "mnist"}, "cifar10, cifar100"),
        ({"space": type("Half", (Space,), {"name": "half"})}, r"build\(\) and sample"),
        ({"method": type("Idle", (Method,), {"name": "idle"})}, "must define score"),
        ({"method": NeedsArguments}, "without arguments"),
        ({"gain": "2"}, "gain"),
        ({"reference_alpha": None}, "reference_alpha"),
        ({"input_shape": 32}, "input_shape"),
        ({"split": "test"}, "no test split"),
        ({"inits": 0}, "inits"),
        ({"samples": 10**6}, "at most 10,000"),
        ({"seed": -1}, "seed"),
        ({"seed": "a"}, "seed"),
        ({"inits": 2.5}, "inits"),
        ({"image_size": "64"}, "image_size"),
        ({"store": 3}, "store"),
        ({"blocks": 3}, "blocks"),
        ({"features": ["a"]}, "features"),
        ({"calibration": "absent.json"}, "no calibration"),
        ({"device": "cuda:99"}, "absent"),
        ({"device": "tpu"}, "cpu, cuda"),
        ({"preset": "paper", "method": "naswot"}, "does not apply"),
    ],
)
def test_bad_arguments_fail_at_once(options, cause):
    with pytest.raises(InputError, match=cause):
        Scorer(**options)


def test_what_cannot_work_is_refused():
    odd = Task("odd", 5, 30)
    scoring = Scorer(method="screen", task=odd)
    assert scoring.measure(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU())).status == "ok"
    for use in (scoring, lambda arch: nasprobe.build(arch, task=odd)):
        with pytest.raises(InputError, match="multiple of 4, not 30"):
            use(0)
    with pytest.raises(InputError, match="takes a Scorer"):
        nasprobe.search("nb201")


def test_the_callers_precision_does_not_reach_a_score():
    class Watching(torch.nn.Linear):
        def forward(self, inputs):
            seen.add(torch.backends.mkldnn.matmul.fp32_precision)
            return super().forward(inputs)

    seen, before = set(), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        Scorer(method="screen", jobs=1)(Watching(4, 4))
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision(before)
    assert seen in ({"ieee"}, {"highest"})


def test_a_numbered_cpu_is_the_cpu(screen):
    model = torch.nn.Conv2d(3, 4, 3)
    assert Scorer(method="screen", device="cpu:0")(model) == screen(model)


@pytest.mark.parametrize("steps_first", [False, True])
def test_the_units_of_a_series_do_not_matter_to_a_built_in_space(steps_first):
    X = np.random.default_rng(0).normal(size=(200, 2, 32))
    y, scores = X[:, 0].mean(1) > 0, []
    for series in (X, X * [[0.001], [1000]] + 5):
        data = series.swapaxes(1, 2) if steps_first else series, y
        scores.append(Scorer("convnet", data)("plain-w16-g2-n2-d1-k3-s1-pool-mean-h0"))
    assert scores[0] == pytest.approx(scores[1], abs=0.01)
