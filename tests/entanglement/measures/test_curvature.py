import math
import subprocess
import sys

import numpy as np
import pytest
import torch

from entanglement.measures.curvature import boundary_bending, exact_product, gradient, spectra


def cloud(features, radius=1.0):
    X = np.random.default_rng(0).normal(size=(200, features)) * radius / math.sqrt(features)
    return torch.tensor(X, dtype=torch.float32)


def bending(gap, X):
    return boundary_bending(gap, X, gap(X) > 0, seed=0)


@pytest.mark.parametrize(("features", "radius"), [(2, 0.5), (5, 3.0), (100, 20.0)])
def test_a_sphere_has_curvature_one_over_its_radius(features, radius):
    sphere = bending(lambda x: x.square().sum(1) - radius**2, cloud(features, radius))
    assert sphere.principal_curvatures == pytest.approx([1 / radius] * min(features - 1, 10), 1e-3)
    assert sphere.hessian_spectrum == pytest.approx([2] * min(features, 10), 1e-3)
    assert sphere.curvature == pytest.approx(1, abs=0.1)
    assert sphere.curvature_step == 0


@pytest.mark.parametrize("squash", [lambda x: x, torch.tanh, lambda x: x.exp() - 1])
def test_a_plane_is_flat_whatever_the_logits_do_along_its_normal(squash):
    assert bending(lambda x: squash(x.sum(1) - 0.1), cloud(4)).curvature < 1e-4


def test_a_cylinder_bends_in_one_direction():
    cylinder = bending(lambda x: x[:, :2].norm(dim=1) - 0.5, cloud(4))
    assert cylinder.principal_curvatures == pytest.approx([2, 0, 0], abs=1e-3)


def test_doubling_the_logits_doubles_the_spectrum_and_keeps_the_curvature():
    once, twice = (bending(lambda x, k=k: k * (x[:, 0] ** 2 - x[:, 1]), cloud(3)) for k in (1, 2))
    assert twice.hessian_spectrum[0] == pytest.approx(2 * once.hessian_spectrum[0])
    assert twice.curvature == pytest.approx(once.curvature)


def test_a_relu_polygon_bends_like_its_circle():
    angles = torch.arange(32) * 2 * math.pi / 32
    normals = torch.stack([angles.cos(), angles.sin()])
    polygon = bending(lambda x: (x @ normals).relu().mean(1) * math.pi - 1, cloud(2))
    assert polygon.curvature_step > 0
    assert polygon.principal_curvatures[0] == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("squash", [lambda x: x, torch.tanh])
def test_a_single_corner_is_not_called_flat(squash):
    assert bending(lambda x: squash(x[:, 0].abs() - x[:, 1]), cloud(2)).curvature > 0.3


def test_one_feature_has_no_direction_to_bend_in():
    point = bending(lambda x: x[:, 0] ** 3 - 0.1, cloud(1))
    assert (point.curvature, point.principal_curvatures) == (0, ())


def test_a_classifier_of_one_class_has_no_boundary():
    X = cloud(2)
    assert boundary_bending(lambda x: x[:, 0] * 0 + 1, X, X[:, 0] > 0, seed=0) is None


@pytest.mark.parametrize("features", [12, 150])
def test_leading_values_equal_those_of_the_full_hessian(features):
    weights = cloud(features, 3.0)[:12]

    def gap(x):
        return (x @ weights.T).tanh().sum(-1)

    points = cloud(features)[20:23]
    slope = gradient(gap, points)
    product = exact_product(gap, points)
    raw, curvatures = spectra(product, slope, np.random.default_rng(0))
    for row, point in enumerate(points):
        full = torch.autograd.functional.hessian(gap, point)
        tangent = torch.eye(features) - torch.outer(slope[row], slope[row]) / slope[row].norm() ** 2
        shape = tangent @ full @ tangent / slope[row].norm()
        np.testing.assert_allclose(raw[row, :5], torch.linalg.svdvals(full)[:5], rtol=0.01)
        np.testing.assert_allclose(curvatures[row, :5], torch.linalg.svdvals(shape)[:5], rtol=0.01)


def test_the_first_curvature_of_a_process_adds_no_warning_filter():
    code = (
        "import warnings, torch; from entanglement.measures.curvature import exact_product;"
        "before, x = list(warnings.filters), torch.ones(2, 3);"
        "exact_product(lambda x: x.square().sum(1), x)(x); assert warnings.filters == before"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
