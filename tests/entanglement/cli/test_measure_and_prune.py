import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from entanglement.cli import main

NAMES = ["=1+1", "$\\frac$", "_<b>x</b> " + "long " * 30]


@pytest.fixture(autouse=True)
def _table_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("entanglement.measures.boundary.MIN_STEPS", {"images": 10, "vectors": 30})
    monkeypatch.chdir(tmp_path)
    y = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 3)) + y[:, None] ** 2
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=np.array(NAMES)[y])
    frame.to_csv("table.csv", index=False)


def run(line):
    return CliRunner().invoke(main, [*line.split(), "--jobs", "1"], catch_exceptions=False)


def read_rows(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_json_has_the_documented_fields(tmp_path):
    done = run("measure --dataset table.csv --label kind --estimators mle --json --out all.json")
    result = json.loads(done.stdout)
    assert result == json.loads((tmp_path / "all.json").read_text())
    assert (result["n_samples"], result["n_features"], len(result["classes"])) == (90, 3, 3)
    assert 1 < result["intrinsic_dimension"]["mle"] < 4
    assert set(result["pairs"][0]["classes"]) == set(NAMES[:2])
    assert {"curvature", "principal_curvatures", "hessian_spectrum"} < result["pairs"][0].keys()
    assert "curvature" not in result["pairs"][1]
    assert result["settings"].items() >= {"data": "table.csv", "label": "kind", "seed": 0}.items()


def test_awkward_names_stay_text_in_the_table_the_csv_and_the_plot(tmp_path):
    done = run("measure table.csv --label kind --estimators mle --out pairs.csv --plot all.svg")
    assert max(map(len, done.stdout.splitlines())) <= 100
    assert "'=1+1" in read_rows(tmp_path / "pairs.csv")[0].values()
    drawing = (tmp_path / "all.svg").read_text()
    assert all(text in drawing for text in ("=1+1", "$\\frac$", "Hessian", "Fraction"))


def test_digits_are_the_default_and_their_plot_shows_samples(tmp_path):
    done = run("measure --classes 1 8 --classes 3 5 --measures lsvc --plot digits.svg --json")
    assert [pair["classes"] for pair in json.loads(done.stdout)["pairs"]] == [
        ["1", "8"],
        ["3", "5"],
    ]
    drawing = (tmp_path / "digits.svg").read_text()
    assert all(text in drawing for text in ("Nearest the boundary", "row "))


def test_the_plot_of_a_folder_names_its_files(tmp_path):
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(16, 8, 8))):
        folder = tmp_path / "images" / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"a long name {number:03}.png")
    run("measure images --measures lsvc --plot images.svg")
    assert "...ame 015.png" in (tmp_path / "images.svg").read_text()


def test_a_pruned_table_can_be_measured(tmp_path):
    result = json.loads(run("prune table.csv --label kind --keep 0.5 --out new.npz --json").stdout)
    assert (result["n_kept"], result["table"]) == (45, "new.samples.csv")
    with np.load("new.npz") as written:
        assert written["X"].shape == (90, 3)
        assert written["y"][0] == "=1+1"
    rows = read_rows(tmp_path / "new.samples.csv")
    assert (len(rows), rows[0]["class"]) == (90, "'=1+1")
    measured = run("measure new.npz --measures lsvc")
    assert measured.exit_code == 0
    assert "45 noisy copies" in measured.stderr


def test_a_curvature_that_could_not_be_had_is_null(monkeypatch):
    monkeypatch.setattr("entanglement.measuring.networks.FreshNetworks.bending", lambda *_: None)
    result = json.loads(run("measure table.csv --label kind --measures hessian --json").stdout)
    assert result["pairs"][0]["curvature"] is None
    assert "No curvature" in result["warnings"][0]


def test_a_pruned_folder_names_each_file(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 4, 4, 3), dtype=np.uint8)
    for row, image in enumerate(pixels):
        (tmp_path / "photos" / "ab"[row % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{'ab'[row % 2]}/{row}.png")
    done = run("prune photos --keep 0.5 --no-refill --out new.npz --table which.csv")
    assert "Kept 10 of 20 samples." in done.stdout
    assert read_rows(tmp_path / "which.csv")[0]["file"].endswith("a/0.png")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("prune data.npz --out ./data.npz", "is an input"),
        ("prune table.csv --label kind --out new.npz --table table.csv", "is an input"),
        ("measure table.csv --label kind --out table.csv", "is an input"),
        ("prune --out new.npz", "Missing DATA"),
        ("prune data.npz --keep 40 --out new.npz", "such as 0.4"),
        ("measure data.npz --dataset digits", "only one"),
        ("measure data.npz --plot absent/plot.png", "does not exist"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, line, message):
    np.savez("data.npz", X=np.eye(20), y=np.arange(20) % 2)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = run(line)
    assert done.exit_code in (1, 2)
    assert message in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_imports_no_heavy_library():
    code = (
        "import sys, entanglement.cli;"
        "print(sorted({'torch', 'sklearn', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
