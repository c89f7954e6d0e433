import json
import math
import multiprocessing
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from entanglement import InputError
from entanglement.data import load_dataset
from entanglement.studies.api import run_study
from entanglement.studies.designs import PAPER_DESIGNS, GridPoint
from entanglement.studies.runs import ImageStudy, SyntheticStudy

TINY = replace(
    PAPER_DESIGNS["spiral"],
    levels=(1.0, 2.0),
    intrinsic=(1, 2),
    extrinsic=(2, 3),
    target=0.85,
    max_size=64,
    repeats=2,
    steps=25,
)


def run(path, jobs=1, **changes):
    return run_study(SyntheticStudy(replace(TINY, **changes)), path, jobs=jobs)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "runs.csv"
    return path, run(path)


@pytest.fixture
def copy(finished, tmp_path):
    for file in finished[0].parent.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    return tmp_path / "runs.csv"


def test_censored_runs_are_empty_and_counted(finished):
    path, result = finished
    header, *rows = path.read_text().splitlines()
    assert header == "entanglement,intrinsic,extrinsic,sample_complexity"
    assert [row.endswith(",") for row in rows] == [False] * 4 + [True] * 4
    assert result.censored == 4


@pytest.mark.parametrize("forks_work", [True, False])
def test_two_jobs_beside_a_gpu_write_the_same_file(finished, tmp_path, monkeypatch, forks_work):
    parent, grad = os.getpid(), torch.autograd.grad

    def only_in_the_parent(*arguments, **options):
        if os.getpid() != parent:
            raise RuntimeError("Unable to handle autograd's threading")
        return grad(*arguments, **options)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    if not forks_work:
        monkeypatch.setattr(torch.autograd, "grad", only_in_the_parent)
        monkeypatch.setattr(torch.autograd, "backward", only_in_the_parent)
    run(tmp_path / "runs.csv", jobs=2)
    assert (tmp_path / "runs.csv").read_bytes() == finished[0].read_bytes()


def test_only_missing_runs_are_done_again(finished, copy, monkeypatch):
    lines = copy.read_text().splitlines()
    copy.write_text("\n".join(lines[:2] + lines[3:]))
    measured, measure = [], SyntheticStudy.measure
    monkeypatch.setattr(
        SyntheticStudy, "measure", lambda self, runs: measured.extend(runs) or measure(self, runs)
    )
    assert run(copy).resumed == 7
    assert measured == [GridPoint(1.0, 1, 3)]
    assert copy.read_bytes() == finished[0].read_bytes()


def test_a_study_that_a_spreadsheet_saved_again_goes_on(finished, copy):
    saved = copy.read_text().replace(".0,", ",").replace(",", ";").replace(".", ",")
    copy.write_text(saved, encoding="utf-8-sig", newline="\r\n")
    assert run(copy).resumed == len(saved.splitlines()) - 1


def test_a_study_interrupted_under_the_first_release_ends_as_it_did_there(tmp_path):
    shutil.copytree(Path(__file__).with_name("released"), tmp_path, dirs_exist_ok=True)
    path = tmp_path / "runs.csv"
    stored = path.read_text()
    result = run(path, levels=(1.0, 1.25), target=0.9, steps=40)
    assert result.resumed == 3
    assert path.read_text().startswith(stored)
    tables = (np.genfromtxt(file, delimiter=",") for file in (path, tmp_path / "finished.csv"))
    np.testing.assert_allclose(*tables, rtol=0.02)


def test_a_killed_study_ends_as_an_uninterrupted_one(finished, tmp_path):
    path = tmp_path / "runs.csv"
    can_fork = sys.platform == "linux" and not torch.cuda.device_count()
    process = multiprocessing.get_context("fork" if can_fork else "spawn").Process(
        target=run_study, args=(SyntheticStudy(TINY), path), kwargs={"jobs": 2}
    )
    process.start()
    while process.is_alive() and (not path.exists() or path.read_text().count("\n") < 2):
        time.sleep(0.002)
    process.kill()
    process.join()
    assert run(path).resumed >= 1
    assert path.read_bytes() == finished[0].read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"target": 0.8},
        {"steps": 26},
        {"levels": (1.0,)},
        {"kind": "step", "intrinsic": (2,)},
    ],
)
def test_other_settings_are_refused_and_nothing_is_touched(copy, change):
    before = {file: file.read_bytes() for file in copy.parent.iterdir()}
    with pytest.raises(InputError, match=f"other settings: {next(iter(change))}"):
        run(copy, **change)
    assert before == {file: file.read_bytes() for file in copy.parent.iterdir()}


def test_a_newer_foreign_or_edited_file_is_refused(copy):
    settings = copy.with_suffix(".settings.json")
    copy.write_text(text := copy.read_text() + "7,7,7,7\n")
    with pytest.raises(InputError, match="edited"):
        run(copy)
    settings.write_text(json.dumps({"format": 99, "settings": {}}))
    with pytest.raises(InputError, match="format 99"):
        run(copy)
    settings.unlink()
    with pytest.raises(InputError, match="may not be a study"):
        run(copy)
    assert copy.read_text() == text


def test_deleting_the_runs_starts_again(copy):
    copy.unlink()
    assert run(copy, levels=(1.0,), intrinsic=(1,)).resumed == 0


def test_the_gpus_batches_give_the_results_of_single_runs():
    study = SyntheticStudy(replace(TINY, target=0.6))
    batches = SyntheticStudy(replace(study.design, device="cuda")).batches()
    assert sorted(run for batch in batches for run in batch) == study.design.runs
    batch = max(batches, key=len)
    assert len(batch) == 4
    assert study.measure(batch) == pytest.approx(
        [study.measure([run])[0] for run in batch], rel=0.02
    )


def test_stopping_early_changes_no_answer():
    study, runs = SyntheticStudy(replace(TINY, target=0.8)), [GridPoint(1.0, 1, 2)]
    whole = study.measure(runs)
    assert math.isfinite(whole[0])
    study.sizes_at_once = 1
    assert study.measure(runs) == pytest.approx(whole, rel=0.02)


@pytest.fixture
def bright_or_dark(monkeypatch):
    monkeypatch.setattr("entanglement.training.trainer.CLASSIFIER_STEPS", 20)
    y = np.repeat([0, 1], [40, 50])
    X = np.random.default_rng(0).integers(0, 150, (90, 4, 4, 1)) + 100 * y[:, None, None, None]
    return X.astype(np.uint8), y


IMAGES = replace(PAPER_DESIGNS["images"], levels=(0.5, 1.0), intrinsic=(0, 3), repeats=1, steps=25)


def test_more_dimensions_than_values_are_refused(bright_or_dark):
    with pytest.raises(InputError, match="17 dimensions to images of 16"):
        ImageStudy(replace(IMAGES, intrinsic=(17,)), load_dataset(*bright_or_dark))


def test_no_test_image_or_copy_of_one_is_trained_on(bright_or_dark):
    scored = ImageStudy(IMAGES, load_dataset(*bright_or_dark)).prepared()
    problem = scored.problem(GridPoint(0.5, 0, 16))
    nearest = np.square(problem.X[:, None] - scored.X).sum(axis=(2, 3, 4)).argmin(axis=1)
    assert np.bincount(problem.y[problem.pools[0]]).tolist() == [30, 30]
    assert np.bincount(problem.y[problem.test]).tolist() == [5, 5]
    assert len(set(nearest[problem.pools[0]])) == 30
    assert nearest[problem.pools[0]].max() < 60 <= nearest[problem.test].min()


def test_an_image_study_gives_shares_and_refuses_other_images(bright_or_dark, tmp_path):
    X, y = bright_or_dark
    path = tmp_path / "runs.csv"
    result = run_study(ImageStudy(IMAGES, load_dataset(X, y)), path, jobs=1)
    assert [run["sample_complexity"] for run in result.runs] == pytest.approx(
        [7 / 60] * 4, rel=1e-5
    )
    assert "Left out 10 image(s)" in result.warnings[0]
    assert "4 of 4 runs met the target at the smallest size" in result.warnings[1]
    with pytest.raises(InputError, match="other settings: digest"):
        run_study(ImageStudy(IMAGES, load_dataset(X[:, ::-1], y)), path, jobs=1)
