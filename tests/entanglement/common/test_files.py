import csv
import json
import subprocess
import sys
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import pytest

from entanglement import InputError
from entanglement.common import (
    atomic_path,
    sqlite_uri,
    to_json,
    write_csv,
    write_text,
)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def write_half():
        with atomic_path(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_next_write_removes_what_a_killed_one_left_but_not_a_live_ones(tmp_path):
    code = (
        "import pathlib, sys; from entanglement.common.files import atomic_path\n"
        "with atomic_path(pathlib.Path(sys.argv[1])) as scratch:\n"
        "    scratch.write_text('half'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a.csv"], **pipes) as writer:
        writer.stdout.readline()
        write_text(tmp_path / "b.csv", "whole")
        assert [file.read_text() for file in tmp_path.glob("*/a.csv")] == ["half"]
        writer.kill()
    write_text(tmp_path / "b.csv", "whole")
    assert list(tmp_path.iterdir()) == [tmp_path / "b.csv"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_one_message_that_names_the_file(tmp_path):
    def write():
        with atomic_path(tmp_path / "out.csv") as scratch:
            scratch.symlink_to("/dev/full")
            scratch.write_text("rows")

    with pytest.raises(InputError, match=r"out\.csv: No space left"):
        write()
    assert not list(tmp_path.iterdir())


def test_json_is_strict():
    value = {"a": np.array([1.0, np.nan]), "b": (np.float32("inf"), np.int64(2)), "c": {"x"}}
    assert json.loads(to_json(value)) == {"a": [1.0, None], "b": [None, 2], "c": ["x"]}


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "out.csv", [{"=a": "=1+1", "b": -1.5, "c": "-1", "d": "@x", "e": "-1+1"}])
    with (tmp_path / "out.csv").open() as stream:
        header, row = csv.reader(stream)
    assert (header[0], row) == ("'=a", ["'=1+1", "-1.5", "-1", "'@x", "'-1+1"])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (PurePosixPath("/a b/c?.db"), "file:///a%20b/c%3F.db"),
        (PureWindowsPath("C:/runs/a.db"), "file:///C:/runs/a.db"),
        (PureWindowsPath("//server/share/a.db"), "file:////server/share/a.db"),
    ],
)
def test_sqlite_gets_an_address_without_a_host(path, expected):
    assert sqlite_uri(path) == expected
