import json

import pandas as pd
import pytest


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
