import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from nasprobe import Scorer
from nasprobe.cli import main


@pytest.fixture(scope="session")
def screen():
    return Scorer(method="screen", jobs=1)


@pytest.fixture(scope="session")
def geometry():
    return Scorer(jobs=1)


@pytest.fixture
def xautodl_network():
    """Builds the reference network of a NAS-Bench-201 cell."""
    from xautodl.models import get_cell_based_tiny_net

    def build(arch, classes=10):
        config = {"name": "infer.tiny", "C": 16, "N": 5, "arch_str": arch, "num_classes": classes}
        return get_cell_based_tiny_net(config)

    return build


@pytest.fixture
def run():
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def run_json(run):
    def strictly(*arguments):
        outcome = run(*arguments, "--json")
        assert outcome.exit_code == 0, outcome.output + repr(outcome.exception)
        return json.loads(outcome.stdout, parse_constant=pytest.fail)

    return strictly


@pytest.fixture
def refusal(run):
    """The message of a command that must end on bad input, without a traceback."""

    def message(*arguments):
        outcome = run(*arguments)
        assert outcome.exit_code in (1, 2)
        assert isinstance(outcome.exception, SystemExit), repr(outcome.exception)
        assert outcome.stdout == ""
        return outcome.stderr

    return message


@pytest.fixture
def ticks(monkeypatch):
    """A clock on which every look takes a fifth of a second, and a small pool."""
    counter = itertools.count()
    monkeypatch.setattr("nasprobe.picking.clock.now", lambda: next(counter) / 5)
    monkeypatch.setattr("nasprobe.searching.guide.FIRST_DRAWS", 6)
    monkeypatch.setattr("nasprobe.searching.guide.PARENTS", 1)
    monkeypatch.setattr("nasprobe.searching.guide.CHILDREN", 1)
    monkeypatch.setattr("nasprobe.searching.guide.FRESH_DRAWS", 1)
    monkeypatch.setattr("nasprobe.picking.candidates.FIRST_LOOK", 18)
    monkeypatch.setattr("entanglement.samples.learners.MIN_STEPS", 5)
    monkeypatch.setattr("nasprobe.picking.evidence.CURVE_PIXELS", 6)
    monkeypatch.setattr("nasprobe.picking.evidence.CURVE_SAMPLES", 8)


@pytest.fixture
def rings():
    """Two classes that no line parts, in units far from the standard ones."""
    X = np.random.default_rng(0).normal(size=(400, 2))
    return 1000 + 50 * X, np.where(np.hypot(*X.T) < 1.18, "inner", "outer")


@pytest.fixture
def released_store(tmp_path):
    """Cells 0, 1 and 6111 under geometry, screen and synflow, as the first release stored them."""
    return Path(shutil.copy(Path(__file__).parent / "running/released/sweep.db", tmp_path))
