"""The FCNet tables (Klein and Hutter 2019): MLPs of two hidden layers, for regression."""

import torch
from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}
FEATURES = {"protein": 9, "slice": 380, "naval": 15, "parkinsons": 20}


def build(arch, task="protein"):
    layers, c_in = [], FEATURES[task]
    for width, activation in (layer.split(":") for layer in arch.split("-")):
        layers += [nn.Linear(c_in, int(width)), ACTIVATIONS[activation]()]
        c_in = int(width)
    return nn.Sequential(*layers, nn.Linear(c_in, 1))


def example():
    """The regressions' own inputs are not in the table, so these are standard normal."""
    return torch.randn(2048, FEATURES["protein"], generator=torch.Generator().manual_seed(0))
