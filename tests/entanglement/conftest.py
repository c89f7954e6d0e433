import numpy as np
import pytest
from click.testing import CliRunner

from entanglement.cli import main


@pytest.fixture
def entangle():
    """Runs a line of the command, on one core."""
    return lambda line: CliRunner().invoke(
        main, [*line.split(), "--jobs", "1"], catch_exceptions=False
    )


@pytest.fixture
def gaussians():
    """Makes classes of the given sizes, each ``shift`` beyond the last along the first feature."""

    def make(sizes=(60, 60), features=3, shift=2.0):
        y = np.repeat(np.arange(len(sizes)), sizes)
        X = np.random.default_rng(0).normal(size=(len(y), features))
        X[:, 0] += shift * y
        return X, y

    return make


@pytest.fixture
def small_voters(monkeypatch):
    monkeypatch.setattr("entanglement.auditing.votes.LANDMARKS", 300)
    monkeypatch.setattr("entanglement.auditing.votes.TREES", 30)
