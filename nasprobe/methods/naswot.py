"""NASWOT (Mellor et al., 2021): how differently a batch's samples switch the ReLUs."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from entanglement.common.errors import InputError
from nasprobe.methods.method import BuiltIn
from nasprobe.probes.module.layers import Watch, as_maps

# Each of these is positive exactly where its input is.
RECTIFIERS = {
    *(functional.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_),
    *(functional.relu6, functional.hardtanh, functional.leaky_relu, functional.elu),
    *(functional.gelu, functional.silu, functional.hardswish, functional.mish, functional.prelu),
}


class Naswot(BuiltIn):
    """``ln det K``, where ``K`` counts the units on which two samples agree."""

    name = "naswot"
    _counts_dead_edges = True

    def score(self, model: nn.Module, images: Tensor, labels: Tensor) -> float:
        agreements = []

        def note(function: Any, arguments: Any, output: Tensor) -> None:
            units = as_maps(output, len(images), channels_last=True).flatten(1)
            signs = (units > 0).float().mul_(2).sub_(1)
            agreements.append(((signs @ signs.T).double() + signs.shape[1]) / 2)

        with torch.no_grad(), Watch(RECTIFIERS, note):
            model(images)
        if not agreements:
            raise InputError("naswot needs a ReLU or a function like it. Use another method.")
        sign, log_determinant = torch.linalg.slogdet(torch.stack(agreements).sum(0))
        return log_determinant.item() if sign > 0 else math.nan
