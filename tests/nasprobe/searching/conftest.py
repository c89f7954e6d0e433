import pytest
import torch
from torch import nn

from nasprobe import Method, Scorer, Space

SPACE = Space.from_choices(
    lambda task, width, depth, kind: nn.Linear(2, width + depth),
    {"width": [1, 2, 3, 4, 5, 6], "depth": [1, 2, 3, 4], "kind": ["a", "b", "c", "d"]},
)


class Width(Method):
    """A score that knows nothing of the kind, and overrates width."""

    name = "width"

    def read_draws(self, probe, draws):
        return [{self.name: [probe.size()[0]]}]


@pytest.fixture(scope="session")
def new_scorer():
    def make(space=SPACE, **options):
        return Scorer(space, example=torch.eye(8, 2), method=Width(), samples=4, jobs=1, **options)

    return make


@pytest.fixture(scope="module")
def scorer(new_scorer):
    return new_scorer()


@pytest.fixture
def accuracy():
    """What training gives in the scorer's space: most at width=4,depth=4,kind=c."""

    def trained(arch):
        width, depth, kind = SPACE.choices(arch).values()
        return 80 + depth - abs(width - 4) + 2 * (kind == "c")

    return trained
