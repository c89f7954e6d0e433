"""Dense, convolutional, recurrent and attention networks, each for inputs of any shape.

To all but the dense ones, the columns of a table are the positions of a series of one channel.
"""

import math
import random

import torch
from torch import nn

OPTIONS = {
    "dense": [(16, 32, 64, 128, 256), (1, 2, 3, 5), ("none", "batch", "layer")],
    "conv": [(4, 8, 12, 16), (1, 2, 3, 4), ("mean", "flat"), ("none", "batch"), (3, 5)],
    "recurrent": [(8, 16, 32, 64), (1, 2), ("gru", "lstm", "rnn"), ("last", "mean")],
    "attention": [(8, 16, 32, 48), (1, 2), ("placed", "placed", "unplaced")],
}
COUNTS = {"dense": 10, "conv": 14, "recurrent": 8, "attention": 8}
MOST_TOKENS = 16
MOST_STEPS = 32


def draw(seed: int) -> list[str]:
    """Forty networks, such as ``conv-8-3-mean-batch-5``: the kind, width, depth and the rest."""
    rng, archs = random.Random(seed), {}
    for kind, count in COUNTS.items():
        wanted = len(archs) + count
        while len(archs) < wanted:
            archs["-".join([kind, *(str(rng.choice(values)) for values in OPTIONS[kind])])] = None
    return list(archs)


def build(arch: str, shape: tuple[int, ...], outputs: int) -> nn.Module:
    kind, width, depth, *rest = arch.split("-")
    shape, first = (shape, []) if shape[1:] else ((1, *shape), [nn.Unflatten(1, (1, -1))])
    make = {"dense": dense, "conv": conv, "recurrent": Recurrent, "attention": Attention}[kind]
    return nn.Sequential(*first, make(shape, outputs, int(width), int(depth), *rest))


def dense(shape, outputs, width, depth, norm):
    layers, before = [nn.Flatten()], math.prod(shape)
    norms = {"none": nn.Identity, "batch": nn.BatchNorm1d, "layer": nn.LayerNorm}
    for _ in range(depth):
        layers += nn.Linear(before, width), norms[norm](width), nn.ReLU()
        before = width
    return nn.Sequential(*layers, nn.Linear(width, outputs))


def conv(shape, outputs, width, depth, head, norm, kernel):
    """Each layer halves the sides, down to four, and is half as wide again as the one before."""
    before, *sides = shape
    Conv, Norm = (nn.Conv2d, nn.BatchNorm2d) if sides[1:] else (nn.Conv1d, nn.BatchNorm1d)
    layers, kernel = [], int(kernel)
    for _ in range(depth):
        stride = 2 if min(sides) > 4 else 1
        layers.append(Conv(before, width, kernel, stride, kernel // 2))
        layers += Norm(width) if norm == "batch" else nn.Identity(), nn.ReLU()
        before, width, sides = width, width * 3 // 2, [-(-side // stride) for side in sides]
    if head == "mean":
        layers.append((nn.AdaptiveAvgPool2d if sides[1:] else nn.AdaptiveAvgPool1d)(1))
    features = before * (1 if head == "mean" else math.prod(sides))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, outputs))


class Recurrent(nn.Module):
    """A step is a row of an image, or as few positions of a series as keep the steps few."""

    def __init__(self, shape, outputs, width, depth, cell, head):
        super().__init__()
        self.head, self.joined = head, -(-shape[1] // MOST_STEPS)
        features = math.prod(shape) // shape[1] * self.joined
        self.cell = getattr(nn, cell.upper())(features, width, depth, batch_first=True)
        self.classifier = nn.Linear(width, outputs)

    def forward(self, inputs):
        steps = inputs.movedim(2, 1).flatten(2)
        steps = nn.functional.pad(steps, (0, 0, -steps.shape[1] % self.joined, 0))
        states, _ = self.cell(steps.reshape(len(steps), -1, self.cell.input_size))
        return self.classifier(states[:, -1] if self.head == "last" else states.mean(1))


class Attention(nn.Module):
    """An encoder over patches, with or without an embedding of their places."""

    def __init__(self, shape, outputs, width, depth, places):
        super().__init__()
        channels, *sides = shape
        patch = [math.ceil(side / MOST_TOKENS ** (1 / len(sides))) for side in sides]
        padding = [(-side % by + 1) // 2 for side, by in zip(sides, patch, strict=True)]
        Conv = nn.Conv2d if sides[1:] else nn.Conv1d
        self.patches = Conv(channels, width, patch, patch, padding)
        tokens = self.patches(torch.zeros(1, *shape))[0, 0].numel()
        is_placed = places == "placed"
        self.places = nn.Parameter(0.02 * torch.randn(1, tokens, width)) if is_placed else 0
        options = {"dropout": 0, "batch_first": True, "norm_first": True}
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(width, 2, 2 * width, **options) for _ in range(depth))
        )
        self.classifier = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def forward(self, inputs):
        tokens = self.patches(inputs).flatten(2).mT + self.places
        return self.classifier(self.layers(tokens).mean(1))
