"""What makes a pass faster leaves its result alone."""

import pytest
import torch
from sklearn.datasets import load_digits
from spellings import Lambda
from torch import nn

from nasprobe import Scorer
from nasprobe.networks import shortcuts, trace
from nasprobe.networks.initialisation import kaiming_uniform

DIGITS = load_digits()
IMAGES = torch.tensor(DIGITS.images[:, None], dtype=torch.float32), torch.tensor(DIGITS.target)


def wide(*middle):
    layers = (nn.Conv2d(64, 64, kernel, padding=kernel // 2) for kernel in (1, 3, 1))
    rest = (part for layer in layers for part in (layer, nn.BatchNorm2d(64), nn.ReLU()))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    return nn.Sequential(nn.Conv2d(1, 64, 3, padding=1), nn.ReLU(), *middle, *rest, *head)


def zero_half(x):
    x.view(len(x), -1)[:, : x[0].numel() // 2] = 0
    return x


def winners(x):
    kept = torch.zeros_like(x)
    values, places = x.flatten(1).topk(1000)
    kept.flatten(1).scatter_(1, places, values)
    return kept


def through(view):
    return lambda: Lambda(lambda x: (view(y := x - 1).relu_(), y)[1])


def windows(x):
    return x.as_strided(x.shape, (x[0].numel(), 64, 8, 1))


def checked(x):
    assert x.is_contiguous()
    return x


MIDDLES = {
    "winners": lambda: Lambda(winners),
    "a write through reshape": through(lambda y: y.reshape(len(y), -1)),
    "a write through a slice": through(lambda y: y[:, :16].view(len(y), -1)),
    "a write to a copy": through(lambda y: y.movedim(1, 3).contiguous()),
    "strides": lambda: Lambda(windows),
    "a check": lambda: Lambda(checked),
    "plain": nn.Identity,
    "pooling": lambda: nn.MaxPool2d(3, 1, 1),
    "groups": lambda: nn.Conv2d(64, 64, 3, padding=1, groups=2),
    "transposed": lambda: nn.ConvTranspose2d(64, 64, 3, padding=1),
    "a view": lambda: Lambda(lambda x: x.view(len(x), -1).view(x.shape) * 2),
    "a write through a view": lambda: Lambda(zero_half),
    "dense": lambda: Lambda(lambda x, f: f(x.movedim(1, 3)).movedim(3, 1), nn.Linear(64, 64)),
}


@pytest.mark.parametrize("middle", MIDDLES)
def test_a_result_equals_that_of_the_plain_pass(middle, monkeypatch):
    def measured():
        result = Scorer(dataset=IMAGES, inits=1, jobs=1).measure(wide(MIDDLES[middle]()))
        terms = (result.details[name] for name in ("capacity", "mixing", "separation"))
        return result.flops, result.f_std, *terms

    fast = measured()
    monkeypatch.setattr(trace.Trace, "_faster", lambda self, name, args: args)
    assert fast == pytest.approx(measured(), abs=0.01)


@pytest.mark.parametrize("rank", [3, 4, 5])
@pytest.mark.parametrize("is_repeated", [False, True])
def test_a_product_of_weights_counts_once_for_each_sample(rank, is_repeated):
    def convolve(x, up, down):
        left = up.weight.expand(len(x), -1, -1) if is_repeated else up.weight[None]
        return nn.functional.conv2d(x, (left @ down.weight)[0].view(6, 1, 3, 3)).relu()

    model = Lambda(convolve, nn.Linear(rank, 6, bias=False), nn.Linear(9, rank, bias=False))
    flops = Scorer(dataset=IMAGES, method="flops").measure(model).flops
    assert flops == 6 * rank * 9 + 6 * 9 * 6 * 6


def test_experts_on_images_get_the_default_score():
    def routed(x, router, *experts):
        chosen, mixed = router(x.flatten(1)).argmax(1), x.new_zeros(len(x), 4, 8, 8)
        for number, expert in enumerate(experts):
            mixed[chosen == number] = expert(x[chosen == number]).relu()
        return mixed

    model = Lambda(routed, nn.Linear(64, 3), *(nn.Conv2d(1, 4, 3, padding=1) for _ in range(3)))
    assert Scorer(dataset=IMAGES, jobs=1).measure(model).status == "ok"


def test_a_sketched_layer_keeps_the_scale_of_its_output():
    inputs = torch.randn(512, 256, generator=torch.Generator().manual_seed(0))
    weight = kaiming_uniform((300, 256), 1.0, 0, 0, "any").T
    narrow, part = shortcuts.sketched((inputs, weight), 1)
    assert narrow.shape == (512, shortcuts.RANK)
    assert 0.9 < (narrow @ part).std() / (inputs @ weight).std() < 1.1


@pytest.mark.parametrize("method", ["screen", "geometry"])
@pytest.mark.parametrize("dataset", [IMAGES, IMAGES[0]], ids=["labels", "none"])
def test_a_call_gives_the_score_of_the_full_result(method, dataset):
    scorer, model = Scorer("convnet", dataset, method=method, jobs=1), wide()
    for network in (model, "plain-w16-g2-n2-d1-k3-s1-pool-mean-h0"):
        score, result = scorer(network), scorer.measure(network)
        assert score == result.score == scorer(network)
        assert {"isotropy", "size"} <= result.details.keys()
        assert "channel_volume" in result.readings
