"""Every weight counts wherever it is used, and what can't be read is named."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from nasprobe import InputError, Scorer
from nasprobe.result import NetworkWarning

pytestmark = pytest.mark.filterwarnings("error::nasprobe.result.NetworkWarning")


class Custom(nn.Module):
    """``run(self, *inputs)`` is its forward pass, over the parts that it is given."""

    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.run(self, *inputs)


def matrix(*shape):
    return nn.Parameter(torch.randn(shape))


def noise(*shape):
    return torch.randn(16, *shape, generator=torch.Generator().manual_seed(0))


def measured(model, example):
    return Scorer(method="screen", example=example).measure(model)


def stepped(self, x):
    state, outputs = None, []
    for step in x.unbind(1):
        state = self.cell(step, state)
        outputs.append(state[0] if isinstance(state, tuple) else state)
    return self.head(outputs[-1])


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (
            nn.Sequential(nn.Conv2d(4, 8, 3, 2, groups=2), nn.ConvTranspose2d(8, 6, 4, 2)),
            (4, 9, 12),
        ),
        (nn.Sequential(nn.Conv2d(3, 8, 3, 4), nn.ReLU(), nn.Conv2d(8, 8, 1)), (3, 96, 80)),
        (nn.Sequential(nn.Conv1d(6, 8, 5, dilation=2), nn.Linear(24, 7)), (6, 32)),
        (nn.Conv3d(2, 4, 3), (2, 6, 7, 8)),
        (nn.TransformerEncoderLayer(16, 2, 24, batch_first=True), (9, 16)),
        (Custom(lambda s, x: torch.einsum("btc,dc->btd", x, s.w), w=matrix(6, 12)), (9, 12)),
        (Custom(lambda s, x: s.w @ x, w=matrix(6, 9)), (9, 12)),
        (Custom(lambda s, x: x @ (s.w * (s.w > 0)), w=matrix(12, 6)), (12,)),
    ],
    ids=["grouped", "large", "series", "volume", "attention", "einsum", "left", "masked"],
)
def test_multiply_adds_equal_those_of_torchs_counter(model, shape):
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(noise(*shape)[:1])
    assert measured(model, noise(*shape)).flops == counter.get_total_flops() // 2


def test_attention_counts_the_products_between_tokens():
    attention = nn.MultiheadAttention(16, 2, batch_first=True)
    model = Custom(lambda s, queries, keys: s.attention(queries, keys, keys), attention=attention)
    assert measured(model, (noise(10, 16), noise(100, 16))).flops == 88_320


@pytest.mark.parametrize(("cell", "gates"), [(nn.LSTMCell, 4), (nn.GRUCell, 3), (nn.RNNCell, 1)])
def test_cells_are_counted_at_every_step(cell, gates):
    model = Custom(stepped, cell=cell(4, 20), head=nn.Linear(20, 4))
    assert measured(model, noise(10, 4)).flops == 10 * gates * 20 * (4 + 20) + 80


def test_a_sequence_first_lstm_scores_as_a_batch_first_one():
    parts = {"head": nn.Linear(16, 3)}
    first = Custom(
        lambda s, x: s.head(s.lstm(x)[0][:, -1]), lstm=nn.LSTM(6, 16, 2, batch_first=True), **parts
    )
    second = Custom(
        lambda s, x: s.head(s.lstm(x.transpose(0, 1))[0][-1]), lstm=nn.LSTM(6, 16, 2), **parts
    )
    scorer = Scorer(example=noise(12, 6), samples=16)
    assert scorer(second) == pytest.approx(scorer(first), abs=1e-3)


def test_projections_by_addmm_all_count():
    def run(self, ids):
        x = self.embed(ids).flatten(0, 1)
        for weight in self.weights:
            x = x + torch.addmm(self.shift, x, weight).relu()
        return x.unflatten(0, ids.shape)

    def model(depth):
        weights = nn.ParameterList(matrix(16, 16) for _ in range(depth))
        return Custom(run, embed=nn.Embedding(50, 16), weights=weights, shift=matrix(16))

    ids = noise(9).abs().mul(10).long()
    shallow, deep = (measured(model(depth), ids) for depth in (2, 4))
    assert (shallow.flops, deep.flops) == (2 * 9 * 256, 4 * 9 * 256)
    assert deep.score > shallow.score


def scaled(width, depth, scale=1e-6):
    def block():
        branch = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()
        )
        gamma = nn.Parameter(torch.full((width, 1, 1), scale))
        return Custom(lambda s, x: x + s.gamma * s.branch(x), branch=branch, gamma=gamma)

    return nn.Sequential(nn.Conv2d(3, width, 3, 2), *(block() for _ in range(depth)))


def test_blocks_behind_a_small_scale_are_read_in_full(screen):
    assert screen(scaled(8, 2)) == screen(scaled(8, 2, 0.0)) == screen(scaled(8, 2, 1.0))
    assert screen(scaled(8, 2)) + 0.2 < min(screen(scaled(8, 4)), screen(scaled(16, 2)))


def without_gradients(self, x):
    with torch.no_grad():
        x = self.body(x)
    return self.head(x)


@pytest.mark.parametrize(
    "run",
    [
        without_gradients,
        lambda s, x: s.head(s.body(x).detach()),
        lambda s, x: s.head(checkpoint(s.body, x, use_reentrant=False)),
        lambda s, x: s.head(torch.from_numpy(s.body(x).numpy())),
    ],
    ids=["no_grad", "detached", "checkpoint", "numpy"],
)
def test_a_backbone_counts_however_it_is_run(run, screen):
    parts = {"body": scaled(8, 2).requires_grad_(False), "head": nn.Conv2d(8, 4, 1)}
    assert screen(Custom(run, **parts)) == screen(Custom(lambda s, x: s.head(s.body(x)), **parts))


def test_lazy_and_integer_parameters_get_a_score(screen):
    body = nn.Sequential(nn.LazyConv2d(8, 3), nn.LazyBatchNorm2d(), nn.ReLU(), nn.Conv2d(8, 8, 3))
    order = nn.Parameter(torch.arange(8).flip(0), requires_grad=False)
    model = Custom(
        lambda s, x: s.body(x)[:, s.order], body=body, order=order, idle=nn.LazyLinear(3)
    )
    result = screen.measure(model)
    assert (result.status, result.params) == ("ok", 8 * 28 + 16 + 8 * 73 + 8)
    assert nn.parameter.is_lazy(body[0].weight)


def test_what_is_not_read_is_named_with_its_share():
    def run(self, x):
        return self.head(torch.cdist(x, self.centres))

    model = Custom(run, centres=matrix(10, 5), head=nn.Linear(10, 2, False), spare=matrix(6, 5))
    with pytest.warns(NetworkWarning) as caught:
        measured(model, noise(5))
    unused, unread = (str(warning.message) for warning in caught)
    assert "30.0% of the parameters (spare) are not used" in unused
    assert "50.0% of the parameters (centres) are used by" in unread


@pytest.mark.parametrize("features", [None, "body"])
@pytest.mark.parametrize("method", ["screen", "naswot", "zico", "f_mean"])
def test_a_model_that_returns_nan_says_so(method, features):
    model = Custom(lambda s, x: s.body(x) * torch.nan, body=scaled(4, 1))
    result = Scorer(method=method, features=features).measure(model)
    assert (result.status, result.score) == ("not_finite", -999)


SHARED = nn.Sequential(nn.Conv2d(3, 4, 3), nn.InstanceNorm2d(4, track_running_stats=True))


class ThroughGlobal(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = SHARED

    def forward(self, x):
        return SHARED(x)


@pytest.mark.parametrize("method", ["geometry", "zico"])
def test_a_forward_that_names_the_model_runs_the_copy(method):
    closed, calls = Custom(None, body=SHARED), []
    closed.forward = lambda x: closed.body(x)
    before = {name: values.clone() for name, values in SHARED.state_dict().items()}
    scorer = Scorer(method=method, samples=8, inits=1)
    with (
        SHARED[0].register_forward_hook(lambda *_: calls.append("forward")),
        SHARED[0].register_full_backward_pre_hook(lambda *_: calls.append("backward")),
    ):
        expected = scorer(Custom(lambda s, x: s.body(x), body=SHARED))
        assert scorer(closed) == scorer(ThroughGlobal()) == expected
    assert not calls
    torch.testing.assert_close(SHARED.state_dict(), before, rtol=0, atol=0)


def test_a_model_that_cannot_be_told_from_its_copy_is_refused(screen):
    holder = {"body": SHARED}
    with pytest.raises(InputError, match="through self"):
        screen(Custom(lambda s, x: holder["body"](x), body=SHARED))
    assert SHARED[1].num_batches_tracked == SHARED[1].running_mean.abs().sum() == 0


def test_a_model_that_draws_from_numpy_leaves_its_state(screen):
    model = Custom(lambda s, x: s.body(x) + np.random.rand(), body=scaled(4, 1))  # noqa: NPY002
    before = np.random.get_state()  # noqa: NPY002
    assert screen(model) == screen(model)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_an_output_that_ignores_the_input_is_disconnected(screen):
    model = Custom(lambda s, x: s.body(x * torch.zeros(1)), body=scaled(4, 1))
    assert screen.measure(model).status == "disconnected"


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_gradients_pass_through_a_reentrant_checkpoint():
    parts = {"stem": nn.Conv2d(3, 3, 1), "body": scaled(4, 1, 1.0)}
    plain = Custom(lambda s, x: s.body(s.stem(x)), **parts)
    saving = Custom(lambda s, x: checkpoint(s.body, s.stem(x), use_reentrant=True), **parts)
    scorer = Scorer(method="zico", samples=8)
    assert scorer(saving) == scorer(plain)
