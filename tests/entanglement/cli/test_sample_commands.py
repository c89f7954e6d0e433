import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from entanglement.cli import main
from entanglement.samples import learners


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(learners, "MIN_STEPS", 30)
    y = np.arange(120) % 2
    np.savez("$blobs$.npz", X=np.random.default_rng(0).normal(size=(120, 3)) + 2 * y[:, None], y=y)
    return tmp_path


def entangle(command, status=0):
    result = CliRunner().invoke(main, [*command.split(), "--jobs", "1"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_samples_prints_writes_and_draws(folder):
    command = "samples $blobs$.npz --target 0.85"
    result = json.loads(entangle(f"{command} --json --plot curve.svg").stdout)
    text = entangle(f"{command} --out curve.csv").stdout
    assert result["extrapolated"] is False
    assert f"about {result['samples_needed']} samples" in text
    assert max(map(len, text.splitlines())) <= 100
    rows = list(csv.DictReader((folder / "curve.csv").read_text().splitlines()))
    assert [float(row["accuracy"]) for row in rows] == [x["accuracy"] for x in result["curve"]]
    drawing = (folder / "curve.svg").read_text()
    assert "Learning curve of $blobs$.npz" in drawing
    assert all(f">{size}</text>" in drawing for size in (10, 100))


def test_samples_says_when_a_target_is_out_of_reach(folder):
    assert "out of reach" in entangle("samples $blobs$.npz --target 1 --plot curve.png").stdout
    assert (folder / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_study_feeds_regress(folder):
    command = "study step --grid small --target 0.75 --max-size 64 --repeats 1 --steps 15"
    study = json.loads(entangle(f"{command} --json").stdout)
    assert "18 were there already" in entangle(command).stdout.replace("\n", " ")
    fit = json.loads(entangle("regress step-runs.csv --json --out fit.json").stdout)
    assert fit == json.loads((folder / "fit.json").read_text())
    assert (fit["n"], fit["censored"]) == (18 - study["censored"], study["censored"])
    text = entangle("regress step-runs.csv --out terms.csv").stdout
    assert all(f"{model['r2']:.3f}" in text for model in fit["models"].values())
    assert max(map(len, text.splitlines())) <= 100
    assert (folder / "terms.csv").read_text().startswith("model,term,coef,se,p,standardised,r2")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("samples --target 95", 1, "give 0.9"),
        ("samples --plot absent/curve.png", 1, "does not exist"),
        ("study images", 2, "Name the images"),
        ("study images $blobs$.npz", 1, "holds vectors"),
        ("study images digits", 1, "--classes"),
        ("study spiral digits", 2, "makes its own data"),
        ("study spiral --levels 1,x", 2, "'x' is not a valid float"),
        ("study spiral --out runs.txt", 1, "must end in .csv"),
        ("regress absent.csv", 1, "no file"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(folder, command, status, message):
    assert message in entangle(command, status).stderr
    assert len(list(folder.iterdir())) == 1


def test_an_image_study_takes_its_labels_from_a_second_file(monkeypatch):
    monkeypatch.setattr("entanglement.training.trainer.CLASSIFIER_STEPS", 2)
    np.save("images.npy", np.random.default_rng(0).random((40, 4, 4)))
    np.save("labels.npy", np.arange(40) % 2)
    grid = "--levels 1 --intrinsic 0 --repeats 1 --steps 2"
    study = json.loads(entangle(f"study images images.npy --label labels.npy {grid} --json").stdout)
    assert (len(study["runs"]), study["settings"]["label"]) == (1, "labels.npy")
