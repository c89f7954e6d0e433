import itertools

import numpy as np
import pytest

from entanglement.samples import learners
from nasprobe.picking import candidates, clock, evidence
from nasprobe.searching import guide


@pytest.fixture(autouse=True)
def ticks(monkeypatch):
    """A clock on which every look takes a fifth of a second, and a small pool."""
    counter = itertools.count()
    monkeypatch.setattr(clock, "now", lambda: next(counter) / 5)
    monkeypatch.setattr(guide, "FIRST_DRAWS", 6)
    monkeypatch.setattr(guide, "PARENTS", 1)
    monkeypatch.setattr(guide, "CHILDREN", 1)
    monkeypatch.setattr(guide, "FRESH_DRAWS", 1)
    monkeypatch.setattr(candidates, "FIRST_LOOK", 18)
    monkeypatch.setattr(learners, "MIN_STEPS", 5)
    monkeypatch.setattr(evidence, "CURVE_PIXELS", 6)
    monkeypatch.setattr(evidence, "CURVE_SAMPLES", 8)


@pytest.fixture
def rings():
    """Two classes that no line parts, in units far from the standard ones."""
    X = np.random.default_rng(0).normal(size=(400, 2))
    return 1000 + 50 * X, np.where(np.hypot(*X.T) < 1.18, "inner", "outer")
