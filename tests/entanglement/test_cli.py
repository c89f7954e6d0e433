import csv
import inspect
import json
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import entanglement
from entanglement.cli import main

NAMES = ["=1+1", "$\\frac$", "_<b>x</b> " + "long " * 30]


FOR_THE_TERMINAL = {"version", "as_json", "top", "data", "dataset"}


@pytest.fixture(autouse=True)
def _data_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("entanglement.samples.learners.MIN_STEPS", 30)
    monkeypatch.setattr("entanglement.measures.boundary.MIN_STEPS", {"images": 10, "vectors": 30})
    monkeypatch.chdir(tmp_path)
    y = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 3)) + y[:, None] ** 2
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=np.array(NAMES)[y])
    frame.to_csv("table.csv", index=False)
    y = np.arange(120) % 2
    np.savez("$blobs$.npz", X=np.random.default_rng(0).normal(size=(120, 3)) + 2 * y[:, None], y=y)


@pytest.fixture
def printed(entangle):
    """The output of a line that must succeed."""

    def stdout(line):
        done = entangle(line)
        assert done.exit_code == 0, done.output
        return done.stdout

    return stdout


def read_rows(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_json_has_the_documented_fields(tmp_path, entangle):
    done = entangle(
        "measure --dataset table.csv --label kind --estimators mle --json --out all.json"
    )
    result = json.loads(done.stdout)
    assert result == json.loads((tmp_path / "all.json").read_text())
    assert (result["n_samples"], result["n_features"], len(result["classes"])) == (90, 3, 3)
    assert 1 < result["intrinsic_dimension"]["mle"] < 4
    assert set(result["pairs"][0]["classes"]) == set(NAMES[:2])
    assert {"curvature", "principal_curvatures", "hessian_spectrum"} < result["pairs"][0].keys()
    assert "curvature" not in result["pairs"][1]
    assert result["settings"].items() >= {"data": "table.csv", "label": "kind", "seed": 0}.items()


def test_awkward_names_stay_text_in_the_table_the_csv_and_the_plot(tmp_path, entangle):
    done = entangle(
        "measure table.csv --label kind --estimators mle --out pairs.csv --plot all.svg"
    )
    assert max(map(len, done.stdout.splitlines())) <= 100
    assert "'=1+1" in read_rows(tmp_path / "pairs.csv")[0].values()
    drawing = (tmp_path / "all.svg").read_text()
    assert all(text in drawing for text in ("=1+1", "$\\frac$", "Hessian", "Fraction"))


def test_digits_are_the_default_and_their_plot_shows_samples(tmp_path, entangle):
    done = entangle("measure --classes 1 8 --classes 3 5 --measures lsvc --plot digits.svg --json")
    assert [pair["classes"] for pair in json.loads(done.stdout)["pairs"]] == [
        ["1", "8"],
        ["3", "5"],
    ]
    drawing = (tmp_path / "digits.svg").read_text()
    assert all(text in drawing for text in ("Nearest the boundary", "row "))


def test_the_plot_of_a_folder_names_its_files(tmp_path, entangle):
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(16, 8, 8))):
        folder = tmp_path / "images" / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"a long name {number:03}.png")
    entangle("measure images --measures lsvc --plot images.svg")
    assert "...ame 015.png" in (tmp_path / "images.svg").read_text()


def test_a_pruned_table_can_be_measured(tmp_path, entangle, printed):
    result = json.loads(printed("prune table.csv --label kind --keep 0.5 --out new.npz --json"))
    assert (result["n_kept"], result["table"]) == (45, "new.samples.csv")
    with np.load("new.npz") as written:
        assert written["X"].shape == (90, 3)
        assert written["y"][0] == "=1+1"
    rows = read_rows(tmp_path / "new.samples.csv")
    assert (len(rows), rows[0]["class"]) == (90, "'=1+1")
    measured = json.loads(printed("measure new.npz --measures lsvc --json"))
    assert measured["split"]["group"] == "source_rows"


def test_a_curvature_that_could_not_be_had_is_null(monkeypatch, printed):
    monkeypatch.setattr("entanglement.measuring.networks.FreshNetworks.bending", lambda *_: None)
    result = json.loads(printed("measure table.csv --label kind --measures hessian --json"))
    assert result["pairs"][0]["curvature"] is None
    assert "No curvature" in result["warnings"][0]


def test_a_pruned_folder_names_each_file(tmp_path, entangle):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 4, 4, 3), dtype=np.uint8)
    for row, image in enumerate(pixels):
        (tmp_path / "photos" / "ab"[row % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{'ab'[row % 2]}/{row}.png")
    done = entangle("prune photos --keep 0.5 --no-refill --out new.npz --table which.csv")
    assert "Kept 10 of 20 samples." in done.stdout
    assert read_rows(tmp_path / "which.csv")[0]["file"].endswith("a/0.png")


def test_samples_prints_writes_and_draws(tmp_path, printed):
    command = "samples $blobs$.npz --target 0.85"
    result = json.loads(printed(f"{command} --json --plot curve.svg"))
    text = printed(f"{command} --out curve.csv")
    assert result["extrapolated"] is False
    assert f"about {result['samples_needed']} samples" in text
    assert max(map(len, text.splitlines())) <= 100
    rows = read_rows(tmp_path / "curve.csv")
    assert [float(row["accuracy"]) for row in rows] == [x["accuracy"] for x in result["curve"]]
    drawing = (tmp_path / "curve.svg").read_text()
    assert "Learning curve of $blobs$.npz" in drawing
    assert all(f">{size}</text>" in drawing for size in (10, 100))


def test_samples_says_when_a_target_is_out_of_reach(tmp_path, printed):
    assert "out of reach" in printed("samples $blobs$.npz --target 1 --plot curve.png")
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_study_feeds_regress(tmp_path, printed):
    command = "study step --grid small --target 0.75 --max-size 64 --repeats 1 --steps 15"
    study = json.loads(printed(f"{command} --json"))
    assert "18 were there already" in printed(command).replace("\n", " ")
    fit = json.loads(printed("regress step-runs.csv --json --out fit.json"))
    assert fit == json.loads((tmp_path / "fit.json").read_text())
    assert (fit["n"], fit["censored"]) == (18 - study["censored"], study["censored"])
    text = printed("regress step-runs.csv --out terms.csv")
    assert all(f"{model['r2']:.3f}" in text for model in fit["models"].values())
    assert max(map(len, text.splitlines())) <= 100
    assert (tmp_path / "terms.csv").read_text().startswith("model,term,coef,se,p,standardised,r2")


def test_an_image_study_takes_its_labels_from_a_second_file(monkeypatch, printed):
    monkeypatch.setattr("entanglement.training.trainer.CLASSIFIER_STEPS", 2)
    np.save("images.npy", np.random.default_rng(0).random((40, 4, 4)))
    np.save("labels.npy", np.arange(40) % 2)
    grid = "--levels 1 --intrinsic 0 --repeats 1 --steps 2"
    study = json.loads(printed(f"study images images.npy --label labels.npy {grid} --json"))
    assert (len(study["runs"]), study["settings"]["label"]) == (1, "labels.npy")


@pytest.mark.parametrize("name", ["measure", "audit", "prune", "samples", "study"])
def test_each_flag_is_a_keyword(name):
    """Whatever a command does, one public function does."""
    function = getattr(entanglement, "sample_complexity" if name == "samples" else name)
    flags = {option.name for option in main.commands[name].params} - FOR_THE_TERMINAL
    assert flags <= set(inspect.signature(function).parameters)


def test_what_a_users_code_prints_stays_out_of_the_json(tmp_path, monkeypatch, entangle):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "chatty.py").write_text("from sklearn.dummy import *\nprint('hello')\n")
    command = "samples --model chatty:DummyClassifier --max-size 40 --repeats 2 --json"
    result = entangle(command)
    assert json.loads(result.stdout)["curve"][-1]["size"] == 40
    assert "hello" in result.stderr


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("measure table.csv --label kind --out table.csv", 1, "is an input"),
        ("measure data.npz --dataset digits", 2, "only one"),
        ("measure data.npz --plot absent/plot.png", 1, "does not exist"),
        ("audit table.csv --label kind --out table.csv", 1, "is an input"),
        ("audit digits --against table.csv --out table.csv", 1, "is an input"),
        ("audit table.csv --label kind --against table.csv", 1, "Give --against"),
        ("audit table.csv --label kind --out a.csv --plot a.png", 1, "no images"),
        ("audit table.csv --label kind --out a.xyz", 1, ".csv"),
        ("audit table.csv --label kind --device tpu", 1, "Unknown device"),
        ("audit digits --against digits", 1, "Give --against"),
        ("prune data.npz --out ./data.npz", 1, "is an input"),
        ("prune table.csv --label kind --out new.npz --table table.csv", 1, "is an input"),
        ("prune --out new.npz", 2, "Missing DATA"),
        ("prune data.npz --keep 40 --out new.npz", 1, "such as 0.4"),
        ("prune digits --out a.csv", 1, "--goal clean or --no-refill"),
        ("prune digits --goal train --out a.txt", 1, ".csv or .npz"),
        ("prune digits --goal train --refill --out a.npz", 2, "takes no --refill"),
        ("prune digits --goal clean --keep 0.5 --out a.npz", 2, "takes no --keep"),
        ("prune digits --goal train --out a.csv --table a.csv", 1, "another of its outputs"),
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
def test_bad_input_gets_one_message_and_writes_nothing(line, status, message, tmp_path, entangle):
    np.savez("data.npz", X=np.eye(20), y=np.arange(20) % 2)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = entangle(line)
    assert done.exit_code == status
    assert message in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
