"""Sending samples to a mixture's experts in turn, so that each expert is read, and equally."""

import math
from collections import Counter
from typing import Any

import torch
from torch import Tensor

from nasprobe.networks.graph import Node

CHOICES = {"topk": 2, "argmax": 1, "argmin": 1, "max": 1, "min": 1, "sort": 1, "multinomial": 9}
"""The place of the axis among each one's arguments. Without it, that is the last."""
BY_CHANCE = 128  # samples that are likely to reach every expert


class RoundRobin:
    """Overwrites the indices that a network chooses by its own values."""

    def __init__(self) -> None:
        self.is_selective = False
        """Whether rows are chosen by a mask, which may come from a threshold that is not dealt."""
        self._rows: Counter[tuple[int, int]] = Counter()
        self._routers: dict[Node, tuple[int, int]] = {}
        self._followed: set[tuple[int, int]] = set()

    def deal(self, node: Node, args: tuple, kwargs: dict[str, Any], result: Any) -> None:
        scores, indices = args[0], result if isinstance(result, Tensor) else result[-1]
        if indices.dtype != torch.int64 or not scores.is_floating_point() or not indices.numel():
            return
        place = CHOICES[node.operation]
        axis = kwargs.get("dim", args[place] if args[place:] else None)
        axis = -1 if axis is None else axis
        chosen = indices.movedim(axis, -1) if indices.ndim == scores.ndim else indices[..., None]
        options, rows = scores.shape[axis], chosen.shape[:-1].numel()
        # A router that is called for each sample in turn goes on where it stopped.
        router = self._routers[node] = node.sources, options
        turns = self._rows[router] + torch.arange(rows).view(*chosen.shape[:-1], 1)
        chosen.copy_((turns + torch.arange(chosen.shape[-1])) % options)
        self._rows[router] += rows

    def follow(self, node: Node) -> None:
        """Note that a node's indices are used, which those of a max pooling are not."""
        if node in self._routers:
            self._followed.add(self._routers[node])

    def even_batch(self, samples: int) -> int:
        """The least batch of ``samples`` or more that gives each expert as many rows."""
        if self.is_selective and not self._followed:
            return max(samples, BY_CHANCE)
        needs = (
            options // math.gcd(options, max(self._rows[sources, options] // samples, 1))
            for sources, options in self._followed
        )
        multiple = math.lcm(*needs)
        return multiple * math.ceil(samples / multiple)
