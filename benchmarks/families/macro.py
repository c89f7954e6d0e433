"""NAS-Bench-Macro (Su et al. 2021): chains of eight MobileNetV2 blocks or identities."""

from torch import nn

from ._layers import classifier, conv_bn

WIDTHS = (32, 64, 64, 128, 128, 128, 256, 256, 256)


class Block(nn.Module):
    def __init__(self, c_in, c_out, expansion, kernel):
        super().__init__()
        wide, self.residual = c_in * expansion, c_in == c_out
        depthwise = conv_bn(wide, wide, kernel, c_out // c_in, groups=wide)
        self.body = nn.Sequential(
            *conv_bn(c_in, wide, 1), nn.ReLU(), *depthwise, nn.ReLU(), *conv_bn(wide, c_out, 1)
        )

    def forward(self, x):
        return x + self.body(x) if self.residual else self.body(x)


def block(digit, c_in, c_out):
    if digit == "0":
        return nn.Identity() if c_in == c_out else nn.Sequential(*conv_bn(c_in, c_out, 1, 2))
    return Block(c_in, c_out, *{"1": (3, 3), "2": (6, 5)}[digit])


def build(arch):
    blocks = map(block, arch, WIDTHS, WIDTHS[1:])
    return nn.Sequential(
        *conv_bn(3, 32, 3),
        nn.ReLU(),
        *blocks,
        *conv_bn(256, 1280, 1),
        nn.ReLU(),
        *classifier(1280, 10),
    )
