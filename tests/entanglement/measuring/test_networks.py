import numpy as np
import pytest
import torch
from torch import nn

from entanglement import InputError, measure


class Sphere(nn.Module):
    """Classes inside and outside a radius of 3; ``wrap`` makes the output from that gap."""

    def __init__(self, wrap):
        super().__init__()
        self.wrap = wrap

    def forward(self, x):
        return self.wrap(x.flatten(1).square().sum(1, keepdim=True) - 9)


def ball(shape=(4,)):
    X = np.random.default_rng(0).normal(size=(120, *shape)) * 3 / np.sqrt(np.prod(shape))
    return X, (np.square(X).reshape(120, -1).sum(1) > 9).astype(int)


def own(model, X, y):
    return measure(X, y, model=model, measures="hessian", jobs=1)


@pytest.mark.parametrize(
    ("wrap", "labels"),
    [
        (lambda gap: gap[:, 0], [0, 1]),
        (lambda gap: torch.cat([-gap, gap], 1), ["in", "out"]),
        (lambda gap: torch.cat([-gap, gap], 1).div(9).softmax(1), [0, 1]),
        (lambda gap: (gap.expand(-1, 50), torch.cat([-gap, gap], 1)), [0, 1]),
        (lambda gap: torch.cat([gap * 0, gap, gap * 0, -gap], 1), [3, 1]),
    ],
)
def test_a_sphere_is_measured_in_the_models_own_units(wrap, labels):
    X, y = ball()
    (pair,) = own(Sphere(wrap), X, np.array(labels)[y]).pairs
    assert pair.principal_curvatures == pytest.approx([1 / 3] * 3, rel=1e-3)
    assert pair.network_accuracy == 1


@pytest.mark.parametrize("shape", [(3, 4, 5), (4, 5, 3), (4, 5)])
def test_images_reach_the_model_as_they_were_given(shape):
    X, y = ball(shape)
    model, seen = Sphere(lambda gap: gap), []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    own(model, torch.tensor(X), y)
    np.testing.assert_allclose(seen[0], X[:2], atol=1e-6)


def test_a_relu_network_is_curved_and_left_as_it_was():
    X, y = ball()
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 1)).double()
    with torch.no_grad():  # the boundary |x|_1 = 4.8
        model[0].weight.copy_(torch.cat([torch.eye(4), -torch.eye(4)]))
        model[0].bias.zero_()
        model[3].weight.fill_(1)
        model[3].bias.fill_(-4.8)
    model[3].eval()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    (pair,) = own(model, X, y).pairs
    assert pair.curvature > 0.5
    assert pair.curvature_step == pytest.approx(0.75, rel=0.1)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert [layer.training for layer in model] == [True, True, True, False]
    assert all(weight.grad is None and weight.requires_grad for weight in model.parameters())


def test_a_poor_model_gets_a_warning():
    result = own(Sphere(lambda gap: gap + 8), *ball((1,)))
    assert "not that of the true boundary" in result.warnings[0]


def test_a_model_without_a_boundary_gets_a_warning():
    result = own(Sphere(torch.sigmoid), *ball())
    assert result.pairs[0].curvature is None
    assert "logits" in result.warnings[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Linear(9, 2), r"shape \(2, 4\)"),
        (nn.Linear(4, 7), "7 outputs"),
        (len, "torch.nn.Module"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(model, message):
    X, y = ball()
    with pytest.raises(InputError, match=message):
        own(model, X, np.array(["a", "b"])[y])


def test_a_recurrent_model_is_differentiated_without_cudnn():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(1, 2, batch_first=True)

        def forward(self, x):
            if x.requires_grad:
                seen.add(torch.backends.cudnn.enabled)
            return x.square().sum(1) - 9 + 1e-4 * self.lstm(x[..., None])[0][:, -1, 0]

    seen = set()
    (pair,) = own(Reader(), *ball()).pairs
    assert pair.principal_curvatures == pytest.approx([1 / 3] * 3, rel=0.05)
    assert (seen, torch.backends.cudnn.enabled) == ({False}, True)
