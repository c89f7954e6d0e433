import copy

import pytest
import torch
from spellings import Lambda
from torch import nn

from nasprobe import Scorer
from nasprobe.result import NetworkWarning

pytestmark = pytest.mark.filterwarnings("error::nasprobe.result.NetworkWarning")
VECTORS = torch.randn(64, 20, generator=torch.Generator().manual_seed(0))


def mlp(depth=4, activation=nn.ReLU, norm=nn.Identity):
    torch.manual_seed(0)
    hidden = ((nn.Linear(64 if n else 20, 64), norm(64), activation()) for n in range(depth))
    return nn.Sequential(*(part for layer in hidden for part in layer), nn.Linear(64, 3))


def convnet():
    torch.manual_seed(0)
    hidden = ((nn.Conv2d(n, 16, 3), nn.Identity(), nn.ReLU(True)) for n in (3, 16, 16))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3)
    return nn.Sequential(*(part for layer in hidden for part in layer), *head)


def every(change):
    return lambda model: [change(values) for values in model.parameters()]


@pytest.mark.parametrize("build", [mlp, convnet])
@pytest.mark.parametrize(
    ("spoil", "layer", "cause"),
    [
        (every(nn.init.zeros_), "0", "all zero"),
        (every(lambda values: nn.init.normal_(values, std=5)), "0", "too large"),
        (every(lambda values: nn.init.normal_(values, std=1e-5)), "0", "vanishes"),
        (every(lambda values: nn.init.constant_(values, 0.01)), "0", "all equal"),
        (lambda model: nn.init.zeros_(model[3].weight), "3", "all zero"),
        (lambda model: nn.init.constant_(model[3].bias, -50), "3", "100% of its units are dead"),
        (lambda model: nn.init.constant_(model[6].weight[0], torch.nan), "6", "NaN"),
    ],
)
def test_the_first_bad_layer_is_named_with_its_cause(build, spoil, layer, cause):
    model = build()
    spoil(model)
    scorer = Scorer(example=VECTORS if build is mlp else None)
    with pytest.warns(NetworkWarning, match=f"goes wrong is '{layer}': .*{cause}"):
        table = scorer.layers(model, keep_weights=True)
    assert table[table.diagnosis != ""].layer.iloc[0] == layer
    assert "diagnosis" not in scorer.layers(model)


@pytest.mark.parametrize(
    ("model", "cause"),
    [(mlp(12, nn.Sigmoid), "vanishes"), (mlp(60, norm=nn.BatchNorm1d), "gradient explodes")],
)
def test_faults_of_depth_are_found(model, cause):
    with pytest.warns(NetworkWarning, match=cause):
        Scorer(example=VECTORS).layers(model, keep_weights=True)


def test_saturation_and_a_broken_embedding_are_blamed_on_their_own_layers():
    with pytest.warns(NetworkWarning, match="is '0': .* saturated"):
        Scorer(example=1e4 * VECTORS).layers(mlp(2, nn.Tanh), keep_weights=True)
    model = nn.Sequential(nn.Embedding(40, 20), mlp(1))
    nn.init.zeros_(model[0].weight)
    with pytest.warns(NetworkWarning, match="is '0': its weights are all zero"):
        Scorer(example=VECTORS.abs().mul(5).long()).layers(model, keep_weights=True)


def zero_started():
    branch = nn.Sequential(nn.Linear(20, 32), nn.GELU(), nn.Linear(32, 20))
    model = nn.Sequential(Lambda(lambda x, part: x + part(x), branch), nn.Linear(20, 3))
    for last in (branch[2], model[1]):
        every(nn.init.zeros_)(last)
    return model


@pytest.mark.parametrize(
    ("model", "example"),
    [
        (mlp(), VECTORS),
        (mlp(), 1000 * VECTORS),
        (mlp(8, nn.Tanh, nn.LayerNorm), VECTORS),
        (zero_started(), VECTORS),
        (convnet(), None),
        (nn.LSTM(5, 16, 2, batch_first=True), VECTORS.view(64, 4, 5)),
        (nn.TransformerEncoderLayer(10, 2, 32, batch_first=True), VECTORS.view(64, 2, 10)),
    ],
)
def test_a_healthy_network_gets_no_warning(model, example):
    assert not Scorer(example=example).layers(model, keep_weights=True).diagnosis.any()


def test_the_columns_equal_a_direct_computation_and_the_model_is_untouched():
    model = mlp(2)
    nn.utils.parametrizations.weight_norm(model[3])
    nn.init.constant_(model[0].bias[:16], -50)
    before = copy.deepcopy(model.state_dict())
    table = Scorer(example=VECTORS).layers(model, keep_weights=True)
    assert table.dead[0] == 0.25
    for row, end in enumerate((1, 4, 7)):
        expected = model[:end](VECTORS).square().mean().sqrt().item()
        assert table.scale[row] == pytest.approx(expected, rel=0.01)
    # For random signs on the outputs, the last gradient's norm is about that of one input.
    assert table.gradient[2] == pytest.approx(model[:6](VECTORS).norm(dim=1).mean().item(), rel=0.7)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(values.grad is None for values in model.parameters())
