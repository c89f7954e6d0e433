"""The DARTS space (Liu et al. 2019) at NAS-Bench-301's size: eight cells from 32 channels."""

import torch
from torch import nn

from ._layers import ShiftedReduce, classifier, conv_bn, relu_conv_bn


def separable(c, kernel, stride, dilation):
    depthwise = nn.Conv2d(
        c, c, kernel, stride, dilation * (kernel // 2), dilation, groups=c, bias=False
    )
    return [nn.ReLU(), depthwise, *conv_bn(c, c, 1)]


def edge(name, c, stride):
    if name == "skip":
        return nn.Identity() if stride == 1 else ShiftedReduce(c, c)
    kind, kernel = name[:3], int(name[3:])
    if kind == "max":
        return nn.MaxPool2d(kernel, stride, 1)
    if kind == "avg":
        return nn.AvgPool2d(kernel, stride, 1, count_include_pad=False)
    if kind == "dil":
        return nn.Sequential(*separable(c, kernel, stride, 2))
    return nn.Sequential(*separable(c, kernel, stride, 1), *separable(c, kernel, 1, 1))


class Cell(nn.Module):
    def __init__(self, code, c_older, c_newer, c, reduce, after_reduce):
        super().__init__()
        self.older = ShiftedReduce(c_older, c) if after_reduce else relu_conv_bn(c_older, c, 1)
        self.newer = relu_conv_bn(c_newer, c, 1)
        pairs = [(name, int(source)) for name, source in (word.split("~") for word in code.split())]
        self.sources = [source for _, source in pairs]
        self.edges = nn.ModuleList(
            edge(name, c, 2 if reduce and source < 2 else 1) for name, source in pairs
        )

    def forward(self, older, newer):
        nodes = [self.older(older), self.newer(newer)]
        for first in range(0, 8, 2):
            a, b = (self.edges[index](nodes[self.sources[index]]) for index in (first, first + 1))
            nodes.append(a + b)
        return torch.cat(nodes[2:], 1)


class Network(nn.Module):
    def __init__(self, normal, reduction, classes):
        super().__init__()
        self.stem = nn.Sequential(*conv_bn(3, 96, 3))
        self.cells = nn.ModuleList()
        widths = [96, 96]
        for index, c in enumerate([32, 32, 64, 64, 64, 128, 128, 128]):
            reduce = index in (2, 5)
            self.cells.append(
                Cell(reduction if reduce else normal, *widths[-2:], c, reduce, index in (3, 6))
            )
            widths.append(4 * c)
        self.head = nn.Sequential(*classifier(widths[-1], classes))

    def forward(self, x):
        older = newer = self.stem(x)
        for cell in self.cells:
            older, newer = newer, cell(older, newer)
        return self.head(newer)


def build(arch, classes=10):
    return Network(*arch.split("|"), classes)
