import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from torch import nn

from nasprobe import InputError, Scorer
from nasprobe.networks import probe
from nasprobe.spaces.space import get_space


def unit(inputs, outputs, kernel=3, stride=1, groups=1, activation=nn.ReLU6):
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), activation())


def head(width):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(width, 10)


class Residual(nn.Module):
    def __init__(self, inputs, outputs, has_skip=True):
        super().__init__()
        stride = outputs // inputs
        self.first = unit(inputs, outputs, stride=stride, activation=nn.Identity)
        self.second = unit(outputs, outputs, activation=nn.Identity)
        self.relu = nn.ReLU(inplace=True)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()
        self.has_skip = has_skip

    def forward(self, x):
        y = self.second(self.relu(self.first(x)))
        return self.relu(y + self.shortcut(x) if self.has_skip else y)


def resnet(width=16, depth=2, has_skip=True):
    stages = [
        nn.Sequential(
            Residual(inputs, outputs, has_skip),
            *(Residual(outputs, outputs, has_skip) for _ in range(depth - 1)),
        )
        for inputs, outputs in ((width, width), (width, 2 * width))
    ]
    return nn.Sequential(unit(3, width), *stages, *head(2 * width))


class Transformer(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.patches = nn.Conv2d(3, 32, 8, 8)
        self.position = nn.Parameter(torch.randn(1, 16, 32))
        layer = nn.TransformerEncoderLayer(32, 2, 64, activation="gelu", batch_first=batch_first)
        self.encoder = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
        self.head = nn.Linear(32, 10)
        self.batch_first = batch_first

    def forward(self, x):
        tokens = self.patches(x).flatten(2).mT + self.position
        if self.batch_first:
            return self.head(self.encoder(tokens).mean(1))
        return self.head(self.encoder(tokens.transpose(0, 1)).mean(0))


class Pair(nn.Sequential):
    def forward(self, x):
        return super().forward(x), None


class Recurrent(nn.Module):
    def __init__(self, kind=nn.LSTM):
        super().__init__()
        self.recurrent = kind(5, 16, 2, batch_first=True, dropout=0.5)
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        return self.head(self.recurrent(x)[0][:, -1])


class Scaled(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.branch = unit(8, 8)
        self.gamma = nn.Parameter(torch.tensor(scale))

    def forward(self, x):
        return x + self.gamma * self.branch(x)


def mlp(inputs):
    hidden = nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(64, 3))


MODELS = {
    "three layers": lambda: nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3)),
    "one layer": lambda: nn.Linear(12, 5),
    "tuple output": lambda: Pair(unit(3, 8), unit(8, 8), *head(8)),
    "gelu": lambda: nn.Sequential(*(unit(n, 8, activation=nn.GELU) for n in (3, 8)), *head(8)),
    "grey": lambda: nn.Sequential(unit(1, 8), unit(8, 8), *head(8)),
    "fixed size": lambda: nn.Sequential(unit(1, 2), nn.Flatten(), nn.Linear(2 * 28 * 28, 10)),
    "flattening mlp": lambda: nn.Sequential(nn.Flatten(), *mlp(784)),
    "mlp": lambda: mlp(20),
    "sequence": lambda: nn.Sequential(nn.Conv1d(2, 8, 3), nn.Tanh(), nn.Conv1d(8, 8, 3)),
    "lazy": lambda: nn.Sequential(nn.LazyConv2d(8, 3), nn.ReLU(), nn.Flatten(), nn.LazyLinear(4)),
    "half precision": lambda: resnet(8, 1).half(),
    "frozen": lambda: resnet(8, 1).requires_grad_(False),
    "transformer": Transformer,
    "recurrent": Recurrent,
}


@pytest.mark.parametrize("name", MODELS)
def test_any_model_gets_a_score_that_ignores_its_weights(name, geometry):
    first, second = (geometry.measure(MODELS[name]()) for _ in range(2))
    assert first.status == "ok"
    assert abs(first.score) < 20
    assert first.score == second.score
    assert first.params > 0


@pytest.mark.parametrize(
    ("model", "features"),
    [(resnet, "input of 6"), (Transformer, "input of head"), (lambda: mlp(20), "input of 4")],
)
def test_the_features_are_the_input_of_the_last_layer(model, features, screen):
    assert screen.measure(model()).details["features"] == features


def test_the_order_of_batch_and_sequence_does_not_matter(screen):
    assert screen(Transformer(batch_first=False)) == pytest.approx(screen(Transformer()), abs=1e-3)


def test_blocks_and_features_can_be_named():
    details = Scorer(method="screen", blocks="2.*", features="2").measure(resnet()).details
    assert (details["blocks"], details["features"]) == (("2.0", "2.1"), "output of 2")
    with pytest.raises(InputError, match=r"no module named 'layer1'.*such as"):
        Scorer(method="screen", blocks=["layer1"])(resnet())


@pytest.mark.parametrize("kind", [iter, np.array])
def test_blocks_may_come_in_any_iterable(kind):
    assert Scorer(blocks=kind(["1.0", "2.0"])).protocol.blocks == ("1.0", "2.0")


def test_the_model_is_untouched_and_its_mode_does_not_matter(geometry):
    model, calls = resnet(8, 1), []
    model(torch.ones(2, 3, 8, 8))
    model[0].register_forward_hook(lambda *_: calls.append(1))
    before = copy.deepcopy(model.state_dict())
    assert geometry(model.train()) == geometry(model.eval()) == geometry(model.train())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(module.training for module in model.modules())
    assert sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules()) == 1
    assert not calls
    assert all(values.grad is None for values in model.parameters())


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize("source", [nn.utils, nn.utils.parametrizations])
@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_a_reparametrised_layer_scores_as_the_plain_one(source, name, screen):
    model = mlp(20)
    for layer in model[::2]:
        getattr(source, name)(layer)
    expected = model.eval()(torch.ones(2, 20))
    assert screen(model) == screen(mlp(20))
    assert torch.equal(model(torch.ones(2, 20)), expected)


def test_a_branch_whose_scale_starts_at_zero_is_not_dead(screen):
    zero, small = (nn.Sequential(unit(3, 8), Scaled(x), Scaled(x), *head(8)) for x in (0.0, 1e-5))
    assert screen(zero) == pytest.approx(screen(small), abs=1e-3)


@pytest.mark.parametrize(("kind", "gates"), [(nn.LSTM, 4), (nn.GRU, 3), (nn.RNN, 1)])
def test_recurrent_layers_are_counted_at_every_step(kind, gates, screen):
    result = screen.measure(Recurrent(kind))
    assert result.details["input_shape"] == (32, 5)
    assert result.flops == 32 * gates * 16 * (5 + 3 * 16) + 16 * 3


def test_models_that_cannot_be_probed_are_refused_with_the_cause(screen):
    with pytest.raises(InputError, match="meta device"):
        screen(mlp(20).to("meta"))


@pytest.mark.filterwarnings("ignore:.*shortcut.* not used")
def test_width_and_skip_paths_raise_the_score(screen):
    assert screen(resnet(32)) > screen(resnet(16)) > screen(resnet(8))
    assert screen(resnet(depth=6)) > screen(resnet(depth=6, has_skip=False))


def test_an_mlp_is_probed_with_the_users_vectors():
    vectors = np.random.default_rng(0).normal(size=(200, 20)), np.arange(200) % 3
    result = Scorer(dataset=vectors).measure(mlp(20))
    assert (result.params, result.flops) == (5699, 20 * 64 + 64 * 64 + 64 * 3)
    with pytest.raises(InputError, match=r"vectors of 20|shaped \(20,\)"):
        Scorer(dataset=vectors)(mlp(21))


def test_an_input_that_cannot_be_guessed_can_be_given(screen):
    model = nn.Sequential(unit(3, 2), nn.Flatten(), nn.Linear(2 * 10 * 12, 4))
    with pytest.raises(InputError, match="input_shape"):
        screen(model)
    assert Scorer(method="screen", input_shape=(3, 10, 12)).measure(model).status == "ok"


@pytest.mark.parametrize(("blocks", "least"), [("cells.*", 0.9), (None, 0.8)])
def test_xautodl_models_rank_as_their_strings_do(blocks, least, screen, xautodl_network):
    archs = get_space("nb201").all()[:25]
    fast = screen.score_many(archs)
    whole = Scorer(method="screen", blocks=blocks, image_size=16, jobs=1)
    assert spearmanr(whole.score_many(map(xautodl_network, archs)), fast).statistic > least


def test_dead_edges_and_cut_off_outputs_are_noticed_in_a_module(screen, xautodl_network):
    def measured(*names):
        return screen.measure(xautodl_network(get_space("nb201").parse(names)))

    plain = measured("none", "none", "none", "nor_conv_1x1", "none", "none")
    padded = measured("nor_conv_3x3", "none", "none", "nor_conv_1x1", "none", "nor_conv_3x3")
    assert padded.params > plain.params
    assert padded.score == pytest.approx(plain.score, abs=1e-3)
    assert measured("nor_conv_3x3", *["none"] * 5).status == "disconnected"


def test_latency_is_the_median_after_warm_up_for_one_sample_on_one_thread(monkeypatch):
    clock, calls = SimpleNamespace(now=0.0), []

    class Slow(nn.Linear):
        def forward(self, x):
            calls.append((len(x), self.training, torch.get_num_threads(), torch.is_grad_enabled()))
            clock.now += [9, 9, 0.004, 0.5, 0.005][len(calls) - 1]

    monkeypatch.setattr(probe, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    protocol = Scorer("mlp", example=torch.eye(8, 2), samples=4).protocol
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        subject = probe.ModuleProbe(lambda: Slow(2, 2), protocol, protocol.task)
        assert subject.latency_ms(runs=3, seconds=0.01) == pytest.approx(5)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert set(calls) == {(1, False, 1, False)}
    assert torch.equal(state, torch.get_rng_state())
