import pytest
import torch
from torch import nn

from nasprobe import Scorer, Task, build
from nasprobe.spaces.space import get_space

SPACE = get_space("nb201")


@pytest.mark.parametrize("index", [1, 9930])
def test_a_state_dict_from_xautodl_loads(index, xautodl_network):
    arch = SPACE.parse(index)
    images = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    theirs, ours, wrapped = xautodl_network(arch), build(arch), nn.Sequential(build(arch))
    theirs(images)  # moves the running statistics
    ours.load_state_dict(saved := theirs.state_dict())
    wrapped.load_state_dict(nn.Sequential(theirs).state_dict())
    again = build(arch)
    again.load_state_dict(ours.state_dict())
    assert "lastact.0.weight" in saved
    assert {"pool.0.weight", "blocks.5.shortcut.1.weight"} <= set(again.state_dict())
    for model in (ours, wrapped, again):
        torch.testing.assert_close(model.eval()(images), theirs.eval()(images)[1])
    with pytest.raises(RuntimeError, match="Missing key"):
        ours.load_state_dict(xautodl_network(SPACE.parse(["skip"] * 6)).state_dict())


def test_a_built_network_learns():
    protocol = Scorer(samples=6).protocol
    (images,), labels = protocol.batches(Task("small", 10, 8)), protocol.labels()
    torch.manual_seed(0)
    model = build(6111)
    optimiser = torch.optim.SGD(model.parameters(), 0.02)
    for _ in range(15):
        loss = nn.functional.cross_entropy(model(images), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.5
