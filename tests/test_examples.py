import random
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from nasprobe import Scorer

FOLDER = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(request, tmp_path, monkeypatch, capsys):
    """The variables of the example that the test is named for, and what it ``printed``."""
    monkeypatch.chdir(tmp_path)
    path = FOLDER / f"{request.node.name.removeprefix('test_')}.py"
    variables = runpy.run_path(str(path), run_name="__main__")
    assert not list(tmp_path.iterdir())
    return variables | {"printed": capsys.readouterr().out}


def parameters(model):
    return sum(values.numel() for values in model.parameters())


def test_every_example_has_a_test():
    assert {f"test_{path.stem}" for path in FOLDER.glob("*.py")} <= set(globals())


def test_custom_space(example):
    best, space = example["best"], example["space"]
    task = Scorer(space).protocol.task
    counted = [parameters(space.build(arch, task)) for arch in best.arch]
    assert list(best.params) == counted
    assert max(counted) <= 5000
    assert best.arch.nunique() == 4
    assert best.score.is_monotonic_decreasing
    assert best.arch[0] in example["printed"]


def test_guided_search(example):
    trained, study = example["trained"], example["study"]
    assert trained.arch.nunique() == len(study.trials) == 5
    assert trained.params.max() <= 5000
    assert trained.accuracy[0] == trained.accuracy.max() == example["train"](trained.arch[0])
    assert min(trained.accuracy[0], study.best_value) > 0.85


def test_how_many_samples(example):
    result, term = example["result"], example["term"]
    assert 50 < result.samples_needed < 400
    for point in result.curve:
        if not 0.5 < point.size / result.samples_needed < 2:
            assert (point.accuracy > 0.9) == (point.size > result.samples_needed)
    assert term.coef == pytest.approx(30, abs=3 * term.se)
    assert term.se < 2


def test_measure_and_prune(example):
    pruned = example["pruned"]
    rings = re.search(r"rings: linear error (\S+), non-linear error (\S+),", example["printed"])
    assert [float(error) for error in rings.groups()] == pytest.approx([0.5, 0], abs=0.12)
    assert example["pair"].entanglement == pytest.approx(norm.cdf(-0.75), abs=0.06)  # Bayes' error
    assert example["pair"].reading == "overlapping"
    assert pruned.after < pruned.before / 2 < pruned.after_random


def test_optuna_study(example):
    front = sorted(example["front"].items(), key=lambda item: item[1])
    scores, sizes = np.array([values for _, values in front]).T
    assert len(front) >= 4
    assert (np.diff(sizes) >= 0).all()  # a higher score costs more
    assert list(scores) == list(example["scorer"].score_many([index for index, _ in front]))


def test_search_loop(example):
    screen, rng = example["screen"], random.Random(1)
    others = screen.score_many([screen.space.sample(rng) for _ in range(40)])
    assert screen(example["best"]) > others.max()
    assert example["result"].arch == screen.space.parse(example["best"])
    assert f"index {example['result'].index}," in example["printed"]


def test_xautodl_genotypes(example):
    cell = Scorer(method="screen").measure(example["genotype"].tostr())
    assert f"genotype: index {cell.index}, score {cell.score:.2f}" in example["printed"]
    model = example["result"]
    assert (model.status, model.params) == ("ok", cell.params)
    assert model.flops == cell.flops - 10  # the benchmark also counts the classifier's biases
