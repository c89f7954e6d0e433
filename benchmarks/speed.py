"""Time nasprobe against the stock baseline, and the paper's protocol against its usual tools.

Usage: python benchmarks/speed.py [whole] [single] [paper]     (default: all three)
"""

import statistics
import subprocess
import sys
import warnings
from pathlib import Path

import torch
from reference import (
    cifar_images,
    memory_trace,
    print_table,
    random_cells,
    seconds_each,
    stock_naswot,
    xautodl_network,
)

from nasprobe import Scorer
from nasprobe.inputs.tasks import TASKS
from nasprobe.spaces import get_space

SPACE = get_space("nb201")
COMMAND = [Path(sys.executable).with_name("nasprobe"), "score", "--dataset", "cifar10"]
BASELINE_CELLS = 100
ROUNDS = 7
PAPER_CELLS = 12
PAPER_DRAWS = 2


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
        times = [f"{1000 * each:.1f} ms" for each in (seconds, stock)]
        rows.append([f"one `{method}` call", *times, f"{stock / seconds:.1f}x"])
    return rows


def paper() -> list[list[object]]:
    """Features of 10 x 128 images and their FisherS, on connected cells."""
    with warnings.catch_warnings():
        import skdim
    batches = cifar_images(1280).split(128)

    def usual_draw(arch: str) -> None:
        network = xautodl_network(arch)
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_uniform_(layer.weight)
        with torch.no_grad():
            skdim.id.FisherS().fit(torch.cat([network(batch)[0] for batch in batches]).numpy())

    first, *cells = [a for a in random_cells(2 * PAPER_CELLS) if SPACE.simplify(a)][
        : PAPER_CELLS + 1
    ]
    usual_draw(first)
    usual = seconds_each(usual_draw, cells)
    scorer = Scorer(dataset="cifar10", method="fisher_s", preset="paper", inits=PAPER_DRAWS)
    ours = seconds_each(scorer.score_many, [cells]) / (len(cells) * PAPER_DRAWS)

    live = statistics.mean(SPACE.size(SPACE.simplify(a), TASKS["cifar10"])[1] for a in cells)
    rate, sgemm = 2 * 1280 * live / ours / 1e9, sgemm_rate()
    name = f"one draw of the paper's protocol ({rate:.0f} of SGEMM's {sgemm:.0f} GFLOP/s)"
    return [[name, f"{ours:.2f} s", f"{usual:.2f} s", f"{usual / ours:.1f}x"]]


def sgemm_rate() -> float:
    """In GFLOP/s on every core: the best of 20 products each in torch's and NumPy's BLAS."""
    square = torch.rand(3072, 3072)
    matrices = [square] * 20 + [square.numpy()] * 20
    return 2 * len(square) ** 3 / min(seconds_each(lambda m: m @ m, [m]) for m in matrices) / 1e9


if __name__ == "__main__":
    print(f"On {torch.get_num_threads()} threads.\n")
    parts = [globals()[name] for name in sys.argv[1:] or ("whole", "single", "paper")]
    print_table(["", "nasprobe", "baseline", "faster"], [row for p in parts for row in p()])
