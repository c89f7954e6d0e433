"""Transformer encoders over token ids, or over patches of images and series."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from nasprobe.inputs.tasks import Shape, Task
from nasprobe.spaces.layer_plan import CONVOLUTIONS, LayerPlan, Mean, PlannedSpace, Residual

OPTIONS = {
    "width": (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384),
    "depth": (1, 2, 3, 4, 6, 8, 12),
    "heads": (1, 2, 4, 8),
    "expansion": (1, 2, 4),
    "patch": (1, 2, 4),
}
MOST_PATCHES = {"images": 16, "series": 256, "tokens": 512}  # along a side
EMBEDDING_DEVIATION = 0.02


class Transformer(PlannedSpace):
    """Pre-norm encoders with learned positions, as in ``w64-d4-h4-x2-p2``. Padding is not masked.

    The parts are the ``width``, ``depth``, ``heads``, the feed-forward layer's ``expansion``, and
    the ``patch`` as a multiple of the smallest. That is the least power of two that leaves at most
    16 patches along an image's side, 256 along a series, or 512 along tokens.
    """

    name = "transformer"
    forms = ("tokens", "series", "images")
    options = OPTIONS
    pattern = "w{width}-d{depth}-h{heads}-x{expansion}-p{patch}"
    growing = ("width", "depth", "heads", "expansion")

    def _plan(self, task: Task, chosen: Mapping[str, Any]) -> LayerPlan:
        width = chosen["width"]
        plan = _patches(task, width, chosen["patch"])
        length = math.prod(plan.sides)
        plan.add(partial(Positions, length, width), length * width)
        for _ in range(chosen["depth"]):
            mixing = plan.branch().layer_norm().linear(3 * width)
            mixing.add(partial(Attention, chosen["heads"]), 0, 2 * length**2 * width)
            plan.join(Residual, mixing.shaped(width).linear(width))
            widened = plan.branch().layer_norm().linear(chosen["expansion"] * width)
            plan.join(Residual, widened.add(nn.GELU).linear(width))
        return plan.layer_norm().add(partial(Mean, (1,))).shaped(width, ()).linear(task.classes)


def _patches(task: Task, width: int, multiple: int) -> LayerPlan:
    """The smallest patch is the power of two that keeps attention affordable."""
    if task.vocabulary:
        plan = LayerPlan(width, (math.prod(task.input_shape),))
        plan.add(partial(Tokens, task.vocabulary, width), task.vocabulary * width)
    else:
        plan = LayerPlan(task.channels, task.input_shape[1:])
    most = MOST_PATCHES[task.form]
    patch: Shape = tuple(min(multiple << ((n - 1) // most).bit_length(), n) for n in plan.sides)
    if task.vocabulary and patch == (1,):
        return plan
    padding = tuple((-side % by + 1) // 2 for side, by in zip(plan.sides, patch, strict=True))
    weights = plan.width * width * math.prod(patch)
    make = partial(CONVOLUTIONS[len(patch)], plan.width, width, patch, patch, padding)
    plan.shorten(patch).add(make, weights + width, weights * math.prod(plan.sides))
    return plan.shaped(width)


class Tokens(nn.Module):
    """From ids to ``(samples, width, length)``, as a series is shaped."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.table = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.table.weight, std=EMBEDDING_DEVIATION)

    def forward(self, ids: Tensor) -> Tensor:
        return self.table(ids.long().reshape(ids.shape[0], -1)).transpose(1, 2)


class Positions(nn.Module):
    """From maps to ``(samples, length, width)``, with a learned vector added for each place."""

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.places = nn.Parameter(EMBEDDING_DEVIATION * torch.randn(1, length, width))

    def forward(self, maps: Tensor) -> Tensor:
        return maps.flatten(2).transpose(1, 2) + self.places


class Attention(nn.Module):
    """Takes each token's query, key and value side by side."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, packed: Tensor) -> Tensor:
        query, key, value = packed.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        mixed = nn.functional.scaled_dot_product_attention(query, key, value)
        return mixed.transpose(1, 2).flatten(2)
