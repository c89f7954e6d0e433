"""MeCo (Jiang et al., 2023): how far each layer's channels are from repeating one another."""

from collections import defaultdict

import torch
from torch import Tensor

from entanglement.common import InputError
from nasprobe.methods.method import LOWEST, Method, Readings
from nasprobe.methods.passes import watch_layers
from nasprobe.networks.module_probe import ModuleProbe


class Meco(Method):
    """Over layers, the sum of the least eigenvalue of the channels' correlations in one sample."""

    name = "meco"
    samples = 4  # the first is read; the others only steady the norms' statistics
    disconnected_score = LOWEST
    counts_dead_edges = True
    may_train = False

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Readings]:
        probe.check()
        uses: dict[tuple, list[Tensor]] = defaultdict(list)

        def note(place: tuple, maps: Tensor) -> None:
            uses[place].append(maps[0].flatten(0, 1).clone())

        batch = probe.samples()
        probe.network.redraw(*draws)
        watch_layers(probe.network, batch, note)
        if all(sum(map(len, each)) == 1 for each in uses.values()):
            raise InputError(
                "meco correlates channels over the positions of an image or a sequence, and no "
                "layer of this model has more than one. Use another method."
            )
        # The steps of a recurrent layer are its positions.
        return [{self.name: [sum(_least_eigenvalue(torch.cat(each)) for each in uses.values())]}]


def _least_eigenvalue(points: Tensor) -> float:
    positions, channels = points.shape
    if positions <= channels:  # the correlations are singular
        return 0.0
    correlations = torch.corrcoef(points.T.double()).reshape(channels, channels).nan_to_num(0, 0, 0)
    return max(torch.linalg.eigvalsh(correlations)[0].item(), 0.0)
