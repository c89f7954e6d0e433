import numpy as np

from entanglement.data import load_dataset
from nasprobe.picking.choice import simplest_good
from nasprobe.picking.objective import Marks, objective_for


def test_the_simplest_model_that_is_not_beaten_is_handed_over():
    y = np.arange(400) % 2
    objective = objective_for(None, load_dataset(np.arange(400.0), y))

    def chosen(is_table=True, **errors):
        rows = np.random.default_rng(0).permutation(400)
        answers = {name: np.eye(2)[y ^ np.isin(rows, wrong)] for name, wrong in errors.items()}
        return simplest_good({n: Marks(objective, a, y) for n, a in answers.items()}, is_table)

    assert chosen(linear=range(40), network=range(20, 59)) == "linear"
    assert chosen(linear=range(40), network=range(20, 53)) == "linear"
    assert chosen(False, linear=range(40), network=range(20, 53)) == "network"
    assert chosen(linear=range(40), network=range(10)) == "network"
    assert chosen(linear=range(60), gradient_boosting=range(9), network=range(30)) == (
        "gradient_boosting"
    )
