"""No command writes over what it reads, however the paths are spelt."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from entanglement.cli import main as entangle
from entanglement.common import checked_output
from nasprobe.cli import main as nasprobe


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for file in ("d.csv", "d.samples.csv", "y.npy", "photos/cat/a.png", "far/b.png", "dogs/c.png"):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(file)
    Path("soft.csv").symlink_to("d.csv")
    Path("labels.npy").symlink_to("d.csv")
    Path("photos/cat/b.png").symlink_to("../../far/b.png")
    Path("photos/dog").symlink_to("../dogs")
    Path("new.png").symlink_to("new.json")
    os.link("d.csv", "hard.csv")


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        (entangle, "measure ~/d.csv --out d.csv"),
        (entangle, "measure d.csv --out=~/d.csv"),
        (entangle, "measure --dataset soft.csv --out photos/../d.csv"),
        (entangle, "samples hard.csv --out d.csv"),
        (entangle, "measure y.npy --label ~/labels.npy --out d.csv"),
        (entangle, "measure ~/photos --plot photos/cat/a.png"),
        (entangle, "measure photos --plot photos/cat/new.png"),
        (entangle, "measure photos --plot far/b.png"),
        (entangle, "samples photos --plot dogs/c.png"),
        (entangle, "measure --out new.json --plot new.png"),
        (entangle, "prune ~/d.csv --out p.npz --table d.csv"),
        (entangle, "prune ~/d.samples.csv --out d.npz"),
        (entangle, "regress ~/d.csv --out d.csv"),
        (entangle, "study images y.npy --label labels.npy --out d.csv"),
        (nasprobe, "score --from ~/d.csv --out d.csv"),
        (nasprobe, "score 0 --dataset ~/d.csv --store d.csv"),
        (nasprobe, "search --store ~/s.csv --out s.csv"),
        (nasprobe, "evaluate --truth ~/d.csv --out d.csv"),
        (nasprobe, "evaluate --dataset ~/photos --plot photos/cat/a.png"),
    ],
)
def test_an_output_that_would_harm_an_input_is_refused(program, arguments):
    def contents():
        return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}

    before = contents()
    outcome = CliRunner().invoke(program, arguments.split())
    assert outcome.exit_code == 1
    assert "an input of this run" in outcome.stderr
    assert contents() == before


def test_harmless_neighbours_are_allowed():
    Path("digits").mkdir()
    checked_output(Path("digits/plot.png"), [".png"], ["digits"])  # a name, and not this folder
    checked_output(Path("photos/result.json"), [".json"], ["photos"])
    checked_output(Path("far/new.png"), [".png"], ["photos", None, 3])
