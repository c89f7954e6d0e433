"""NAS-Bench-NLP (Klyuchnikov et al. 2020): three recurrent layers between tied embeddings."""

import json
from graphlib import TopologicalSorter

import torch
from torch import nn

ACTIVATIONS = {"tanh": nn.Tanh, "sigm": nn.Sigmoid, "leaky_relu": nn.LeakyReLU}
ARITHMETIC = {
    "sum": torch.add,
    "prod": torch.mul,
    "blend": lambda gate, a, b: gate * a + (1 - gate) * b,
}


class Affine(nn.ModuleList):
    """One matrix for each input, and one bias."""

    def forward(self, *inputs):
        return sum(linear(x) for linear, x in zip(self, inputs, strict=False))


class Recurrent(nn.Module):
    """Runs a cell along (batch, time, features), and gives its first state at every step."""

    def __init__(self, cell, n_in, width):
        super().__init__()
        order = TopologicalSorter(
            {node: inputs for node, (_, *inputs) in cell.items()}
        ).static_order()
        self.steps = [(node, cell[node][0], cell[node][1:]) for node in order if node in cell]
        self.states = sum(f"h_new_{index}" in cell for index in range(len(cell)))
        self.width = width
        self.nodes = nn.ModuleDict()
        for node, op, inputs in self.steps:
            if op == "linear":
                self.nodes[node] = Affine(
                    nn.Linear(n_in if name == "x" else width, width, bias=index == 0)
                    for index, name in enumerate(inputs)
                )
            elif op in ACTIVATIONS:
                self.nodes[node] = ACTIVATIONS[op]()
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)

    def forward(self, sequence):
        states, outputs = [sequence.new_zeros(len(sequence), self.width)] * self.states, []
        for x in sequence.unbind(1):
            values = {"x": x} | {f"h_prev_{index}": state for index, state in enumerate(states)}
            for node, op, inputs in self.steps:
                function = ARITHMETIC[op] if op in ARITHMETIC else self.nodes[node]
                values[node] = function(*(values[name] for name in inputs))
            states = [values[f"h_new_{index}"] for index in range(self.states)]
            outputs.append(states[0])
        return torch.stack(outputs, 1)


def build(arch, vocabulary=33278):
    cell = json.loads(arch)
    embed, decode = nn.Embedding(vocabulary, 400), nn.Linear(400, vocabulary)
    nn.init.uniform_(embed.weight, -0.1, 0.1)
    nn.init.zeros_(decode.bias)
    decode.weight = embed.weight
    return nn.Sequential(
        embed,
        Recurrent(cell, 400, 600),
        Recurrent(cell, 600, 600),
        Recurrent(cell, 600, 400),
        decode,
    )
