import json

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
