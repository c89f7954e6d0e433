"""NASWOT (Mellor et al., 2021): how differently a batch's samples switch the ReLUs."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from nasprobe.methods.method import LOWEST, Method
from nasprobe.methods.passes import watch_switches


class Naswot(Method):
    """``ln det K``, where ``K`` counts the units on which two samples agree."""

    name = "naswot"
    disconnected_score = LOWEST
    counts_dead_edges = True
    may_train = False

    def score(self, model: nn.Module, images: Any, labels: Tensor) -> float:
        agreements = []

        def note(is_on: Tensor) -> None:
            signs = is_on.float().mul_(2).sub_(1)
            agreements.append(((signs @ signs.T).double() + signs.shape[1]) / 2)

        watch_switches(self.name, model, images, note)
        sign, log_determinant = torch.linalg.slogdet(torch.stack(agreements).sum(0))
        return log_determinant.item() if sign > 0 else math.nan
