import os
from pathlib import Path

import pytest

# The suite runs in several processes; threads inside each would only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real images and benchmark tables."""
    folder = os.environ.get("NASPROBE_DATA")
    if not folder or not (Path(folder) / "truth").is_dir():
        pytest.skip("real data is absent: point NASPROBE_DATA at it (docs/development.md)")
    return Path(folder).resolve()
