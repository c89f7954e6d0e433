import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nasprobe import InputError, load, pick
from nasprobe.picking import race

pytestmark = pytest.mark.usefixtures("ticks")


def test_ctrl_c_keeps_the_best_so_far(rings, tmp_path, run, monkeypatch):
    def train_until_the_final(model, data, cycle, loss):
        if cycle.epochs == race.EPOCHS["final"]:
            raise KeyboardInterrupt
        return train(model, data, cycle, loss)

    train = race.train
    monkeypatch.setattr(race, "train", train_until_the_final)
    np.savez(tmp_path / "d.npz", X=rings[0], y=rings[1])
    options = "--space", "mlp", "--minutes", 1, "--jobs", 1, "--out", tmp_path
    outcome = run("pick", tmp_path / "d.npz", *options)
    assert (outcome.exit_code, "Stopped early" in outcome.stderr) == (130, True)
    saved = json.loads((tmp_path / "choice.json").read_text())
    assert (saved["interrupted"], saved["space"]) == (True, "mlp")
    assert saved["arch"] in outcome.stdout
    assert saved["test_accuracy"] > saved["baselines"]["linear"]


def test_a_table_is_predicted_alike_in_a_fresh_process(rings, tmp_path):
    X, y = rings
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "pen": ["01", "02", "X3", ""] * 100})
    table.assign(ring=np.where(y == "inner", "=1+1", "outer")).to_csv(tmp_path / "t.csv")
    choice = pick(tmp_path / "t.csv", label="ring", minutes=0.3, space="mlp", jobs=1, out=tmp_path)
    (new := tmp_path / "new.csv").write_text("pen,b,a\n01,1000,1000\n,,\nnew,1200,1000\n")
    command = "from nasprobe.cli import main; main()", "predict", tmp_path, new, "--json"
    out = tmp_path / "predictions.csv"
    printed = json.loads(subprocess.check_output([sys.executable, "-c", *command, "--out", out]))
    assert printed["predictions"] == choice.predict(new).tolist() == ["=1+1", "=1+1", "outer"]
    assert printed["probabilities"] == choice.predict_proba(new).tolist()
    written = pd.read_csv(out)
    assert written.prediction.tolist() == ["'=1+1", "'=1+1", "outer"]
    np.testing.assert_allclose(written.probability_outer, choice.predict_proba(new)[:, 1])


def test_images_are_predicted_by_their_files(tmp_path, run_json, run):
    rng = np.random.default_rng(0)

    def draw(file, is_light, side):
        file.parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(100, size=(side, side, 3), dtype=np.uint8) + np.uint8(150 * is_light)
        Image.fromarray(pixels).save(file)

    for n in range(40):
        draw(tmp_path / "photos" / ("dark", "light")[n % 2] / f"{n}.png", n % 2, 8)
    for n, is_light in enumerate([1, 0, 1]):
        draw(tmp_path / "new" / f"{n}.png", is_light, 10 + n)
    choice = pick(tmp_path / "photos", minutes=0.1, jobs=1, out=tmp_path / "model")
    printed = run_json("predict", tmp_path / "model", tmp_path / "new")
    assert printed["files"] == ["0.png", "1.png", "2.png"]
    assert printed["predictions"] == choice.predict(tmp_path / "new").tolist()
    assert printed["predictions"] == ["light", "dark", "light"]
    assert "dark" in run("predict", tmp_path / "model", tmp_path / "new/1.png").stdout

    record = json.loads((tmp_path / "model/choice.json").read_text())
    for dropped in (), ("format", "brightest"):
        kept = {key: value for key, value in record.items() if key not in dropped}
        (tmp_path / "model/choice.json").write_text(json.dumps(kept))
        with pytest.raises(InputError, match="same units"):
            load(tmp_path / "model").predict(rng.random((2, 8, 8, 3)))
