"""Time nasprobe against the stock baseline on NAS-Bench-201.

Usage: python benchmarks/speed.py [whole] [single]     (default: both)
"""

import subprocess
import sys
from pathlib import Path

import torch
from reference import (
    cifar_images,
    memory_trace,
    print_table,
    random_cells,
    seconds_each,
    stock_naswot,
)

from nasprobe import Scorer
from nasprobe.spaces.space import get_space

SPACE = get_space("nb201")
COMMAND = [Path(sys.executable).with_name("nasprobe"), "score", "--dataset", "cifar10"]
BASELINE_CELLS = 100
ROUNDS = 7


def stock_seconds() -> float:
    images, cells = cifar_images(64), random_cells(BASELINE_CELLS)
    stock_naswot(cells[0], images)
    return seconds_each(lambda arch: stock_naswot(arch, images), cells)


def whole() -> list[list[object]]:
    """The two sides take turns, since the speed of shared cores drifts. The median round counts."""

    def run(command: list) -> None:
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    cells = len(SPACE.all())
    rounds = [(stock_seconds() * cells, seconds_each(run, [COMMAND])) for _ in range(ROUNDS)]
    ranked = sorted((baseline / seconds, baseline, seconds) for baseline, seconds in rounds)
    ratio, baseline, seconds = ranked[ROUNDS // 2]
    name = f"the whole command ({max(memory_trace(COMMAND)):.2f} GB in all)"
    faster = f"{ratio:.0f}x ({ranked[0][0]:.0f}x to {ranked[-1][0]:.0f}x)"
    return [[name, f"{seconds:.1f} s", f"{baseline:,.0f} s", faster]]


def single() -> list[list[object]]:
    """Every call runs a network: the cells are connected, and no two are equivalent."""
    rows = []
    for method, count in (("geometry", 100), ("screen", 1000)):
        distinct = {SPACE.simplify(arch): arch for arch in random_cells(2 * count)}
        first, *cells = [arch for network, arch in distinct.items() if network][: count + 1]
        scorer = Scorer(dataset="cifar10", method=method)
        scorer(first)
        stock, seconds = stock_seconds(), seconds_each(scorer, cells)
        times = [f"{1000 * side:.1f} ms" for side in (seconds, stock)]
        rows.append([f"one `{method}` call", *times, f"{stock / seconds:.1f}x"])
    return rows


if __name__ == "__main__":
    print(f"On {torch.get_num_threads()} threads.\n")
    parts = [globals()[name] for name in sys.argv[1:] or ("whole", "single")]
    print_table(["", "nasprobe", "baseline", "faster"], [row for p in parts for row in p()])
