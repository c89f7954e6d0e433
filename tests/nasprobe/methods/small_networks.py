"""Networks that several files of tests score, and a look at one as a method gets it."""

from itertools import pairwise

from torch import nn

from nasprobe.networks.copying import private_copy
from nasprobe.networks.probe import ModuleProbe


class Residual(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, inputs):
        return inputs + self.layer(inputs.relu())


def small_convnet():
    return nn.Sequential(
        *(nn.Conv2d(3, 6, 3), nn.ReLU(), nn.Conv2d(6, 8, 3), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)),
    )


def small_mlp():
    return nn.Sequential(nn.Linear(12, 40), nn.ReLU(), nn.Linear(40, 2, bias=False))


def narrowed(neck):
    widths = 20, 32, neck, 32, 32, 3
    layers = [nn.Linear(a, b) for a, b in pairwise(widths)]
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.Tanh())))


def as_probed(scorer, model):
    """The model at its first initialisation, and the inputs that the scorer gives it."""
    probe = ModuleProbe(lambda: private_copy(model), scorer.protocol)
    samples = probe.samples()
    probe.network.initialise(0)
    return probe.network, samples, scorer.protocol.labels()
