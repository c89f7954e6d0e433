"""TransNAS-Bench-101's cell space (Duan et al. 2021), with the head for object classification."""

from torch import nn

from ._layers import DenseCell, ShiftedReduce, Zero, classifier, conv_bn, relu_conv_bn


def edge(code, c_in, c_out):
    """In this space an edge halves the resolution exactly when it doubles the channels."""
    factor = c_out // c_in
    if code == "0":
        return Zero(repeats=factor, stride=factor)
    if code == "1":
        return nn.Identity() if factor == 1 else ShiftedReduce(c_in, c_out)
    return relu_conv_bn(c_in, c_out, {"2": 1, "3": 3}[code], factor)


def build(arch, classes=75):
    rows = arch.split("-")[-1].split("_")
    layers, c_in = [*conv_bn(3, 32, 3, 2), relu_conv_bn(32, 64, 3, 2)], 64
    for c_out in [128] * 4 + [256] * 4 + [512] * 2:
        edges = [
            [edge(code, c_out if source else c_in, c_out) for source, code in enumerate(row)]
            for row in rows
        ]
        layers.append(DenseCell(edges))
        c_in = c_out
    return nn.Sequential(*layers, *classifier(512, classes))
