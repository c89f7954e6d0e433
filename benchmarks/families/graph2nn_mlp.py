"""Relational-graph MLPs (You et al. 2020): three hidden layers, masked by a graph of 64 nodes."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

NODES = 64


def adjacency(code):
    """From the upper triangle, row by row in hexadecimal. The diagonal is full."""
    upper = np.zeros((NODES, NODES), dtype=bool)
    upper[np.triu_indices(NODES, 1)] = np.unpackbits(
        np.frombuffer(bytes.fromhex(code), dtype=np.uint8)
    )
    return upper | upper.T | np.eye(NODES, dtype=bool)


def owners(width):
    """Each unit's node. A fixed shuffle picks the nodes that get one unit more, as in training."""
    sizes = width // NODES + (np.arange(NODES) < width % NODES)
    return np.repeat(np.arange(NODES), np.random.RandomState(1).permutation(sizes))


class MaskedLinear(nn.Linear):
    def __init__(self, graph, n_in, n_out):
        super().__init__(n_in, n_out, bias=False)
        self.register_buffer(
            "mask", torch.tensor(graph[np.ix_(owners(n_out), owners(n_in))], dtype=torch.float32)
        )

    def forward(self, x):
        return F.linear(x, self.weight * self.mask)


def build(arch, classes=10):
    width, code = arch.split(":")
    width, graph = int(width), adjacency(code)
    layers = [nn.Flatten(), nn.Linear(3072, 512, bias=False), nn.BatchNorm1d(512), nn.ReLU()]
    for n_in in (512, width, width):
        layers += [MaskedLinear(graph, n_in, width), nn.BatchNorm1d(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(width, classes))
