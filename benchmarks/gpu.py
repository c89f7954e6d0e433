"""Time the GPU paths against two CPU cores of the same machine, and compare their scores."""

import time

import numpy as np
import torch
from reference import print_table, random_cells

from nasprobe import Scorer
from nasprobe.spaces.space import get_space

# The method's options, and the cells scored on the GPU and on the CPU.
RUNS = {
    "`screen`": ({"method": "screen"}, 15_625, 3000),
    "`geometry`": ({"method": "geometry"}, 15_625, 200),
    "the paper's protocol, a draw": ({"method": "fisher_s", "preset": "paper", "inits": 10}, 48, 2),
}


def timed(cells: list[str], **options) -> tuple[np.ndarray, float]:
    """The scores, and the milliseconds that each network took."""
    scorer = Scorer(dataset="cifar10", jobs=2, **options)
    start = time.perf_counter()
    scores = scorer.score_many(cells)
    networks = len({get_space("nb201").simplify(cell) for cell in cells} - {None})
    return scores, 1000 * (time.perf_counter() - start) / networks / options.get("inits", 1)


if __name__ == "__main__":
    rows = []
    for name, (options, many, few) in RUNS.items():
        cells = random_cells(15_625)
        timed(cells[:2], device="cuda", **options)  # loads the kernels
        scores, fast = timed(cells[:many], device="cuda", **options)
        expected, slow = timed(cells[:few], **options)
        gap = np.abs(scores[:few] - expected).max()
        rows.append([name, many, f"{fast:.2f}", f"{slow:.1f}", f"{slow / fast:.0f}x", f"{gap:.0e}"])
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"Most GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB\n")
    print_table(["", "cells", "GPU, ms", "two cores, ms", "faster", "largest score gap"], rows)
