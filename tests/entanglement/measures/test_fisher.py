import numpy as np
import pytest

from entanglement.measures import most_fisher_dimension


@pytest.mark.parametrize("samples", [4, 64, 1280])
def test_the_stand_in_for_separable_features_is_the_most_that_the_samples_show(samples):
    from scipy.special import lambertw

    alpha, share = 0.6, 1 / (samples * (samples - 1) / 2)
    slack = 1 - alpha**2
    most = lambertw(-np.log(slack) / (2 * np.pi * (share * alpha) ** 2 * slack)) / -np.log(slack)
    assert most_fisher_dimension(samples) == pytest.approx(most.real)
