"""Scores from the gradients of a batch: SNIP, ZiCo and the covariance of the Jacobian."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, count, map_samples, take
from nasprobe.methods.passes import NetworkMethod, Watching, check_finite, modest_parts
from nasprobe.networks.network import Network
from nasprobe.networks.trace import as_maps

FLOOR = 1e-5


class Snip(NetworkMethod):
    """Lee et al. (2019): the sum of ``|w dL/dw|``, for ``L`` the mean cross-entropy of a batch.

    A batch larger than 64 images of 64 x 64 is run in parts, each with its own statistics.
    """

    name = "snip"

    def value(self, network: Network, inputs: Batch, labels: Tensor) -> float:
        gradients: dict[Tensor, Tensor] = {}
        for rows in modest_parts(inputs):
            loss = _cross_entropy(network, take(inputs, rows), labels[rows])
            for weight, part in network.weight_gradients(loss * len(rows) / len(labels)):
                gradients[weight] = gradients[weight] + part if weight in gradients else part
        effects = (weight.data * gradient for weight, gradient in gradients.items())
        return sum(effect.abs().sum().item() for effect in effects)


class Zico(NetworkMethod):
    """Li et al. (2023): over layers, the sum of ``ln sum(mean |g| / std g)`` for two batches.

    It divides by differences that can be tiny, so rounding alone can move it by 1%.
    """

    name = "zico"
    samples = 128

    def value(self, network: Network, inputs: Batch, labels: Tensor) -> float:
        batches = []
        for rows in torch.arange(len(labels)).chunk(2):
            loss = _cross_entropy(network, take(inputs, rows), labels[rows])
            batches.append([gradient for _, gradient in network.weight_gradients(loss)])
        total = 0.0
        for gradients in map(torch.stack, zip(*batches, strict=True)):
            spread = gradients.std(0, correction=0)
            ratio = (gradients.abs().mean(0) / spread)[spread > 0].sum().item()
            total += math.log(ratio) if ratio > 0 else 0.0
        return total


class Jacov(NetworkMethod):
    """Mellor et al. (2020): how unlike the samples' input gradients are.

    It is ``-sum(ln s + 1 / s)`` over the eigenvalues, plus `FLOOR`, of their correlations.
    """

    name = "jacov"
    disconnected_score = -1e10  # each of up to 10,000 samples can take off 1 / FLOOR

    def value(self, network: Network, inputs: Batch, labels: Tensor) -> float:
        parts = [_input_gradients(network, take(inputs, rows)) for rows in modest_parts(inputs)]
        correlations = torch.corrcoef(torch.cat(parts).double())
        if not correlations.isfinite().all():  # a sample's gradient is constant
            return math.nan
        values = torch.linalg.eigvalsh(correlations).clamp(min=0) + FLOOR
        return -(values.log() + 1 / values).sum().item()


def _cross_entropy(network: Network, batch: Batch, labels: Tensor) -> Tensor:
    logits = network.logits(batch)
    check_finite(logits)
    if logits.shape[1] == 1:  # the log odds of the second class
        logits = functional.pad(logits, (1, 0))
    return functional.cross_entropy(logits, labels % logits.shape[1])


def _input_gradients(network: Network, batch: Batch) -> Tensor:
    """Of the summed output, with a row for each sample. Token ids stand for their embeddings."""
    samples = count(batch)
    floats: list[Tensor] = []
    embedded: list[Tensor] = []

    def follow(values: Tensor) -> Tensor:
        if values.is_floating_point():
            floats.append(values.requires_grad_())
        return values.clone()  # the model may change its input in place

    with Watching({functional.embedding}, samples, embedded.append):
        logits = network.logits(map_samples(follow, batch))
    check_finite(logits)
    inputs = floats + [ids for ids in embedded if ids.requires_grad and samples in ids.shape]
    gradients: tuple = ()
    if inputs and logits.requires_grad:
        gradients = torch.autograd.grad(logits.sum(), inputs, allow_unused=True)
    rows = [as_maps(part[..., None], samples).flatten(1) for part in gradients if part is not None]
    if not rows:
        raise InputError(
            "jacov needs the gradient of the output with respect to the input or its embedding, "
            "and this model gives none. Use another method."
        )
    return torch.cat(rows, 1)
