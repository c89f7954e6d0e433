import sys

import pandas as pd
import pytest


def test_it_marks_dead_layers_and_fits_100_columns(run, run_json, tmp_path):
    cell = "1x1,-,-,skip,-,-"
    rows = run_json("layers", cell, "--image-size", 8, "--out", tmp_path / "a.csv")["results"]
    assert sum(not row["live"] for row in rows) == 15 == len(rows) - 8
    assert len(pd.read_csv(tmp_path / "a.csv")) == len(rows)
    shown = run("layers", cell, "--image-size", 8).stdout
    assert "(dead)" in shown
    assert max(map(len, shown.splitlines())) <= 100


@pytest.fixture
def nets(tmp_path, monkeypatch):
    (tmp_path / "own_nets.py").write_text(
        "from torch import nn\n"
        "def mlp(widths, std=None):\n"
        "    model = nn.Sequential(nn.Linear(8, widths[0]), nn.ReLU(), nn.Linear(*widths))\n"
        "    std and nn.init.normal_(model[0].weight, std=std)\n"
        "    return model\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_nets", None)


@pytest.mark.filterwarnings("error::nasprobe.result.NetworkWarning")
@pytest.mark.usefixtures("nets")
def test_it_takes_arguments_and_marks_the_layer(run, run_json, tmp_path):
    spoilt = "layers", "--keep-weights", "--model", "own_nets:mlp([16, 2], std=5)"
    shown = run(*spoilt, "--plot", tmp_path / "a.svg")
    assert "0 !" in shown.stdout
    assert "too large" in shown.stderr
    assert "gradient" in (tmp_path / "a.svg").read_text()
    healthy = run_json("layers", "--keep-weights", "--model", "own_nets:mlp(widths=(16, 2))")
    assert [(row["channels"], row["diagnosis"]) for row in healthy["results"]] == [
        (16, ""),
        (2, ""),
    ]
