import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import entropy, spearmanr
from torch import nn
from torch.autograd.functional import jacobian

from nasprobe import InputError, Method, Scorer
from nasprobe.methods import passes, synflow
from nasprobe.methods.aznas import PARTS, likely_blocks
from nasprobe.networks.copying import private_copy
from nasprobe.networks.initialisation import generator
from nasprobe.networks.probe import ModuleProbe

BASELINES = "naswot", "synflow", "zico", "aznas", "swap", "snip", "jacov", "meco", "near"


class Residual(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, inputs):
        return inputs + self.layer(inputs.relu())


def small_convnet():
    return nn.Sequential(
        *(nn.Conv2d(3, 6, 3), nn.ReLU(), nn.Conv2d(6, 8, 3), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)),
    )


def small_mlp():
    return nn.Sequential(nn.Linear(12, 40), nn.ReLU(), nn.Linear(40, 2, bias=False))


def as_probed(scorer, model):
    """The model at its first initialisation, and the inputs that the scorer gives it."""
    probe = ModuleProbe(lambda: private_copy(model), scorer.protocol)
    samples = probe.samples()
    probe.network.initialise(0)
    return probe.network, samples, scorer.protocol.labels()


def test_naswot_equals_its_definition():
    scorer = Scorer(method="naswot", samples=8)
    network, inputs, _ = as_probed(scorer, small_mlp())
    codes = (network.model[0](inputs) > 0).double()
    expected = torch.logdet(codes @ codes.T + (1 - codes) @ (1 - codes).T)
    assert scorer(small_mlp()) == pytest.approx(expected.item())


def test_synflow_equals_depth_times_the_weight_of_all_paths():
    scorer = Scorer(method="synflow")
    first, _, second = as_probed(scorer, small_mlp())[0].initialise(0, 1 / math.sqrt(3))
    paths = (second.weight.abs() @ first.weight.abs()).sum().item()
    assert scorer(small_mlp()) == pytest.approx(2 * paths)


def test_zico_equals_its_definition():
    scorer = Scorer(method="zico", samples=16)
    network, inputs, labels = as_probed(scorer, small_mlp())
    weights = network.model[0].weight, network.model[2].weight
    losses = nn.functional.cross_entropy(network.model(inputs), labels, reduction="none")
    halves = [torch.autograd.grad(h.mean(), weights, retain_graph=True) for h in losses.chunk(2)]
    expected = sum(
        ((a.abs() + b.abs()) / (a - b).abs())[a != b].sum().log().item()
        for a, b in zip(*halves, strict=True)
    )
    assert scorer(small_mlp()) == pytest.approx(expected, rel=1e-3)


def test_aznas_ranks_a_pool_and_has_no_single_score():
    scorer = Scorer(method="aznas", samples=4, task="ImageNet16-120")
    identity = ["none"] * 3 + ["skip_connect"] + ["none"] * 2
    *working, cut_off = scorer.measure_many([6111, 1, identity, ["none"] * 6])
    table = pd.DataFrame([result.to_dict() for result in working])
    parts = table[["expressivity", "progressivity", "trainability", "complexity"]]
    ranks = parts.rank(na_option="top")
    assert ranks.trainability[2] == ranks.complexity[2] == 1
    np.testing.assert_allclose(table.score, np.log(ranks / 3).sum(axis=1))
    assert table.score.idxmax() == 0
    assert cut_off.score < table.score.min()
    with pytest.raises(InputError, match="score_many"):
        scorer(6111)


@pytest.mark.parametrize("name", ["naswot", "synflow"])
def test_baselines_agree_with_the_published_scores(name, data_dir):
    published = pd.read_csv(data_dir / "truth" / "nb201_published_scores.csv")[name][:24]
    scorer = Scorer(dataset="cifar10", data_dir=data_dir, method=name, samples=16, jobs=1)
    assert spearmanr(scorer.score_many(range(24)), published).statistic > 0.95


def test_swap_counts_distinct_patterns():
    scorer = Scorer(method="swap", samples=7, input_shape=(3, 8, 8))
    network, inputs, _ = as_probed(scorer, small_convnet())
    units = torch.cat([network.model[:end](inputs).flatten(1) for end in (2, 4)], 1)
    patterns = {tuple(column) for column in (units > 0).T.tolist()}
    assert 20 < scorer(small_convnet()) == len(patterns) < units.shape[1]


@pytest.mark.parametrize("part_values", [passes.PART_VALUES, 1], ids=["whole", "in parts"])
def test_snip_and_jacov_equal_their_definitions(part_values, monkeypatch):
    monkeypatch.setattr(passes, "PART_VALUES", part_values)
    snip, jacov = (Scorer(method=m, samples=20, input_shape=(3, 8, 8)) for m in ("snip", "jacov"))
    network, inputs, labels = as_probed(snip, small_convnet())
    model = network.model
    nn.functional.cross_entropy(model(inputs), labels).backward()
    expected = sum((model[n].weight * model[n].weight.grad).abs().sum().item() for n in (0, 2, 6))
    assert snip(small_convnet()) == pytest.approx(expected, rel=1e-4)

    gradients = (jacobian(lambda one: model(one[None]).sum(), one) for one in inputs)
    rows = np.array([gradient.flatten().numpy() for gradient in gradients])
    values = np.linalg.eigvalsh(np.corrcoef(rows)) + 1e-5
    assert jacov(small_convnet()) == pytest.approx(-np.sum(np.log(values) + 1 / values), rel=1e-4)


def test_meco_equals_its_definition():
    scorer = Scorer(method="meco", input_shape=(3, 12, 12))
    network, inputs, _ = as_probed(scorer, small_convnet())
    maps = (network.model[:end](inputs)[0].detach().flatten(1).numpy() for end in (1, 2, 3, 4))
    expected = sum(
        np.linalg.eigvalsh(np.corrcoef(output)).min() for output in maps if output.std(1).all()
    )
    assert 0 < scorer(small_convnet()) == pytest.approx(expected, rel=1e-3)


def effective_rank(matrix):
    return np.exp(entropy(np.linalg.svd(matrix.detach().numpy(), compute_uv=False)))


@pytest.mark.parametrize("width", [64, 128, 512])
def test_near_gives_each_layer_a_square_matrix(width):
    model = nn.Sequential(nn.Linear(600, width), nn.LayerNorm(width), nn.ReLU())
    scorer = Scorer(method="near", example=torch.randn(1024, 600))
    network, inputs, _ = as_probed(scorer, model)
    expected = sum(effective_rank(network.model[:end](inputs[:width])) for end in (1, 2, 3))
    assert 2 * width < scorer(model) == pytest.approx(expected, rel=1e-4)


def test_near_is_not_capped_by_its_default_samples():
    def score(width):
        return Scorer(method="near")(nn.Sequential(nn.Linear(768, width), nn.ReLU()))

    assert score(512) > 4 * score(64)


def test_near_reads_whole_columns_of_an_image_and_its_norms():
    model = nn.Sequential(nn.Conv2d(3, 12, 3), nn.BatchNorm2d(12), nn.ReLU(inplace=True))
    scorer = Scorer(method="near", input_shape=(3, 8, 3), samples=4)
    network, inputs, _ = as_probed(scorer, model)
    columns = (network.model[:end](inputs).transpose(1, 3).flatten(0, 2) for end in (1, 2, 3))
    ranks = [[effective_rank(rows[at : at + 12]) for at in (0, 6, 12)] for rows in columns]
    assert np.isclose(scorer(model), np.add.outer(np.add.outer(*ranks[:2]), ranks[2])).any()


class Passing(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.unused = function, nn.ReLU()

    def forward(self, inputs):
        return self.function(inputs)


@pytest.mark.parametrize(
    ("function", "is_identity"),
    [
        (lambda x: x, True),
        (lambda x: x + 0 * x.relu(), True),
        (lambda x: x.clone() + 1, True),
        (lambda x: x + x, False),
    ],
)
def test_aznas_knows_an_identity_by_its_gradient(function, is_identity):
    model = nn.Sequential(nn.Linear(4, 6), Passing(function), Passing(function), nn.Linear(6, 2))
    result, _ = Scorer(method="aznas", jobs=1).measure_many([model, model])
    assert (result.details["trainability"] is None) == is_identity


@pytest.mark.parametrize("count", [5, 32])
def test_aznas_equals_its_definition(count):
    def model():
        blocks = (Residual(nn.Linear(6, 6, bias=False)) for _ in range(2))
        return nn.Sequential(nn.Linear(4, 6, bias=False), *blocks)

    source = generator(0, 0, "aznas")
    shapes = (6, 4), (6, 6), (6, 6)
    stem, *weights = (torch.randn(s, generator=source).numpy() * (2 / s[1]) ** 0.5 for s in shapes)
    outputs, signals = [torch.randn(count, 4, generator=source).numpy() @ stem.T], []
    for weight in weights:
        signs = torch.randint(2, (count, 6), generator=source).numpy() * 2 - 1
        sent = signs + (signs @ weight) * (outputs[-1] > 0)
        largest = np.linalg.norm(sent.T @ signs / count, 2)
        signals.append(2 - largest - 1 / largest)
        outputs.append(outputs[-1] + outputs[-1].clip(0) @ weight.T)
    entropies = [entropy(np.linalg.eigvalsh(np.cov(output.T)).clip(0)) for output in outputs]
    expected = sum(entropies), np.diff(entropies).min(), np.mean(signals), 24 + 2 * 36
    result, _ = Scorer(method="aznas", samples=count, jobs=1).measure_many([model(), model()])
    assert [result.details[part] for part in PARTS] == pytest.approx(expected, rel=1e-3)


def test_aznas_keeps_its_values_of_version_1_on_cells():
    scorer = Scorer(method="aznas", samples=4, task="ImageNet16-120", jobs=1)
    details = scorer.measure_many([["skip_connect"] * 6] * 2)[0].details
    expected = 39.16595, -0.367806, -6.337110, 1_953_280
    assert [details[part] for part in PARTS] == pytest.approx(expected, rel=1e-4)


def test_blocks_are_found_inside_stages_or_are_the_weight_layers():
    def stage():
        pairs = (nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)) for _ in range(2))
        return Residual(nn.Sequential(*map(Residual, pairs)))

    blocks = likely_blocks(nn.Sequential(nn.Linear(4, 4), stage(), stage()))
    assert list(blocks) == ["1.layer.0", "1.layer.1", "2.layer.0", "2.layer.1"]
    assert list(likely_blocks(small_convnet())) == ["2"]


def chain(depth, wrap=lambda layer: layer):
    return nn.Sequential(*(wrap(nn.Linear(128, 128, bias=False)) for _ in range(depth)))


@pytest.mark.parametrize("is_residual", [False, True])
def test_synflow_past_the_range_of_floats_is_the_logarithm_of_its_definition(is_residual):
    depth, scorer = 450, Scorer(method="synflow")
    model = chain(depth, Residual) if is_residual else chain(depth)
    initialised = as_probed(scorer, model)[0].initialise(0, 1 / math.sqrt(3))
    flow, counted, logarithm = np.ones(128), np.zeros(128), 0.0  # counted: by the paths' lengths
    for weight in (values.detach().abs().double().numpy() for values in initialised.parameters()):
        counted = is_residual * counted + weight @ (counted + flow)
        flow = is_residual * flow + weight @ flow
        logarithm += math.log(scale := flow.max())
        flow, counted = flow / scale, counted / scale
    excess = logarithm + math.log(counted.sum()) - math.log(synflow.KNEE)
    assert excess > 50
    assert scorer(model) / synflow.KNEE == pytest.approx(1 + excess, abs=1e-3)


def test_synflow_ranks_deeper_higher_on_any_depth():
    scores = Scorer(method="synflow", jobs=1).score_many([chain(n) for n in (390, 400, 550)])
    assert 0 < scores[0] < synflow.KNEE < scores[1] < scores[2] < math.inf


class QuickGelu(nn.Module):
    def forward(self, inputs):
        return inputs * torch.sigmoid(1.702 * inputs)


@pytest.mark.parametrize("name", ["naswot", "swap"])
def test_a_rectifier_written_by_hand_switches_as_relu_does(name):
    model = small_mlp()
    model[1] = QuickGelu()
    assert Scorer(method=name)(model) == Scorer(method=name)(small_mlp())


class Broken(nn.Module):
    def __init__(self, least_samples):
        super().__init__()
        self.body, self.least_samples = small_convnet(), least_samples

    def forward(self, images):
        return self.body(images) * (math.nan if len(images) >= self.least_samples else 1)


@pytest.mark.parametrize("name", BASELINES)
def test_a_model_that_returns_nan_gets_a_status(name):
    scorer = Scorer(method=name, samples=16, input_shape=(3, 8, 8), jobs=1)
    late = Broken(1 if name == "synflow" else 8)  # fine on the few samples that it is tried on
    good, *broken = scorer.measure_many([small_convnet(), Broken(1), late])
    assert [result.status for result in (good, *broken)] == ["ok", "not_finite", "not_finite"]
    assert all(result.score < good.score for result in broken)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(30, 8), nn.Linear(8, 3)
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)

    def forward(self, input_ids, attention_mask=None):
        tokens = self.encoder(self.embedding(input_ids))
        mask = 1 if attention_mask is None else attention_mask[..., None]
        return self.head((tokens * mask).mean(1))


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.images, self.vectors = small_convnet(), nn.Linear(4, 5)

    def forward(self, images, vectors):
        return self.images(images) + self.vectors(vectors)


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_take_token_ids_dicts_and_tuples(name):
    source = torch.Generator().manual_seed(0)
    ids = torch.randint(30, (16, 20), generator=source)
    pair = torch.randn(16, 3, 8, 8, generator=source), torch.randn(16, 4, generator=source)
    masked = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    scores = []
    for example, model in (ids, Text()), (masked, Text()), (pair, TwoInputs()):
        scorer = Scorer(method=name, example=example, samples=16, jobs=1)
        result = scorer.measure_many([model] * (1 + scorer.method.needs_pool))[0]
        assert result.status == "ok"
        assert result.score > -900
        scores.append(result.details.get("expressivity", result.score))
    if name != "near":  # which of the samples come first depends on the whole example
        assert scores[0] == pytest.approx(scores[1], rel=0.05)


def test_one_output_is_read_as_the_log_odds_of_a_second_class():
    labels = torch.arange(64) % 2
    data = torch.randn(64, 6, generator=torch.Generator().manual_seed(0)), labels

    class Binary(Method):
        name = "binary"

        def score(self, model, inputs, labels):
            nn.functional.binary_cross_entropy_with_logits(
                model(inputs)[:, 0], labels.float()
            ).backward()
            return (model.weight * model.weight.grad).abs().sum().item()

    snip, expected = (Scorer(dataset=data, method=m)(nn.Linear(6, 1)) for m in ("snip", Binary()))
    assert snip == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("naswot", "ReLU"),
        ("swap", "ReLU"),
        ("meco", "positions"),
    ],
)
def test_a_model_outside_the_definition_is_refused(name, cause):
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        Scorer(method=name)(nn.Sequential(nn.Linear(12, 4), nn.Tanh(), nn.Linear(4, 1)))


def test_synflow_takes_an_in_place_activation_after_a_norm():
    def model(in_place):
        layers = nn.Conv2d(3, 4, 1), nn.ReLU(), nn.BatchNorm2d(4), nn.ReLU(in_place)
        return nn.Sequential(*layers, nn.Conv2d(4, 4, 1))

    scorer = Scorer(method="synflow")
    assert scorer(model(True)) == scorer(model(False)) > 0
