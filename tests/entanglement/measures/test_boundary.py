import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from entanglement.measures.boundary import boundary_points, log_gradient_norms, signed_distances


def test_gradient_norms_equal_those_of_the_loss():
    generator = np.random.default_rng(0)
    weights, X = (torch.tensor(generator.normal(size=shape)) for shape in ((4, 3), (20, 4)))
    y = torch.arange(20) % 3

    def network(x):
        return x.tanh() @ weights

    loss = cross_entropy(network(X.requires_grad_()), y, reduction="sum")
    expected = torch.autograd.grad(loss, X)[0].norm(dim=1).log()
    torch.testing.assert_close(log_gradient_norms(network, X.detach(), y), expected)


def steep(x):
    return torch.cat([-500 * x, 500 * x], dim=1)


def test_norms_keep_their_order_where_the_gradient_underflows():
    scores = log_gradient_norms(steep, torch.tensor([[1.0], [2.0]]), torch.tensor([1, 1]))
    assert scores.tolist() == pytest.approx([np.log(1000) - 1000, np.log(1000) - 2000])


def test_the_distance_to_a_plane_is_exact_and_signed():
    X, y = torch.tensor([[2.0], [-3.0], [0.5]]), torch.tensor([1, 0, 0])
    assert signed_distances(steep, X, y).tolist() == pytest.approx([2, 3, -0.5])


def test_points_lie_on_the_first_crossing():
    def gap(x):
        return torch.sin(x[:, 0] - 1)

    start, end = torch.zeros(1, 1), torch.full((1, 1), 8.0)
    points = boundary_points(gap, start, end, 3, np.random.default_rng(0))
    assert points[:, 0].tolist() == pytest.approx([1, 1, 1], abs=1e-4)
