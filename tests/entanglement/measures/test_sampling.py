import numpy as np

from entanglement.data.arrays import equal_row_groups
from entanglement.measures.sampling import grouped_folds


def test_equal_rows_share_a_fold_and_folds_are_balanced():
    X, y = np.random.default_rng(0).normal(size=(50, 2)), np.arange(50) % 2
    X[0, 0] = 0.0
    copy = X.copy()
    copy[0, 0] = -0.0
    folds = grouped_folds(np.r_[y, 1 - y], equal_row_groups(np.r_[X, copy]))
    assert (folds[:50] == folds[50:]).all()
    assert np.bincount(folds[:50][y == 0]).tolist() == [5] * 5
