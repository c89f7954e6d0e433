import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from nasprobe import results
from nasprobe.running.store import Store

SYNFLOW = [1.526279757533478e20, 1.0547469019844751e36, 1.0976913930054588e44]


def test_a_released_store_is_exported_whole_and_unchanged(released_store, run, run_json, tmp_path):
    before = released_store.read_bytes()
    output = run_json("results", released_store, "--out", tmp_path / "all.json")
    groups = [(group["settings"]["method"], group["n"]) for group in output["groups"]]
    assert groups == [("geometry", 3), ("screen", 3), ("synflow", 3)]
    assert json.loads((tmp_path / "all.json").read_text()) == output
    shown = run("results", released_store, "--out", tmp_path / "all.csv").stdout
    assert "8.0094" in shown
    assert max(map(len, shown.splitlines())) <= 100
    table = pd.read_csv(tmp_path / "all.csv")
    assert set(table.method_version) == {1}
    assert list(table.samples) == [64] * 3 + [4] * 6
    assert list(table.score[:3]) == pytest.approx([8.00942127, 7.19080958, 4.18484467])
    assert list(table.score[6:]) == pytest.approx(SYNFLOW[::-1])
    assert table.fisher_s.count() == 3
    assert released_store.read_bytes() == before


def test_rows_need_no_score_and_stay_text(tmp_path, run, run_json):
    store = Store(path := tmp_path / "s.db", {"method": "training"})
    store.save({"=1+1": {"accuracy": 0.5}, "b": {"error": "failed"}, "c": {"accuracy": 0.75}})
    Store(path, {"method": "mine"}).save({"d": {"score": float("nan"), "readings": {"x": 2}}})
    assert [row["arch"] for row in run_json("results", path)["results"]] == ["c", "=1+1", "b", "d"]
    assert (
        "0.75" in run("results", path, "--key", store.key[:6], "--out", tmp_path / "t.csv").stdout
    )
    assert list(pd.read_csv(tmp_path / "t.csv").arch) == ["c", "'=1+1", "b"]
    assert list(results(path).results["readings.x"].dropna()) == [2]


def test_an_empty_store_lists_nothing(tmp_path, run):
    Store(tmp_path / "s.db", {})
    assert "holds no results" in run("results", tmp_path / "s.db").stdout
    assert list(results(tmp_path / "s.db").results.score) == []


def test_bad_input_is_refused_and_nothing_is_written(released_store, refusal, tmp_path):
    (tmp_path / "notes.db").write_text("not a database")
    named_as_a_table = Path(shutil.copy(released_store, tmp_path / "s.csv"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "is not a file" in refusal("results", tmp_path / "absent.db")
    assert "not a nasprobe store" in refusal("results", tmp_path / "notes.db")
    assert "Its keys are" in refusal("results", released_store, "--key", "z")
    assert "an input" in refusal("results", named_as_a_table, "--out", named_as_a_table)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
