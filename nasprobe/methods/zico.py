"""ZiCo (Li et al., 2023): gradients that are large, and alike from batch to batch."""

import math

import torch

from nasprobe.inputs.batches import take
from nasprobe.methods.method import LOWEST, Method, Readings
from nasprobe.methods.passes import cross_entropy
from nasprobe.networks.module_probe import ModuleProbe


class Zico(Method):
    """Over layers, the sum of ``ln sum(mean |g| / std g)`` for the gradients of two batches."""

    name = "zico"
    samples = 128
    disconnected_score = LOWEST

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Readings]:
        probe.check()
        network, inputs, labels = probe.network, probe.samples(), probe.protocol.labels()
        network.redraw(*draws)
        batches = []
        for rows in torch.arange(len(labels)).chunk(2):
            loss = cross_entropy(network, take(inputs, rows), labels[rows])
            batches.append([gradient for _, gradient in network.weight_gradients(loss)])
        total = 0.0
        for gradients in map(torch.stack, zip(*batches, strict=True)):
            spread = gradients.std(0, correction=0)
            ratio = (gradients.abs().mean(0) / spread)[spread > 0].sum().item()
            total += math.log(ratio) if ratio > 0 else 0.0
        return [{self.name: [total]}]
