"""Accel-NASBench (Ahmad et al. 2024): inverted residual blocks with EfficientNet-B0's widths."""

import re

from torch import nn

from ._layers import classifier, conv_bn

WIDTHS = (16, 24, 40, 80, 112, 192, 320)
STRIDES = (1, 2, 2, 2, 1, 2, 1)


class Excite(nn.Module):
    def __init__(self, c, squeezed):
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(c, squeezed, 1),
            nn.ReLU(),
            nn.Conv2d(squeezed, c, 1),
            nn.Hardsigmoid(),
        )

    def forward(self, x):
        return x * self.gate(x)


class Block(nn.Module):
    def __init__(self, c_in, c_out, expansion, kernel, stride, excite):
        super().__init__()
        wide = c_in * expansion
        layers = [*conv_bn(c_in, wide, 1), nn.ReLU()] if expansion > 1 else []
        layers += [*conv_bn(wide, wide, kernel, stride, groups=wide), nn.ReLU()]
        if excite:
            layers.append(Excite(wide, c_in // 4))
        self.body = nn.Sequential(*layers, *conv_bn(wide, c_out, 1))
        self.residual = stride == 1 and c_in == c_out

    def forward(self, x):
        return x + self.body(x) if self.residual else self.body(x)


def build(arch, classes=1000):
    layers, c_in = [*conv_bn(3, 32, 3, 2), nn.ReLU()], 32
    for stage, c_out, stride in zip(arch.split("-"), WIDTHS, STRIDES, strict=True):
        expansion, kernel, depth, excite = map(int, re.findall(r"\d+", stage))
        for index in range(depth):
            layers.append(Block(c_in, c_out, expansion, kernel, 1 if index else stride, excite))
            c_in = c_out
    return nn.Sequential(*layers, *conv_bn(c_in, 1280, 1), nn.ReLU(), *classifier(1280, classes))
