import csv
import json

import numpy as np
import pytest

from entanglement.common.console import format_table
from entanglement.common.files import atomic_path, to_json, write_csv


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def write_half():
        with atomic_path(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_json_is_strict():
    value = {"a": np.array([1.0, np.nan]), "b": (np.float32("inf"), np.int64(2)), "c": {"x"}}
    assert json.loads(to_json(value)) == {"a": [1.0, None], "b": [None, 2], "c": ["x"]}


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "out.csv", [{"=a": "=1+1", "b": -1.5, "c": "-1", "d": "@x", "e": "-1+1"}])
    with (tmp_path / "out.csv").open() as stream:
        header, row = csv.reader(stream)
    assert (header[0], row) == ("'=a", ["'=1+1", "-1.5", "-1", "'@x", "'-1+1"])


def test_a_long_name_is_cut_and_its_figures_are_not():
    lines = format_table(["name", "value"], [["x\n" * 100, "0.123"]]).splitlines()
    assert [len(line) for line in lines] == [100, 100]
    assert lines[1].endswith("...  0.123")
