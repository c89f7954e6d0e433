import pytest


@pytest.fixture(autouse=True)
def _on_the_tests_clock(ticks):
    """No test of picking waits for real minutes."""
