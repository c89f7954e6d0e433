"""ZiCo (Li et al., 2023): gradients that are large, and alike from batch to batch."""

import math

import torch
from torch.nn import functional

from nasprobe.methods.method import BuiltIn
from nasprobe.probes.module.untrained import Untrained


class Zico(BuiltIn):
    """Over layers, the sum of ``ln sum(mean |g| / std g)`` for the gradients of two batches."""

    name = "zico"
    samples = 128

    def _read_network(self, network: Untrained, draw: int) -> dict[str, float]:
        protocol = network.protocol
        images = protocol.inputs(network.shape)[: protocol.samples].to(protocol.device, copy=True)
        batches = []
        for inputs, labels in zip(images.chunk(2), protocol.labels().chunk(2), strict=True):
            logits = network.logits(inputs.clone())
            loss = functional.cross_entropy(logits, labels % logits.shape[1])
            batches.append([gradient for _, gradient in network.weight_gradients(loss)])
        total = 0.0
        for gradients in map(torch.stack, zip(*batches, strict=True)):
            spread = gradients.std(0, correction=0)
            ratio = (gradients.abs().mean(0) / spread)[spread > 0].sum().item()
            total += math.log(ratio) if ratio > 0 else 0.0
        return {self.name: total}
