"""Gradient boosting as a torch module, so that it is used and saved as any other model is."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Trees(nn.Module):
    """The raw predictions of a fitted ``HistGradientBoosting`` estimator, from float32 vectors.

    A node has one number in ``values``: a threshold or, in a leaf, what it adds to the output.
    """

    roots: Tensor
    features: Tensor
    branches: Tensor

    def __init__(self, fitted: Any) -> None:
        super().__init__()
        # scikit-learn has no public view of these trees.
        trees = [tree.nodes for trees in zip(*fitted._predictors, strict=True) for tree in trees]
        nodes, sizes = np.concatenate(trees), [len(tree) for tree in trees]
        roots, is_leaf = np.cumsum([0, *sizes[:-1]]), nodes["is_leaf"].astype(bool)
        branches = np.column_stack([nodes["left"], nodes["right"]]) + roots.repeat(sizes)[:, None]
        branches[is_leaf] = np.flatnonzero(is_leaf)[:, None]  # a sample stays at its leaf
        values = np.where(is_leaf, nodes["value"], _rounded_down(nodes["num_threshold"]))

        self.depth, self.outputs = int(nodes["depth"].max()), fitted.n_trees_per_iteration_
        self.values = nn.Parameter(torch.tensor(values).float())
        self.bias = nn.Parameter(torch.tensor(fitted._baseline_prediction).float().flatten())
        self.register_buffer("roots", torch.tensor(roots))
        self.register_buffer("features", torch.tensor(nodes["feature_idx"] * ~is_leaf))
        self.register_buffer("branches", torch.tensor(branches).flatten())

    @property
    def comparisons(self) -> int:
        """For one sample."""
        return len(self.roots) * self.depth

    def forward(self, x: Tensor) -> Tensor:
        nodes = self.roots.expand(x.shape[0], -1)

        def at(table: Tensor, places: Tensor) -> Tensor:
            return table.expand(x.shape[0], -1).gather(1, places)

        for _ in range(self.depth):
            goes_right = x.gather(1, at(self.features, nodes)) > at(self.values, nodes)
            nodes = at(self.branches, 2 * nodes + goes_right.long())
        return at(self.values, nodes).unflatten(1, (self.outputs, -1)).sum(2) + self.bias


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """The nearest float32 may lie above a threshold, and would then send its own value left."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
