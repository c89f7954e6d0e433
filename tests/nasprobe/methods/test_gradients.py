import numpy as np
import pytest
import torch
from small_networks import as_probed, small_convnet, small_mlp
from torch import nn
from torch.autograd.functional import jacobian

from nasprobe import Method, Scorer
from nasprobe.methods import passes


def test_zico_equals_its_definition():
    scorer = Scorer(method="zico", samples=16)
    network, inputs, labels = as_probed(scorer, small_mlp())
    weights = network.model[0].weight, network.model[2].weight
    losses = nn.functional.cross_entropy(network.model(inputs), labels, reduction="none")
    halves = [torch.autograd.grad(h.mean(), weights, retain_graph=True) for h in losses.chunk(2)]
    expected = sum(
        ((a.abs() + b.abs()) / (a - b).abs())[a != b].sum().log().item()
        for a, b in zip(*halves, strict=True)
    )
    assert scorer(small_mlp()) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("part_values", [passes.PART_VALUES, 1], ids=["whole", "in parts"])
def test_snip_and_jacov_equal_their_definitions(part_values, monkeypatch):
    monkeypatch.setattr(passes, "PART_VALUES", part_values)
    snip, jacov = (Scorer(method=m, samples=20, input_shape=(3, 8, 8)) for m in ("snip", "jacov"))
    network, inputs, labels = as_probed(snip, small_convnet())
    model = network.model
    nn.functional.cross_entropy(model(inputs), labels).backward()
    expected = sum((model[n].weight * model[n].weight.grad).abs().sum().item() for n in (0, 2, 6))
    assert snip(small_convnet()) == pytest.approx(expected, rel=1e-4)

    gradients = (jacobian(lambda one: model(one[None]).sum(), one) for one in inputs)
    rows = np.array([gradient.flatten().numpy() for gradient in gradients])
    values = np.linalg.eigvalsh(np.corrcoef(rows)) + 1e-5
    assert jacov(small_convnet()) == pytest.approx(-np.sum(np.log(values) + 1 / values), rel=1e-4)


def test_one_output_is_read_as_the_log_odds_of_a_second_class():
    labels = torch.arange(64) % 2
    data = torch.randn(64, 6, generator=torch.Generator().manual_seed(0)), labels

    class Binary(Method):
        name = "binary"

        def score(self, model, inputs, labels):
            nn.functional.binary_cross_entropy_with_logits(
                model(inputs)[:, 0], labels.float()
            ).backward()
            return (model.weight * model.weight.grad).abs().sum().item()

    snip, expected = (Scorer(dataset=data, method=m)(nn.Linear(6, 1)) for m in ("snip", Binary()))
    assert snip == pytest.approx(expected, rel=1e-4)
