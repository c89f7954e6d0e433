import csv
import os
import signal
import subprocess
import sys
import time

import pytest

SMALL = "--max-params", "0.11M", "--shortlist", 4, "--top", 3
FIELDS = {"arch", "index", "score", "status", "params", "flops"} | {
    name + suffix
    for name in ("fisher_s", "f_mean", "f_std", "cmean", "cstd")
    for suffix in ("", "_sd")
}


def test_given_cells_come_best_first_with_every_field(run_json, geometry):
    output = run_json("score", 0, "none,none,none,none,none,none", 6111)
    assert [row["index"] for row in output["results"]][:2] == [6111, 0]
    assert all(set(row) >= FIELDS for row in output["results"])
    assert output["results"][0]["score"] == geometry(6111)
    assert output["results"][2]["fisher_s"] is None
    assert "disconnected" in output["warnings"][0]


def test_a_cell_may_start_with_a_dash(run_json):
    cells = "-,3x3,3x3,skip,3x3,1x1", "-    3x3  3x3  skip 3x3  1x1"
    first, second = run_json("score", "--method", "params", *cells)["results"]
    assert first == second
    assert first["arch"].startswith("|none~0|")


@pytest.mark.parametrize(
    "arguments",
    [
        ("score", 0, "--shortlist", 3),
        ("score", 0, "--input-shape", "1,8,8"),
        ("search", "--budget", 2, "--shortlist", 1),
    ],
)
def test_an_option_that_does_nothing_is_pointed_out(arguments, run_json):
    (warning,) = run_json(*arguments, "--method", "screen")["warnings"]
    assert warning.startswith(f"{arguments[-2]} was not used")


def test_settings_repeat_the_run(run_json):
    first = run_json("score", "--sample", 2, "--seed", 3, "--dataset", "DIGITS", "--inits", 2)
    names = "space", "method", "dataset", "task", "seed", "inits", "samples", "gain", "sample"
    flags = [part for name in names for part in (f"--{name}", first["settings"][name])]
    assert run_json("score", *flags)["results"] == first["results"]


def test_a_sweep_tells_screen_scores_from_full_ones_and_is_never_run_twice(run_json, tmp_path):
    sweep = "score", *SMALL, "--store", tmp_path / "s.db"
    output = run_json(*sweep, "--out", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert len(output["results"]) == 3
    assert len(rows) == output["n_screened"] == 3**6 + 6 * 3**5
    assert sum(bool(row["score"]) for row in rows) == output["n_scored"]
    assert all(row["screen_score"] for row in rows)
    assert all(bool(row["score"]) == (row["method"] == "geometry") for row in rows)
    again = run_json(*sweep)
    assert output["networks_run"] > 0 == again["networks_run"]
    assert output["results"] == again["results"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("score", 6111, 0, "none,none,none,none,none,none"),
        ("score", "--preset", "paper", "--inits", 2, "--samples", 32, 0),
        ("score", "--space", "nb101", "--method", "screen", "--sample", 2),
        (
            "score",
            "--space",
            "nb101",
            "--inits",
            1,
            "i33333o:01,02,03,04,05,06,12,13,14,15,23,24,25",
        ),
        ("search", "--method", "synflow", "--budget", 3),
    ],
)
def test_tables_fit_100_columns(arguments, run):
    outcome = run(*arguments)
    assert outcome.exit_code == 0
    assert "Higher is better" in outcome.stdout
    assert "..." not in outcome.stdout
    assert max(map(len, outcome.stdout.splitlines())) <= 100


def test_the_papers_protocol_says_once_what_its_images_cannot_show(run_json):
    warnings = run_json("score", "--preset", "paper", "--inits", 1, "--samples", 4, 0)["warnings"]
    (undefined,) = [warning for warning in warnings if "too few" in warning]
    assert "corr_int, knn" in undefined
    assert "two classes, so cmean_all is 90" in warnings[-1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cells.txt", "6111\n0\n"),
        ("cells.txt", "\ufeff# picks\r\n 6111 \r\n\r\n'0'  # weak\r\n"),
        ("cells.csv", "\ufeffIndex;note\r\n6111;good\r\n;\r\n0;weak\r\n"),
        ("cells.csv", "6111\n0\n"),
    ],
)
def test_cells_from_a_file(name, content, run_json, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    output = run_json("score", "--method", "screen", "--from", tmp_path / name)
    assert [row["index"] for row in output["results"]] == [6111, 0]


def test_its_own_output_can_be_read_back(run_json, tmp_path):
    first = run_json("score", "--method", "screen", "--sample", 5, "--out", tmp_path / "a.csv")
    again = run_json("score", "--method", "screen", "--from", tmp_path / "a.csv")
    assert again["results"] == first["results"]


def test_a_model_from_the_working_folder(run_json, tmp_path, monkeypatch):
    source = "from torch import nn\ndef make():\n    print('hi')\n    return nn.Conv2d(3, 8, 3)\n"
    (tmp_path / "my_networks.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (row,) = run_json("score", "--model", "my_networks:make")["results"]
    assert (row["arch"], row["params"], row["index"]) == ("my_networks:make", 224, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("score", -1), "0 to 15624"),
        (("score", "--max-params", -5), "not '-5'"),
        (("score", "--store", "a.csv", "--out", "./a.csv", 0), "the store"),
        (("report", "--store", "a.html", "--out", "a.html"), "the store"),
        (("score", 15625), "0 to 15624"),
        (("score", "--sample", 2, 5), "Choose one"),
        (("score", "--space", "nb101"), "--sample"),
        (("score", "--max-flops", "1M"), "7,783,050"),
        (("score", "--model", "absent:make"), "Can't import"),
        (("score", "--model", "torch.nn:Linear"), "without arguments"),
        (("score", "--device", "cuda:99", 0), "absent"),
        (("score", "--out", "nowhere/a.csv"), "does not exist"),
        (("score", "--out", "a.xlsx"), ".csv or .json"),
        (("search", "--method", "aznas"), "random"),
        (("search", "--algorithm", "annealing"), "evolution, random"),
    ],
)
def test_bad_input_gets_one_message(arguments, cause, refusal):
    assert cause in refusal(*arguments)


def test_a_bad_line_and_missing_data_are_named(refusal, tmp_path):
    (tmp_path / "cells.txt").write_text("1\n99999\n")
    assert "line 2" in refusal("score", "--from", tmp_path / "cells.txt")
    (tmp_path / "cells.json").write_text('{\n"arch": 1\n}')
    assert ".csv table" in refusal("score", "--from", tmp_path / "cells.json")
    message = refusal("score", "--dataset", "ImageNet16-120", "--data-dir", tmp_path)
    assert "train_data_batch_1" in message


def test_ctrl_c_stops_every_process_and_writes_nothing(tmp_path):
    # A suite that is run in a shell's background would pass on an ignored SIGINT.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    program = [sys.executable, "-c", f"{listen}; from nasprobe.cli import main; main()"]
    store, out = tmp_path / "s.db", tmp_path / "out.csv"
    command = [*program, "score", "--jobs", "2", "--store", store, "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        while process.poll() is None and (not store.exists() or store.stat().st_size < 40_000):
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
    assert (process.returncode, errors.strip()) == (130, b"Stopped.")
    assert not out.exists()


SCRIPT = """
import gc, sys
from nasprobe.cli import main
main(["score", "--max-params", "0.08M", "--jobs", "1", "--json"], standalone_mode=False)
print(gc.isenabled(), *(name for name in ("pandas", "scipy", "matplotlib") if name in sys.modules))
"""


def test_ranking_a_space_loads_no_slow_library_but_torch():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True)
    assert done.stdout.splitlines()[-1] == b"True"


def test_tables_mark_ties_with_the_best(run):
    lines = run("score", 9930, 6111, 0, "--jobs", 1).stdout.splitlines()
    assert [" = " in line for line in lines[1:4]] == [True, True, False]


def test_search_shows_a_baseline_that_misses_the_limits(run, run_json):
    words = "search", "--method", "screen", "--budget", 5, "--max-params", "0.3M", "--jobs", 1
    output = run_json(*words, "--baseline", 6111)
    assert output["baseline"]["params"] > 300_000 >= max(row["params"] for row in output["results"])
    assert (
        output["results"][0]["gain"] == output["results"][0]["score"] - output["baseline"]["score"]
    )
    assert " * " in run(*words, "--baseline", 6111).stdout.split("\n\n")[0].splitlines()[-1]
    assert "is disconnected" in run(*words, "--baseline", "-,-,-,-,-,-").stderr


def test_search_trains_with_a_named_function(run, run_json, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "own_training.py").write_text(
        "def train(arch):\n    print('epoch 1')\n    return 1 / arch.count('pool')\n"
    )
    arguments = "search", "--evaluate", "own_training:train", "--budget", 8, "--store", "runs.db"
    arguments += "--max-params", "0.08M", "--jobs", 1, "--method", "params"
    output = run_json(*arguments)
    assert (output["settings"]["algorithm"], len(output["results"])) == ("guided", 8)
    assert output["results"][0]["accuracy"] == 1
    again = run(*arguments)
    assert again.stderr.count("epoch") == 1  # the one that failed is tried again
    assert "7 training(s) came from the store" in again.stderr
    assert again.stdout.splitlines()[1].endswith("1.0000")


def test_the_commands_take_a_latency_a_rule_and_a_front(run_json, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "own_rules.py").write_text(
        "from torch import nn\n"
        "def no_pool(arch):\n    print('asked')\n    return 'pool' not in arch\n"
        "def net():\n    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))\n"
    )
    cheap = "--method", "params", "--jobs", 1
    options = "--where", "own_rules:no_pool", "--max-params", "1M", "--plot", "front.png", "--front"
    output = run_json("search", "--budget", 9, *cheap, *options)
    assert not any("pool" in row["arch"] for row in output["results"])
    assert (output["settings"]["front"], output["n_scored"], output["warnings"]) == (
        "params",
        9,
        [],
    )
    assert (tmp_path / "front.png").exists()
    (timed,) = run_json("score", "--model", "own_rules:net", *cheap, "--max-latency", "99s")[
        "results"
    ]
    assert timed["latency_ms"] > 0
    assert "ask for one" in refusal("score", 0, "--plot", "front.png")
    assert "params, flops, latency" in refusal("score", 0, "--front", "size")
