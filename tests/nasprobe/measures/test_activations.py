import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression

from nasprobe.measures.activations import EIGENVALUE_FLOOR, Activations, linearity, map_statistics


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_isotropy_is_the_mean_log_eigenvalue_of_patches():
    maps = noise(5, 16, 16, 16).cumsum(2) * torch.arange(1, 17)
    centred = (maps[:-1] - maps[:-1].mean((0, 1, 2))).double().numpy()
    corners = [(top, left) for top in range(0, 16, 2) for left in range(0, 16, 2)]
    patches = np.array([im[t : t + 2, k : k + 2].ravel() for im in centred for t, k in corners])
    eigenvalues = np.linalg.eigvalsh(patches.T @ patches)
    expected = np.log(eigenvalues / eigenvalues.mean() + EIGENVALUE_FLOOR).mean()
    assert Activations.of(maps).isotropy().item() == pytest.approx(expected, abs=1e-4)


def test_isotropy_runs_from_the_floor_to_zero():
    assert Activations.of(noise(65, 16, 16, 40)).isotropy().item() == pytest.approx(0, abs=0.02)
    flat = Activations.of(torch.ones(5, 16, 16, 16)).isotropy().item()
    assert flat == pytest.approx(math.log(EIGENVALUE_FLOOR))


def test_few_points_do_not_make_a_round_cloud_look_flat():
    assert Activations.of(noise(17, 1, 1, 512)).isotropy().item() > -0.3


def test_linearity_is_the_adjusted_r_squared():
    before = noise(5, 8, 8, 16)
    after = before.relu() @ noise(16, 24, seed=1)
    X, Y = (maps[:-1].flatten(0, 2).double().numpy() for maps in (before, after))
    residual = ((LinearRegression().fit(X, Y).predict(X) - Y) ** 2).sum()
    expected = 1 - residual / ((Y - Y.mean(0)) ** 2).sum() * 255 / (255 - 16)
    adjusted = linearity(Activations.of(before), Activations.of(after)).item()
    assert adjusted == pytest.approx(expected, abs=1e-3)


def test_linearity_is_one_for_pooling_and_zero_for_unrelated_wide_maps():
    maps = noise(5, 8, 8, 8)
    pooled = maps.unflatten(2, (4, 2)).unflatten(1, (4, 2)).mean((2, 4))
    assert linearity(Activations.of(maps), Activations.of(pooled)) > 0.999
    unrelated = [Activations.of(noise(5, 8, 8, 256, seed=seed)) for seed in (1, 2)]
    assert linearity(*unrelated) < 0.02


def test_a_relu_layer_grows_a_perturbation_as_theory_says():
    # For a centred ReLU of Gaussian input, the relative squared distance grows by pi / (pi - 1).
    maps = noise(3, 64, 64, 16)
    maps[-1] = maps[0] + 0.01 * noise(64, 64, 16, seed=1)
    growth = Activations.of(maps.relu()).sensitivity - Activations.of(maps).sensitivity
    assert growth.item() == pytest.approx(math.log(math.pi / (math.pi - 1)) / 2, abs=0.01)


def test_log_volumes_equal_their_closed_forms():
    maps = noise(9, 64, 64, 4)
    doubled = maps[:, ::2].repeat_interleave(2, 1)  # two of a patch's four values are copies
    copies = maps[..., :1].expand(maps.shape)
    statistics = map_statistics(torch.stack([maps, doubled, copies]))
    full, half, one = (np.log(np.array(e) + 0.01).mean() for e in ([1], [2, 0], [4, 0, 0, 0]))
    np.testing.assert_allclose(statistics["spatial_volume"], [full, half, full], atol=0.01)
    np.testing.assert_allclose(statistics["channel_volume"], [full, full, one], atol=0.01)
