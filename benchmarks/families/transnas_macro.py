"""TransNAS-Bench-101's macro space: ResNets of four to six stages, for object classification."""

from torch import nn

from ._layers import classifier, conv_bn


class Block(nn.Module):
    def __init__(self, c_in, c_out, stride):
        super().__init__()
        self.body = nn.Sequential(
            nn.ReLU(), *conv_bn(c_in, c_out, 3, stride), nn.ReLU(), *conv_bn(c_out, c_out, 3)
        )
        self.shortcut = nn.Identity()
        if c_in != c_out or stride > 1:
            # The benchmark trained these norms with an epsilon of 1.
            self.shortcut = nn.Sequential(
                nn.Conv2d(c_in, c_out, 1, stride, bias=False), nn.BatchNorm2d(c_out, eps=1.0)
            )

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


def build(arch):
    base, digits, _ = arch.split("-")
    width = int(base)
    layers = [*conv_bn(3, width // 2, 3, 2), nn.ReLU(), *conv_bn(width // 2, width, 3, 2)]
    for digit in digits:
        before, width = width, width * 2 if digit in "24" else width
        layers += [Block(before, width, 2 if digit in "34" else 1), Block(width, width, 1)]
    return nn.Sequential(*layers, *classifier(width, 75))
