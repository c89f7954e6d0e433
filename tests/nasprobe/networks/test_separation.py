import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from nasprobe.networks import separation


@pytest.mark.parametrize("columns", [5, 80])
def test_separation_is_scikit_learns_left_out_r2_less_chance(columns, monkeypatch):
    monkeypatch.setattr(separation, "QUIET", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2)) @ rng.normal(size=(2, columns)) + rng.normal(size=(60, columns))
    y = 3 + X[:, 0] + X[:, 1]
    scaled = StandardScaler().fit_transform(X) / columns**0.5
    errors = RidgeCV(separation.PENALTIES, store_cv_results=True).fit(scaled, y).cv_results_
    expected = 1 - errors.mean(0).min() / y.var() - separation.CHANCE / 60
    assert expected > 0.1
    explained = separation.separation([torch.tensor(X)], torch.tensor(y[:, None]).float())
    assert explained == pytest.approx(expected, abs=1e-4)
