import json

import pandas as pd
import pytest

from entanglement.common import plain
from nasprobe import Scorer, evaluate


@pytest.fixture
def table(tmp_path):
    """Accuracy falls as the cells grow, and the last cell is disconnected."""
    path = tmp_path / "truth.csv"
    cells = [["nor_conv_3x3"] * count + ["skip_connect"] * (6 - count) for count in range(5)]
    rows = [f"{' '.join(cell)},{90 - count}" for count, cell in enumerate(cells)]
    path.write_text("\n".join(["arch,cifar10", *rows, f"{' '.join(['none'] * 6)},95"]))
    return path


def test_correlations_are_signed_and_no_cell_is_dropped(table, run_json):
    methods = "--method", "params", "--method", "flops", "--method", "PARAMS"
    output = run_json("evaluate", "--truth", table, *methods)
    assert [row["method"] for row in output["results"]] == ["params", "flops"]
    row = output["results"][0]
    assert (row["n"], row["top1_accuracy"], row["spearman_top_decile"]) == (6, 86, None)
    assert (row["spearman"], row["kendall"]) == pytest.approx((-1, -1))
    assert any("spearman_top_decile" in warning for warning in output["warnings"])


def test_it_writes_a_table_and_a_plot(table, run, tmp_path):
    out, plot = tmp_path / "out.csv", tmp_path / "plot.png"
    outcome = run("evaluate", "--truth", table, "--method", "screen", "--out", out, "--plot", plot)
    assert max(map(len, outcome.stdout.splitlines())) <= 100
    assert "spearman_low" in out.read_text()
    assert out.read_text().endswith(",cifar10,column 'cifar10'\n")
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_the_file_gives_each_networks_score(table, run, refusal, tmp_path):
    for name in ("out.csv", "out.json"):
        run("evaluate", "--truth", table, "--method", "params", "--out", tmp_path / name)
    scores = pd.read_csv(tmp_path / "out.scores.csv")
    assert scores.to_dict("records") == json.loads((tmp_path / "out.json").read_text())["scores"]
    assert list(scores.accuracy) == [90, 89, 88, 87, 86, 95]
    assert list(scores.params[:2]) == [73_306, 316_346]
    truth = table.rename(tmp_path / "own.scores.csv")
    assert "input" in refusal("evaluate", "--truth", truth, "--out", tmp_path / "own.csv")


def test_it_does_not_overwrite_its_truth(table, refusal):
    assert "input" in refusal("evaluate", "--truth", table, "--out", table)
    in_data_folder = "--truth", table.name, "--data-dir", table.parent
    assert "input" in refusal("evaluate", *in_data_folder, "--out", table)


def test_a_bad_cell_is_named_by_its_line_even_outside_the_sample(table, refusal):
    table.write_text(table.read_text().replace("skip_connect", "skp", 1))
    assert "line 2: Unknown operation 'skp'" in refusal("evaluate", "--truth", table, "--sample", 1)


def test_without_a_file_it_says_validation(run_json):
    output = run_json("evaluate", "--method", "screen", "--sample", 200, "--task", "cifar100")
    assert "validation" in output["truth"]["split"]
    assert output["results"][0]["spearman"] > 0.85


def test_the_space_of_a_table_is_recognised(run_json, data_dir):
    truth = data_dir / "truth" / "nb101_sample.csv"
    output = run_json("evaluate", "--truth", truth, "--method", "params", "--sample", 500)
    assert output["settings"]["space"] == "nb101"
    assert 0.35 < output["results"][0]["spearman"] < 0.55


def test_the_commands_calibrate_and_score(run_json, data_dir, tmp_path):
    table = pd.read_csv(data_dir / "truth" / "nb201.csv")[1:31]
    table[["arch", "cifar10"]].to_csv(tmp_path / "trained.csv", index=False)
    screen, out = ("--method", "screen", "--jobs", 1), tmp_path / "c.json"
    output = run_json("calibrate", "--truth", tmp_path / "trained.csv", *screen, "--out", out)
    assert output["is_trusted"]
    assert output["spearman"] > output["spearman_flops"]
    (row,) = run_json("score", 6111, *screen, "--calibration", out)["results"]
    assert row["score"] == Scorer(method="screen", calibration=out)(6111) != row["general_score"]


def test_the_command_gives_what_the_function_does(tmp_path, run_json):
    (path := tmp_path / "truth.csv").write_text("index,accuracy\n0,86\n1,94\n2,90\n3,80\n4,70\n")
    printed = run_json(
        "evaluate", "--truth", path, "--method", "params", "--sample", 4, "--seed", 3
    )
    returned = plain(evaluate(path, "params", sample=4, seed=3).to_dict())
    for output in printed, returned:
        del output["results"][0]["ms_per_arch"]
    assert printed == returned


def test_modules_are_compared_through_their_factories(tmp_path, monkeypatch, run_json):
    lines = [f"def w{n}(): print(1); return nn.Linear(4, {n})" for n in (2, 3, 4)]
    (tmp_path / "evaluated.py").write_text("\n".join(["from torch import nn", *lines]))
    (tmp_path / "t.csv").write_text("model,f1\nevaluated:w2,.9\nevaluated:w4,.7\nevaluated:w3,.8\n")
    monkeypatch.chdir(tmp_path)
    (row,) = run_json("evaluate", "--truth", "t.csv", "--method", "params", "--jobs", 1)["results"]
    assert (row["spearman"], row["top1_accuracy"]) == (-1, 0.7)
