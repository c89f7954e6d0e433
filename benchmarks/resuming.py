"""Time a sweep of a user's space under `geometry`, and the same sweep again from its store."""

import tempfile
import time
from pathlib import Path

import torch
from reference import print_table
from torch import nn

from nasprobe import Scorer, Space


def convnet(task, width, depth):
    sides = [task.channels] + [width] * depth
    layers = map(nn.Conv2d, sides, sides[1:], [3] * depth, [1] * depth, [1] * depth)
    body = (part for layer in layers for part in (layer, nn.BatchNorm2d(width), nn.ReLU()))
    return nn.Sequential(
        *body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, task.classes)
    )


def mlp(task, width, depth):
    sides = [task.input_shape[0]] + [width] * depth
    body = (part for layer in map(nn.Linear, sides, sides[1:]) for part in (layer, nn.ReLU()))
    return nn.Sequential(*body, nn.Linear(width, task.classes))


def seconds(build, store: Path, **data) -> float:
    space = Space.from_choices(build, {"width": range(16, 72, 8), "depth": range(2, 8)})
    scorer, start = Scorer(space, store=store, jobs=1, **data), time.perf_counter()
    scorer.score_many(space.all())
    return time.perf_counter() - start


if __name__ == "__main__":
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for build, data in (
            (convnet, {}),
            (convnet, {"image_size": 96}),
            (mlp, {"example": torch.randn(256, 20)}),
        ):
            store = Path(folder, "sweep.db")
            first, again = (seconds(build, store, **data) for _ in range(2))
            rows.append([build.__name__, ", ".join(data), f"{first:.1f} s", f"{again / first:.2f}"])
    print_table(["42 networks", "data", "first run", "resumed, as a share of it"], rows)
