import json
import subprocess
import sys

import pytest

import nasprobe


@pytest.mark.parametrize("package", ["nasprobe", "entanglement"])
def test_help_loads_no_heavy_library(package):
    program = (
        f"import json, sys; from {package}.cli import main\n"
        "for name in ['', *main.commands]: main([*name.split(), '--help'], standalone_mode=False)\n"
        "print(json.dumps(list(sys.modules)), file=sys.stderr)"
    )
    loaded = json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True).stderr)
    assert not {"torch", "sklearn", "scipy", "pandas", "matplotlib"} & set(loaded)
    assert package == "nasprobe" or "nasprobe" not in loaded


def test_names_that_load_late_are_listed():
    assert {"Scorer", "build", "search"} <= set(dir(nasprobe))
