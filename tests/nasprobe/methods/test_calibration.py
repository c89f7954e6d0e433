import json
import pickle
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from torch import nn

from nasprobe import InputError, Scorer, Space, search
from nasprobe.methods import calibration as regression
from nasprobe.result import NetworkWarning


def mlp(task, width, depth):
    hidden = (part for _ in range(depth) for part in (nn.Linear(width, width), nn.ReLU()))
    return nn.Sequential(nn.Linear(12, width), nn.ReLU(), *hidden, nn.Linear(width, 3))


SPACE = Space.from_choices(mlp, {"width": list(range(8, 104, 8)), "depth": [1, 2, 3, 4]})
ARCHS = [str(arch) for arch in np.random.default_rng(0).permutation(SPACE.all())]
# Narrow and deep is best, which the general score can't know.
LOSSES = np.array([np.log(c["width"]) - 0.3 * c["depth"] for c in map(SPACE.choices, ARCHS)])
OPTIONS = {"space": SPACE, "input_shape": (12,), "method": "screen", "jobs": 1}


@pytest.fixture(scope="module")
def general():
    return Scorer(**OPTIONS)


@pytest.fixture(scope="module")
def fitted(general):
    return general.calibrate(ARCHS[:30], -LOSSES[:30])


def test_the_regression_equals_scikit_learns(monkeypatch):
    for name, value in (("SIGNALS", 0.3), ("NOISES", 0.1)):
        monkeypatch.setattr(regression, name, [value])
    points, new = np.random.default_rng(0).normal(size=(2, 20, 4))
    targets = np.sin(points).sum(1)
    kernel = 0.15 / 4 * kernels.DotProduct(0) + 0.3 * kernels.Matern(4, nu=0.5)
    reference = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None)
    slopes, bumps, left_out = regression.regress(points, targets + 0.5 * points[:, 0], [0.5])
    predicted = new @ slopes - 0.5 * new[:, 0] + regression.similarity(new, points) @ bumps
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(
            predicted, reference.fit(points, targets).predict(new), atol=1e-6
        )
        first = reference.fit(points[1:], targets[1:] - targets[1:].mean()).predict(points[:1])
    assert left_out[0] - 0.5 * points[0, 0] == pytest.approx(first.item(), abs=1e-6)


def test_it_learns_what_the_general_score_gets_wrong(general, fitted):
    assert spearmanr(fitted.score_many(ARCHS[30:]), -LOSSES[30:]).statistic > 0.9
    calibration, results = fitted.calibration, general.measure_many(ARCHS[:30])
    assert calibration.spearman > 0.9
    for figure, name in (
        (calibration.spearman_before, "score"),
        (calibration.spearman_flops, "flops"),
    ):
        expected = spearmanr([getattr(result, name) for result in results], -LOSSES[:30]).statistic
        assert figure == pytest.approx(expected)
    assert general.calibration is None


def test_only_the_order_of_the_metric_matters(general, fitted):
    other = general.calibrate(ARCHS[:30], np.exp(-LOSSES[:30]))
    assert other(ARCHS[-1]) == fitted(ARCHS[-1])


def test_a_calibrated_score_is_the_same_by_every_route(fitted, tmp_path):
    fitted.calibration.save(tmp_path / "c.json")
    assert json.loads((tmp_path / "c.json").read_text())["format"] == 2
    expected = fitted.score_many(ARCHS[-3:])[0]
    for scorer in (
        Scorer(**OPTIONS, calibration=tmp_path / "c.json"),
        pickle.loads(pickle.dumps(fitted)),
    ):
        assert scorer(ARCHS[-3]) == scorer(mlp(None, **SPACE.choices(ARCHS[-3]))) == expected
    full = Scorer(**OPTIONS | {"method": "geometry"}, calibration=fitted.calibration, samples=16)
    best = search(full, "random", 24, shortlist=2)
    assert SPACE.choices(best.arch[0])["width"] <= 16
    assert best.score_se[0] > 0


def test_it_is_stored_under_its_own_key(fitted, tmp_path):
    plain = Scorer(**OPTIONS, store=tmp_path / "s.db")(ARCHS[0])
    for runs in (1, 0):
        scorer = Scorer(**OPTIONS, store=tmp_path / "s.db", calibration=fitted.calibration)
        result = scorer.measure(ARCHS[0])
        assert (result.score, result.details["general_score"]) == (fitted(ARCHS[0]), plain)
        assert scorer.networks_run == runs


def test_noise_is_said_to_be_untrustworthy(general):
    with pytest.warns(NetworkWarning, match="can be trusted"):
        noise = general.calibrate(ARCHS[:30], np.random.default_rng(0).random(30))
    assert not noise.calibration.is_trusted


@pytest.mark.parametrize(
    ("count", "accuracies", "cause"),
    [
        (4, range(4), "from 5"),
        (11, range(10), "11 networks but 10"),
        (10, [1] * 10, "equal"),
        (10, [*range(9), np.nan], "number 9"),
        (10, "abcdefghij", "a number for each"),
        (10, range(2001), "a sample"),
    ],
)
def test_unusable_results_are_named(count, accuracies, cause, general):
    with pytest.raises(InputError, match=cause):
        general.calibrate(ARCHS[:count], accuracies)


def test_a_calibration_that_does_not_apply_is_refused_or_pointed_out(fitted, tmp_path):
    with pytest.raises(InputError, match=r"is of screen, not of naswot"):
        Scorer(method="naswot", calibration=fitted.calibration)
    with pytest.warns(NetworkWarning, match="and not nb201"):
        cells = Scorer(method="screen", calibration=fitted.calibration)
    with pytest.raises(InputError, match="does not apply"):
        cells(0)
    path = tmp_path / "c.json"
    fitted.calibration.save(path)
    saved = json.loads(path.read_text())
    for change, cause in (({"format": 3}, "Upgrade"), ({"bumps": [1]}, "damaged")):
        path.write_text(json.dumps(saved | change))
        with pytest.raises(InputError, match=cause):
            Scorer(calibration=path)


@pytest.mark.parametrize(
    "change",
    [
        *({"n": value} for value in ("30", 2.5, None, 1e400)),
        *({"spearman": value} for value in ("high", [1], 7)),
        *({"names": value} for value in (None, "score", [1], [])),
        *({"settings": value} for value in (None, [], {"method": ["screen"]})),
        *({"scaling": value} for value in (None, "a", [[0.0]])),
        *({"archs": value} for value in (None, "abc", [1] * 30, ["a"])),
        *({"accuracies": value} for value in (None, ["high"] * 30, [None] * 30, [1])),
        {"format": None},
    ],
    ids=str,
)
def test_a_damaged_field_is_one_message(change, fitted, tmp_path):
    fitted.calibration.save(path := tmp_path / "c.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match="damaged"):
        Scorer(**OPTIONS, calibration=path)


@pytest.mark.filterwarnings("ignore:None of the calibrated")
def test_an_older_calibration_opens_and_gives_the_command_that_remakes_it(
    run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parent / "released" / "calibration.json", "my results.json")
    old = Scorer(calibration="my results.json", seed=2)
    assert (old.calibration.n, old.calibration.spearman_flops) == (10, pytest.approx(0.28135741))
    with pytest.raises(InputError, match="version 2 of screen") as refusal:
        old(0)
    Path("RESULTS.csv").write_text(
        "index,cifar10\n" + "".join(f"{n},{80 + n}\n" for n in range(10))
    )
    program, *words = shlex.split(str(refusal.value).rpartition(": ")[2])
    assert (program, run(*words, "--jobs", 1).exit_code) == ("nasprobe", 0)
    assert abs(Scorer(calibration="my results.json", seed=2)(0)) < 3


def outdated(path):
    saved = json.loads(path.read_text())
    saved["settings"]["method_version"] -= 1
    path.write_text(json.dumps(saved | {"slopes": [0] * len(saved["slopes"])}))
    return path


def test_a_later_score_refits_it_from_its_own_file(fitted, tmp_path):
    fitted.calibration.save(path := tmp_path / "c.json")
    before = outdated(path).read_text()
    later = Scorer(**OPTIONS, calibration=path)
    assert later.calibration.archs == tuple(ARCHS[:30])
    assert later.calibration.accuracies == tuple(-LOSSES[:30])
    assert later(ARCHS[-1]) == fitted(ARCHS[-1])
    assert path.read_text() == before


@pytest.mark.filterwarnings("ignore:None of the calibrated")
def test_factories_are_refitted_only_by_the_command(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("wide_nets.py").write_text(
        "from torch.nn import *\ncalls = []\n"
        "def mlp(n): calls.append(n); return Sequential(Linear(12, n), ReLU(), Linear(n, 2))"
    )
    Path("t.csv").write_text(
        "arch,f1\n" + "".join(f"wide_nets:mlp({n}),{n}\n" for n in range(2, 7))
    )
    options = "--method", "screen", "--input-shape", 12, "--jobs", 1
    assert run("calibrate", "--truth", "t.csv", *options).exit_code == 0
    (calls := sys.modules["wide_nets"].calls).clear()
    scorer = Scorer(
        method="screen", input_shape=(12,), calibration=outdated(Path("calibration.json"))
    )
    with pytest.raises(InputError, match=r"--truth calibration\.json") as refusal:
        scorer(mlp(None, 8, 1))
    assert not calls
    assert run(*shlex.split(str(refusal.value).rpartition(": ")[2])[1:]).exit_code == 0
    assert json.loads(Path("refitted.json").read_text())["accuracies"] == calls == [2, 3, 4, 5, 6]


@pytest.mark.filterwarnings("ignore:None of the calibrated")
def test_modules_are_given_again_to_refit(general, tmp_path):
    models = [mlp(None, width, 1) for width in range(2, 7)]
    general.calibrate(models, range(5)).calibration.save(path := tmp_path / "c.json")
    later = Scorer(**OPTIONS, calibration=outdated(path))
    with pytest.raises(InputError, match=r"Scorer\.calibrate"):
        later(models[0])
    scores = later.calibrate(models, later.calibration.accuracies).score_many(models)
    assert (np.diff(scores) > 0).all()


@pytest.mark.filterwarnings("ignore:None of the calibrated")
def test_five_results_are_better_than_none(general):
    scores = general.score_many(ARCHS[30:])
    before, after = spearmanr(scores, -LOSSES[30:]).statistic, []
    for rows in np.arange(30).reshape(6, 5):
        five = general.calibrate([ARCHS[row] for row in rows], -LOSSES[rows])
        after.append(spearmanr(five.score_many(ARCHS[30:]), -LOSSES[30:]).statistic)
    assert min(after) > before
