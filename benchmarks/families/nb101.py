"""NAS-Bench-101 (Ying et al. 2019): a 128-channel stem and three stacks of three cells."""

import torch
from torch import nn

from ._layers import classifier, conv_bn


def unit(c_in, c_out, kernel):
    return nn.Sequential(*conv_bn(c_in, c_out, kernel), nn.ReLU())


class Cell(nn.Module):
    """Inner vertices sum their inputs; the output joins them, and adds the projected input."""

    def __init__(self, ops, edges, c_in, c_out):
        super().__init__()
        last = len(ops) - 1
        self.sources = [
            [a for a, b in edges if b == vertex and a > 0] for vertex in range(last + 1)
        ]
        # The output's sources share its channels; any other vertex is as wide as its widest reader.
        joined = self.sources[last]
        self.widths = {
            v: c_out // len(joined) + (i < c_out % len(joined)) for i, v in enumerate(joined)
        }
        for vertex in range(last - 1, 0, -1):
            if vertex not in joined:
                self.widths[vertex] = max(self.widths[b] for a, b in edges if a == vertex)
        self.widths[last] = c_out
        self.projections = nn.ModuleDict(
            {str(b): unit(c_in, self.widths[b], 1) for a, b in edges if a == 0}
        )
        self.ops = nn.ModuleList(
            nn.MaxPool2d(3, 1, 1)
            if op == "m"
            else unit(self.widths[vertex], self.widths[vertex], int(op))
            for vertex, op in enumerate(ops[1:-1], 1)
        )

    def _sum(self, vertex, terms, x):
        if str(vertex) in self.projections:
            terms.append(self.projections[str(vertex)](x))
        return sum(terms[1:], terms[0])

    def forward(self, x):
        values = [x]
        for vertex, op in enumerate(self.ops, 1):
            terms = [values[source][:, : self.widths[vertex]] for source in self.sources[vertex]]
            values.append(op(self._sum(vertex, terms, x)))
        joined = [values[source] for source in self.sources[-1]]
        return self._sum(len(values), [torch.cat(joined, 1)] if joined else [], x)


def build(arch, classes=10):
    ops, pairs = arch.split(":")
    edges = sorted((int(a), int(b)) for a, b in pairs.split())
    layers, c_in = [unit(3, 128, 3)], 128
    for c_out in (128, 256, 512):
        if c_out > 128:
            layers.append(nn.MaxPool2d(2))
        for _ in range(3):
            layers.append(Cell(ops, edges, c_in, c_out))
            c_in = c_out
    return nn.Sequential(*layers, *classifier(512, classes))
