"""SNIP (Lee et al., 2019), summed over the network: how much the loss depends on the weights."""

from torch import Tensor

from nasprobe.inputs.batches import take
from nasprobe.methods.method import LOWEST, Method, Readings
from nasprobe.methods.passes import cross_entropy, modest_parts
from nasprobe.networks.module_probe import ModuleProbe


class Snip(Method):
    """The sum of ``|w dL/dw|``, for ``L`` the mean cross-entropy of a batch."""

    name = "snip"
    disconnected_score = LOWEST

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Readings]:
        probe.check()
        network, inputs, labels = probe.network, probe.samples(), probe.protocol.labels()
        network.redraw(*draws)
        gradients: dict[Tensor, Tensor] = {}
        for rows in modest_parts(inputs):
            loss = cross_entropy(network, take(inputs, rows), labels[rows])
            for weight, part in network.weight_gradients(loss * len(rows) / len(labels)):
                gradients[weight] = gradients[weight] + part if weight in gradients else part
        effects = (weight.data * gradient for weight, gradient in gradients.items())
        return [{self.name: [sum(effect.abs().sum().item() for effect in effects)]}]
