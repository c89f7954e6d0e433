"""Layers that several cell spaces share."""

import torch
from torch import nn
from torch.nn import functional as F


def conv_bn(c_in, c_out, kernel, stride=1, groups=1):
    """Return a padded convolution without bias and its batch norm, as a list to unpack."""
    return [
        nn.Conv2d(c_in, c_out, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(c_out),
    ]


def relu_conv_bn(c_in, c_out, kernel, stride=1):
    return nn.Sequential(nn.ReLU(), *conv_bn(c_in, c_out, kernel, stride))


def classifier(channels, classes):
    """Return global average pooling and a linear layer, as a list to unpack."""
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]


class Zero(nn.Module):
    """An absent edge: zeros of the output's shape, still attached to the autograd graph."""

    def __init__(self, repeats=1, stride=1):
        super().__init__()
        self.repeats, self.stride = repeats, stride

    def forward(self, x):
        return (x[:, :, :: self.stride, :: self.stride] * 0).repeat(1, self.repeats, 1, 1)


class ShiftedReduce(nn.Module):
    """A skip that changes shape: two 1x1 convolutions, a pixel apart, each for half the output."""

    def __init__(self, c_in, c_out, stride=2):
        super().__init__()
        self.relu = nn.ReLU()
        self.even = nn.Conv2d(c_in, c_out // 2, 1, stride, bias=False)
        self.odd = nn.Conv2d(c_in, c_out // 2, 1, stride, bias=False)
        self.norm = nn.BatchNorm2d(c_out)

    def forward(self, x):
        x = self.relu(x)
        return self.norm(torch.cat([self.even(x), self.odd(F.pad(x, (-1, 1, -1, 1)))], 1))


class DenseCell(nn.Module):
    """Each node sums an edge from every earlier one; `rows[i][j]` leads from node j to i + 1."""

    def __init__(self, rows):
        super().__init__()
        self.rows = nn.ModuleList(nn.ModuleList(row) for row in rows)

    def forward(self, x):
        nodes = [x]
        for row in self.rows:
            nodes.append(sum(edge(node) for edge, node in zip(row, nodes, strict=False)))
        return nodes[-1]
