"""Whatever a command does, one public function does."""

import inspect
import json
import sys

import pytest
import torch
from click.testing import CliRunner
from threadpoolctl import threadpool_info

import entanglement
from entanglement.cli import main
from entanglement.common import at_most_threads, torch_threads

FOR_THE_TERMINAL = {"version", "as_json", "top", "data", "dataset"}


@pytest.mark.parametrize("name", ["measure", "audit", "prune", "samples", "study"])
def test_each_flag_is_a_keyword(name):
    function = getattr(entanglement, "sample_complexity" if name == "samples" else name)
    flags = {option.name for option in main.commands[name].params} - FOR_THE_TERMINAL
    assert flags <= set(inspect.signature(function).parameters)


def test_what_a_users_code_prints_stays_out_of_the_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "chatty.py").write_text("from sklearn.dummy import *\nprint('hello')\n")
    command = "samples --model chatty:DummyClassifier --max-size 40 --repeats 2 --jobs 1 --json"
    result = CliRunner().invoke(main, command)
    assert json.loads(result.stdout)["curve"][-1]["size"] == 40
    assert "hello" in result.stderr


def test_more_jobs_start_no_more_threads_than_the_caller_allows():
    with torch_threads(1), at_most_threads(8):
        assert {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())} == {
            1
        }
