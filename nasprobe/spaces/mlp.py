"""Multilayer perceptrons, for tables and embeddings. Other inputs are flattened."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from nasprobe.inputs.tasks import Task
from nasprobe.spaces.layer_plan import LayerPlan, PlannedSpace, Residual

OPTIONS = {
    "block": ("plain", "res"),
    "width": (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512),
    "depth": (1, 2, 3, 4),
    "activation": ("relu", "gelu"),
    "norm": ("none", "batch", "layer"),
    "dropout": (0, 0.1, 0.3),
    "encoding": ("raw", "periodic"),
}
WAVES = 16
MIXTURES = 3


class Mlp(PlannedSpace):
    """As in ``plain-w64-d2-gelu-none-p0.1-periodic``.

    The parts are the ``block`` (``plain`` or ``res``), ``width``, ``depth``, ``activation``,
    ``norm``, ``dropout`` and ``encoding``. ``periodic`` adds learned waves of each feature, which
    help where labels follow thresholds.
    """

    name = "mlp"
    forms = ("vectors", "series", "images", "volumes")
    options = OPTIONS
    pattern = "{block}-w{width}-d{depth}-{activation}-{norm}-p{dropout}-{encoding}"
    growing = ("width", "depth")

    def _plan(self, task: Task, chosen: Mapping[str, Any]) -> LayerPlan:
        def layer(part: LayerPlan) -> LayerPlan:
            part.linear(chosen["width"], bias=chosen["norm"] != "batch")
            if chosen["norm"] != "none":
                (part.batch_norm if chosen["norm"] == "batch" else part.layer_norm)()
            part.add(nn.ReLU if chosen["activation"] == "relu" else nn.GELU)
            return part.add(partial(nn.Dropout, chosen["dropout"])) if chosen["dropout"] else part

        features = math.prod(task.input_shape)
        plan = LayerPlan(features).flatten()
        if chosen["encoding"] == "periodic":
            waves = features * WAVES
            plan.add(partial(Periodic, features), waves * (2 + MIXTURES), waves * (1 + MIXTURES))
            plan.shaped(features * (1 + MIXTURES))
        layer(plan)
        if chosen["block"] == "res":
            for _ in range(chosen["depth"]):
                plan.join(Residual, layer(plan.branch()).linear(chosen["width"]))
        else:
            for _ in range(chosen["depth"] - 1):
                layer(plan)
        return plan.linear(task.classes)


class Periodic(nn.Module):
    """Beside each feature, learned mixtures of waves of it, which can bend as sharply as a tree."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(2 * torch.randn(features, 1, WAVES))
        self.phases = nn.Parameter(2 * math.pi * torch.rand(features, 1, WAVES))
        self.weight = nn.Parameter(torch.randn(features, WAVES, MIXTURES) / WAVES)

    def forward(self, inputs: Tensor) -> Tensor:
        waves = torch.cos(torch.baddbmm(self.phases, inputs.T.unsqueeze(-1), self.frequencies))
        return torch.cat([inputs, torch.bmm(waves, self.weight).transpose(0, 1).flatten(1)], 1)
