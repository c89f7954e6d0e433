"""Time and memory of `entangle measure` at its defaults, and how they grow with the rows."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification

ROWS = (10_000, 100_000)


def run(title: str, data: str, extra: list[str]) -> float:
    """Print one line for a fresh process, imports included, and return its seconds."""
    command = [str(Path(sys.executable).with_name("entangle")), "measure", data, *extra]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    cpu, gigabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    print(f"| {title} | {seconds:.0f} | {cpu:.0f} | {gigabytes:.2f} |", flush=True)
    return seconds


def run_table(rows: int, extra: list[str]) -> float:
    X, y = make_classification(rows, 64, n_informative=16, n_classes=4, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.npz"
        np.savez(path, X=X, y=y)
        return run(f"{rows:,} x 64, 4 classes", str(path), extra)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed on.")
    parser.add_argument("--sets", nargs="*", default=["digits", "cifar10", "cifar100"])
    arguments, extra = parser.parse_known_args()
    print("| data | seconds | CPU seconds | largest process, GB |\n|---|---|---|---|")
    for name in arguments.sets:
        run(name, name, extra)
    small, large = (run_table(rows, extra) for rows in ROWS)
    print(f"\nTen times the rows take {large / small:.2f} times as long.")
