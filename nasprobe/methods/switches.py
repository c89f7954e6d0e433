"""Scores from the patterns in which a batch switches the ReLUs on and off: NASWOT and SWAP."""

import contextlib
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, count
from nasprobe.methods.method import LOWEST, Method
from nasprobe.methods.passes import RECTIFIERS, Watching, check_finite
from nasprobe.networks.network import call
from nasprobe.networks.trace import as_maps

RECTIFIER_CLASS = re.compile("gelu|silu|swish|mish", re.IGNORECASE)


class Naswot(Method):
    """Mellor et al. (2021): ``ln det K``, for ``K`` the units on which two samples agree."""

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


class Swap(Method):
    """Peng et al. (2024): the number of distinct patterns that the units have over the samples.

    It has no penalty for size. With n samples it can't pass 2ⁿ, so keep ``samples`` high.
    """

    name = "swap"
    samples = 32
    disconnected_score = LOWEST
    counts_dead_edges = True
    may_train = False

    def score(self, model: nn.Module, images: Any, labels: Tensor) -> float:
        # A pattern is kept as the sum of its samples' random keys: 8 bytes, however long it is.
        # Among ten million patterns, the chance that any two collide is about 1 in 100,000.
        keys = np.random.default_rng(0).integers(2**63, size=count(images)).tolist()
        patterns = []

        def note(is_on: Tensor) -> None:
            sums = is_on.new_zeros(is_on.shape[1], dtype=torch.int64)
            for row, key in zip(is_on, keys, strict=True):
                sums.add_(row, alpha=key)
            patterns.append(sums.cpu().numpy())

        watch_switches(self.name, model, images, note)
        ordered = np.sort(np.concatenate(patterns))
        return 1.0 + np.count_nonzero(ordered[1:] != ordered[:-1])


def watch_switches(
    method: str, model: nn.Module, batch: Batch, observe: Callable[[Tensor], None]
) -> None:
    """For each of the `RECTIFIERS` that runs, show which ``(samples, units)`` are on."""
    samples, calls = count(batch), 0

    def note(output: Tensor) -> None:
        nonlocal calls
        calls += 1
        observe(as_maps(output > 0, samples).flatten(1))

    with torch.no_grad(), Watching(RECTIFIERS, samples, note):
        check_finite(*call(model, batch))
    by_name = [part for part in model.modules() if RECTIFIER_CLASS.search(type(part).__name__)]
    if by_name and not calls:  # it is spelt out in arithmetic, as GPT-2's GELU is
        with torch.no_grad(), contextlib.ExitStack() as hooks:
            for module in by_name:
                hooks.enter_context(module.register_forward_hook(lambda *seen: note(seen[2])))
            call(model, batch)
    if not calls:
        raise InputError(f"{method} needs a ReLU or a function like it. Use another method.")
