"""The Jacobian's covariance (Mellor et al., 2020): how unlike the samples' input gradients are."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, count, map_samples, take
from nasprobe.methods.method import Method, Readings
from nasprobe.methods.passes import Watching, check_finite, modest_parts
from nasprobe.networks.module_probe import ModuleProbe
from nasprobe.networks.network import Network
from nasprobe.networks.trace import as_maps

FLOOR = 1e-5


class Jacov(Method):
    """``-sum(ln s + 1 / s)`` over the eigenvalues, plus `FLOOR`, of the gradients' correlations."""

    name = "jacov"
    disconnected_score = -1e10  # each of up to 10,000 samples can take off 1 / FLOOR

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Readings]:
        probe.check()
        network, inputs = probe.network, probe.samples()
        network.redraw(*draws)
        parts = [_input_gradients(network, take(inputs, rows)) for rows in modest_parts(inputs)]
        correlations = torch.corrcoef(torch.cat(parts).double())
        if not correlations.isfinite().all():  # a sample's gradient is constant
            return [{self.name: [math.nan]}]
        values = torch.linalg.eigvalsh(correlations).clamp(min=0) + FLOOR
        return [{self.name: [-(values.log() + 1 / values).sum().item()]}]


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
    inputs = floats + [each for each in embedded if each.requires_grad and samples in each.shape]
    gradients: tuple = ()
    if inputs and logits.requires_grad:
        gradients = torch.autograd.grad(logits.sum(), inputs, allow_unused=True)
    rows = [as_maps(each[..., None], samples).flatten(1) for each in gradients if each is not None]
    if not rows:
        raise InputError(
            "jacov needs the gradient of the output with respect to the input or its embedding, "
            "and this model gives none. Use another method."
        )
    return torch.cat(rows, 1)
