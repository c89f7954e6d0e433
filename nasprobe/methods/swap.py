"""SWAP (Peng et al., 2024): how many ways the units have of splitting a batch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nasprobe.inputs.batches import count
from nasprobe.methods.method import LOWEST, Method
from nasprobe.methods.passes import watch_switches


class Swap(Method):
    """The number of distinct on/off patterns that the units have over the samples."""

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
