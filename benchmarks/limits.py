"""Searching under limits on latency.

Usage: python benchmarks/limits.py [PART ...]
  afresh   times each pick again, independently. It needs a quiet machine.
  devices  picks for real devices with where= and their published timings.
  spared   counts the timings that are spared, with those timings standing in for the clock.
"""

import functools
import sys
from unittest import mock

import numpy as np
import torch
from reference import nb201, print_table, truth_table
from torch.utils.benchmark import Timer

from nasprobe import Scorer, build, search
from nasprobe.costs import COSTS

DEVICES = "pixel3", "raspi4", "1080ti_1"
SHARES = 0.1, 0.5


def timed_afresh(scorer: Scorer, arch: str) -> float:
    task = scorer.protocol.task
    names = {
        "model": build(arch, scorer.space, task).eval(),
        "x": torch.randn(1, *task.input_shape),
    }
    with torch.inference_mode():
        return 1000 * Timer("model(x)", globals=names).blocked_autorange(min_run_time=1).median


def afresh() -> None:
    """The limits are the time of the quickest, and of the median, of nine random networks."""
    rows = []
    for space in ("convnet", "mobilenet", "nb201"):
        scorer = Scorer(space, method="screen")
        drawn = search(scorer, "random", 9, max_latency="100s").latency_ms
        for limit in (drawn.min(), drawn.median()):
            pick = search(scorer, budget=60, max_latency=limit, top=1).iloc[0]
            again = timed_afresh(scorer, pick.arch)
            times = (f"{ms:.2f}" for ms in (limit, pick.latency_ms, again))
            rows.append([f"`{space}`", *times, f"{again / limit:.2f}"])
            print(*rows[-1], file=sys.stderr)
    print_table(["space", "limit, ms", "reported", "afresh", "afresh / limit"], rows)


@functools.cache
def cell_screen() -> Scorer:
    return Scorer(dataset="cifar10", method="screen")


def device_limits():
    """Each device's timings by cell, and a limit that some share of the cells meets."""
    table = nb201().merge(truth_table("nb201_latency.csv"), on="index").set_index("arch")
    for device in DEVICES:
        for share in SHARES:
            yield device, table[device].to_dict(), table[device].quantile(share), table.cifar10


def devices() -> None:
    scorer, rows = cell_screen(), []
    for device, times, limit, accuracy in device_limits():
        fitting = {arch for arch, time in times.items() if time <= limit}
        pick = scorer.rank(1, where=fitting.__contains__).arch[0]
        figures = accuracy[pick], *np.quantile(accuracy[list(fitting)], [1, 0.5])
        rows.append([f"`{device}`", f"{limit:.1f}", *(f"{value:.2f}" for value in figures)])
    print_table(["device", "limit, ms", "the pick", "best that fits", "median that fits"], rows)


def spared() -> None:
    scorer, rows = cell_screen(), []
    for device, times, limit, _ in device_limits():
        timed = set()

        def look_up(probe, times=times, timed=timed):
            timed.add(arch := probe.build.args[0])
            return times[arch]

        every = scorer.rank(None, where=lambda arch, t=times, most=limit: t[arch] <= most).arch
        tabled = COSTS["latency"]._replace(measure=look_up, remeasure=look_up)
        with mock.patch.dict(COSTS, latency=tabled):
            picks = scorer.rank(10, max_latency=limit).arch
        kept = len(set(picks) & set(every[:10]))
        rows.append([f"`{device}`", f"{limit:.1f}", len(timed), picks[0] == every[0], kept])
    print_table(["device", "limit, ms", "cells timed", "same pick", "of the best ten"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("afresh", "devices", "spared"):
        {"afresh": afresh, "devices": devices, "spared": spared}[part]()
