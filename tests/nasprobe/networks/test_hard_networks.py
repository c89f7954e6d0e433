"""Networks that hide their work: quantised, routed, sparse, packed, spectral and compiled ones."""

import math

import numpy as np
import pytest
import torch
from spellings import Lambda
from torch import nn
from torch.nn.utils import rnn

from nasprobe import InputError, Scorer, Space

pytestmark = pytest.mark.filterwarnings("error::nasprobe.result.NetworkWarning")
EXPERTS, WIDTH, HIDDEN = 8, 16, 32
ONE_ROUTE = WIDTH * EXPERTS + 2 * WIDTH * HIDDEN


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def measured(model, example, method="screen", **options):
    return Scorer(method=method, example=example, jobs=1, **options).measure(model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ["screen", "flops", "naswot"])
@pytest.mark.parametrize("first", [nn.Linear(16, 32), nn.GRUCell(16, 32)])
def test_a_quantised_model_is_refused_by_that_name(first, method):
    model = nn.Sequential(first, nn.ReLU(), nn.Linear(32, 4))
    quantised = torch.ao.quantization.quantize_dynamic(model, {type(first)})
    with pytest.raises(InputError, match="quantised"):
        measured(quantised, noise(8, 16), method)


def expert():
    return nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, WIDTH))


def by_mask(x, router, *experts):
    chosen, y = router(x).argmax(-1), torch.zeros_like(x)
    for number, part in enumerate(experts):
        if (mask := chosen == number).any():
            y[mask] = part(x[mask])
    return y


def by_index(x, router, *experts, top=1):
    rows = x.flatten(0, -2)
    (gates, chosen), y = router(rows).softmax(-1).topk(top), torch.zeros_like(rows)
    for number, part in enumerate(experts):
        taken, place = torch.where(chosen == number)
        y.index_add_(0, taken, part(rows[taken]) * gates[taken, place, None])
    return y.view_as(x)


def by_sample(x, router, *experts):
    return torch.cat([experts[int(router(row).max(-1).indices)](row) for row in x.split(1)])


def mixture(run, experts=EXPERTS):
    return Lambda(run, nn.Linear(WIDTH, experts), *(expert() for _ in range(experts)))


@pytest.mark.parametrize(
    ("run", "shape", "flops"),
    [
        (by_mask, (), ONE_ROUTE),
        (by_index, (), ONE_ROUTE),
        (by_sample, (), ONE_ROUTE),
        (by_index, (6,), 6 * ONE_ROUTE),
        (lambda *parts: by_index(*parts, top=2), (), ONE_ROUTE + 2 * WIDTH * HIDDEN),
    ],
)
def test_every_expert_counts_and_the_cost_is_that_of_one_route(run, shape, flops):
    example = noise(64, *shape, WIDTH)
    results = [measured(mixture(run), example, "geometry", seed=seed) for seed in range(3)]
    assert {result.flops for result in results} == {flops}
    typical = math.sqrt(np.mean([result.score_se**2 for result in results]))
    assert np.std([result.score for result in results]) <= 2.5 * typical + 1e-9
    assert measured(mixture(run, 4), example).score < results[0].score - 0.1
    space = Space.from_choices(lambda task, n: mixture(run, n), {"n": [EXPERTS]})
    task = Scorer(example=example).protocol.data.tasks[0]
    assert space.size("n=8", task)[1] == flops


def test_experts_whose_weights_are_gathered_count_as_separate_ones_do():
    class Gathered(nn.Module):
        def __init__(self):
            super().__init__()
            self.router = nn.Linear(WIDTH, EXPERTS)
            self.up = nn.Parameter(noise(EXPERTS, WIDTH, HIDDEN))
            self.down = nn.Parameter(noise(EXPERTS, HIDDEN, WIDTH))

        def forward(self, x):
            chosen = self.router(x).argmax(-1)
            return ((x[:, None] @ self.up[chosen]).relu() @ self.down[chosen])[:, 0]

    gathered, apart = (measured(m, noise(64, WIDTH)) for m in (Gathered(), mixture(by_mask)))
    assert gathered.flops == ONE_ROUTE
    assert gathered.score == pytest.approx(apart.score, abs=0.1)


NODES = 20
RING = torch.stack([torch.arange(NODES), torch.arange(NODES).roll(1)])
DENSE = torch.eye(NODES).index_put((*RING,), torch.tensor(1.0))


class Graph(nn.Module):
    def __init__(self, spread, graph):
        super().__init__()
        self.spread, self.first, self.last = spread, nn.Linear(6, 16), nn.Linear(16, 3)
        self.register_buffer("graph", graph)

    def forward(self, x, graph=None):
        graph = self.graph if graph is None else graph
        return self.last(self.spread(graph, self.first(x)).relu())


def sparse_product(graph, x):
    columns = x.movedim(-2, 0)
    return torch.sparse.mm(graph, columns.flatten(1)).view(columns.shape).movedim(0, -2)


def along_edges(edges, x):
    return torch.zeros_like(x).index_add_(-2, edges[1], x.index_select(-2, edges[0]))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("spread", "form"),
    [(sparse_product, layout) for layout in (torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr)]
    + [(along_edges, lambda dense: dense.nonzero().T)],
)
def test_a_fixed_graph_counts_by_its_edges(spread, form):
    flops = NODES * (6 * 16 + 16 * 3) + 2 * NODES * 16
    result = measured(Graph(spread, form(DENSE)), noise(8, NODES, 6), "geometry")
    assert result.flops == flops
    assert result.score == pytest.approx(
        measured(Graph(torch.matmul, DENSE), noise(8, NODES, 6)).score
    )
    # The rows of one graph are its nodes, and can't be run apart. Some of them are equal.
    nodes = noise(NODES, 6).index_fill(0, torch.arange(3), 1)
    for model, example in (
        (Graph(spread, form(DENSE)), nodes),
        (Graph(spread, None), (nodes, form(DENSE))),
    ):
        whole = measured(model, example, "geometry")
        assert (whole.status, whole.flops) == ("ok", flops / NODES)
        assert len(Scorer(example=example).layers(model, keep_weights=True)) == 2


class Packed(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.head = how, nn.Linear(16, 3)
        self.lstm = nn.LSTM(6, 16, 2, batch_first=True)

    def forward(self, x, lengths):
        if self.how is None:
            return self.head(self.lstm(x)[0].mean(1))
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=self.how)
        return self.head(rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0].mean(1))


@pytest.mark.parametrize("method", ["screen", "geometry"])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_packed_lstm_scores_as_a_plain_one(is_sorted, method):
    example = noise(64, 12, 6), torch.full((64,), 12)
    packed, plain = (measured(Packed(how), example, method) for how in (is_sorted, None))
    assert (packed.score, packed.flops) == (pytest.approx(plain.score), plain.flops)


def test_a_fourier_layer_counts_its_transforms_and_its_complex_weights():
    class Spectral(nn.Module):
        def __init__(self, modes):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(8, 8, modes, dtype=torch.cfloat))

        def forward(self, x):
            low = torch.fft.rfft(x)[..., : self.weight.shape[2]]
            return torch.fft.irfft(torch.einsum("bim,iom->bom", low, self.weight), 32).relu()

    few, many = (measured(Spectral(modes), noise(8, 8, 32)) for modes in (4, 16))
    assert few.flops == 2 * 8 * 32 * 5 + 4 * 8 * 8 * 4
    assert many.score > few.score + 0.5


@pytest.mark.filterwarnings("ignore:flex_attention called without", "ignore::DeprecationWarning")
@pytest.mark.parametrize("method", ["screen", "geometry"])
def test_flex_attention_and_compiled_parts_are_read_as_they_were_written(method):
    from torch.nn.attention.flex_attention import flex_attention

    def never(graph, inputs):
        pytest.fail("It was compiled.")

    def network(attend, wrap=lambda part: part):
        def run(x, qkv, feed):
            q, k, v = qkv(x).unflatten(2, (3, 2, 16)).permute(2, 0, 3, 1, 4)
            return feed(attend(q, k, v).transpose(1, 2).flatten(2))

        return Lambda(run, nn.Linear(8, 96), wrap(nn.Sequential(nn.Linear(32, 8), nn.GELU())))

    stock = nn.functional.scaled_dot_product_attention
    models = (
        network(stock),
        network(flex_attention),
        network(torch.compile(flex_attention, backend=never)),
        network(stock, lambda part: torch.compile(part, backend=never)),
    )
    expected, *others = (measured(model, noise(16, 12, 8), method, samples=16) for model in models)
    for result in others:
        assert (result.score, result.flops) == (
            pytest.approx(expected.score, abs=1e-3),
            expected.flops,
        )


def test_a_model_that_adapts_to_a_small_input_is_put_back():
    class Windowed(nn.Conv2d):
        window = 32

        def forward(self, x):
            self.window = min(self.window, x.shape[2])
            assert x.shape[2] == self.window == 32
            return super().forward(x).relu()

    assert Scorer(jobs=1).measure(Windowed(3, 4, 3)).status == "ok"


def test_grouped_experts_count_as_separate_ones_do():
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    configs = (
        transformers.MixtralConfig(**sizes, **heads, experts_implementation=how)
        for how in (None, "eager")
    )
    ids = noise(8, 16).abs().mul(10).long()
    grouped, apart = (measured(transformers.MixtralModel(config), ids) for config in configs)
    assert (grouped.score, grouped.flops) == (pytest.approx(apart.score, abs=0.02), apart.flops)


def test_values_that_an_extension_writes_unseen_are_followed():
    def copied(x):
        y = torch.empty_like(x)
        y.numpy()[:] = x.numpy()
        return y * 1

    def network(middle):
        return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), middle, nn.Linear(8, 8), nn.ReLU())

    hidden, plain = (measured(network(m), noise(8, 6)) for m in (Lambda(copied), nn.Identity()))
    assert hidden.score == plain.score
