"""NAS-Bench-Graph (Qin et al. 2022) on ogbn-arxiv: trees of four layers, on an invented graph."""

import torch
from torch import nn

NODES, COMMUNITIES, FEATURES, CLASSES, WIDTH, DEGREE = 64, 4, 128, 40, 128, 14


def adjacency(degree):
    """A ring through each community, then random edges, twelve times as likely within one."""
    node = torch.arange(NODES)
    ring = (node[:, None] + COMMUNITIES) % NODES == node
    odds = (
        torch.where((node[:, None] - node) % COMMUNITIES == 0, 12.0, 1.0)
        .masked_fill(ring | ring.T, 0)
        .triu(1)
    )
    edges = ring.float().flatten()
    edges[
        torch.multinomial(
            odds.flatten(), NODES * (degree - 2) // 2, generator=torch.Generator().manual_seed(0)
        )
    ] = 1
    return edges.view(NODES, NODES) + edges.view(NODES, NODES).T


def balanced(edges):
    scale = edges.sum(1).rsqrt()
    return scale[:, None] * edges * scale


class Mix(nn.Module):
    """A linear layer on the neighbours' weighted sum, and with `root` another on the node."""

    def __init__(self, a, b, weights, root, glorot=False):
        super().__init__()
        self.register_buffer("weights", weights, persistent=False)
        self.near, self.root = nn.Linear(a, b), nn.Linear(a, b, bias=False) if root else None
        if glorot:
            for linear in self.children():
                nn.init.xavier_uniform_(linear.weight)
            nn.init.zeros_(self.near.bias)

    def forward(self, x):
        y = self.near(self.weights @ x)
        return y if self.root is None else y + self.root(x)


class Attention(nn.Module):
    def __init__(self, a, b, edges, heads=4):
        super().__init__()
        self.register_buffer("mask", (edges - 1) * 1e9, persistent=False)
        self.linear, self.bias, self.slope = (
            nn.Linear(a, b, bias=False),
            nn.Parameter(torch.zeros(b)),
            nn.LeakyReLU(0.2),
        )
        self.sender, self.receiver = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, b // heads))) for _ in range(2)
        )
        nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, x):
        values = self.linear(x).unflatten(2, self.sender.shape).transpose(1, 2)
        logits = self.slope(
            values @ self.receiver[..., None] + (values @ self.sender[..., None]).transpose(2, 3)
        )
        return ((logits + self.mask).softmax(-1) @ values).transpose(1, 2).flatten(2) + self.bias


def operation(name, a, b, edges):
    looped = edges + torch.eye(NODES)
    return {
        "gat": lambda: Attention(a, b, looped),
        "gcn": lambda: Mix(a, b, balanced(looped), False, glorot=True),
        "gin": lambda: Mix(a, b, looped, False),
        "cheb": lambda: Mix(a, b, -balanced(edges), True, glorot=True),
        "sage": lambda: Mix(a, b, edges / edges.sum(1, keepdim=True), True),
        "arma": lambda: nn.Sequential(Mix(a, b, balanced(edges), True, glorot=True), nn.ReLU()),
        "graph": lambda: Mix(a, b, edges.clone(), True),
        "fc": lambda: nn.Linear(a, b),
        "skip": nn.Identity,
    }[name]()


class NodeNorm(nn.BatchNorm1d):
    """Batch norm over all the nodes of a batch."""

    def forward(self, x):
        return super().forward(x.flatten(0, 1)).view_as(x)


class Tree(nn.Module):
    def __init__(self, words, features, classes, width, degree):
        super().__init__()
        edges, raw = adjacency(degree), [True]  # raw: whether a state still is the input features
        self.sources = [int(source) for _, source in words]
        self.leaves = [i for i in range(5) if i not in self.sources]
        self.layers = nn.ModuleList()
        for (name, _), source in zip(words, self.sources, strict=False):
            before = [] if raw[source] else [NodeNorm(width), nn.ReLU()]
            self.layers.append(
                nn.Sequential(
                    *before, operation(name, features if raw[source] else width, width, edges)
                )
            )
            raw.append(raw[source] and name == "skip")
        self.head = nn.Sequential(
            nn.ReLU(), nn.Linear(len(self.leaves) * width, width), nn.Linear(width, classes)
        )

    def forward(self, x):
        states = [x]
        for layer, source in zip(self.layers, self.sources, strict=False):
            states.append(layer(states[source]))
        return self.head(torch.cat([states[i] for i in self.leaves], 2))


def build(arch):
    return Tree([word.split("~") for word in arch.split()], FEATURES, CLASSES, WIDTH, DEGREE)


def example():
    """Return invented node features that follow the graph's communities."""
    random = torch.Generator().manual_seed(0)
    centres = torch.randn(128, COMMUNITIES, FEATURES, generator=random).repeat(
        1, NODES // COMMUNITIES, 1
    )
    return 0.4 * centres + 0.9 * torch.randn(128, NODES, FEATURES, generator=random)
