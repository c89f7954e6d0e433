"""Time `screen` and `geometry` on plain modules against stock NASWOT, all on one thread.

Usage: python benchmarks/module_speed.py [FAMILY ... | memory]
Each family gives the network in the middle of five, by parameters, at its real input size.
"""

import itertools
import multiprocessing
import resource
import statistics
import sys
import time

import numpy as np
import psutil
import torch
from families import FAMILIES
from reference import print_table
from torch import nn

from nasprobe import Scorer
from nasprobe.inputs.batches import tensors_in
from nasprobe.networks.operations import EagerMode, described, multiply_adds

METHODS = "screen", "geometry"
ACTIVATIONS = nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Hardswish, nn.Tanh, nn.Sigmoid
NAMED = {"resnet18": "zoo_imagenet", "resnet56_cifar10": "zoo_cifar10"}
TWELVE = (
    *("nb201", "nb101", "accel_nasbench", "transnas_micro", "transnas_macro", "darts_surrogate"),
    *("graph2nn_mlp", "vitbench_pit", "nasbench_nlp", "zoo_cifar10", "zoo_imagenet", "resnet18"),
)
FOR_CIFAR = "macro", "resnet56_cifar10", "darts_surrogate"
MANY_MODULES = 10_000


def stock_naswot(model: nn.Module, inputs: torch.Tensor) -> None:
    """A hook on each activation, and one forward pass of 64 inputs without gradients."""
    kernel = torch.zeros(len(inputs), len(inputs))

    def count_agreements(module: nn.Module, arguments: tuple, output: torch.Tensor) -> None:
        active = (arguments[0].reshape(len(inputs), -1) > 0).float()
        kernel.add_(active @ active.T + (1 - active) @ (1 - active).T)

    watched = [layer for layer in model.modules() if isinstance(layer, ACTIVATIONS)]
    hooks = [layer.register_forward_hook(count_agreements) for layer in watched]
    with torch.no_grad():
        model(inputs)
    torch.linalg.slogdet(kernel)
    for hook in hooks:
        hook.remove()


def seconds(function) -> float:
    """The median of three calls, or one call that takes long."""
    times = []
    while len(times) < 3 and sum(times) < 3:
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return statistics.median(times)


class Products(EagerMode):
    """Adds up the time and the multiply-adds of convolutions, matrix products and attention."""

    seconds = count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        start = time.process_time()
        result = op(*args, **kwargs or {})
        elapsed = time.process_time() - start
        if count := multiply_adds(described(op).name, args, next(tensors_in(result), None)):
            self.seconds, self.count = self.seconds + elapsed, self.count + count
        return result


def uncached(scorer: Scorer, call, model: nn.Module) -> None:
    scorer._cache.clear()
    call(scorer, model)


def timed(scorer: Scorer, model: nn.Module) -> tuple[float, float, float, float]:
    """The seconds of a call and of `measure`, and the products' share of a call and their rate."""
    scorer(model)  # fits the images, once for all candidates
    call = seconds(lambda: uncached(scorer, Scorer.__call__, model))
    with Products() as products:
        uncached(scorer, Scorer.__call__, model)
    whole = seconds(lambda: uncached(scorer, Scorer.measure, model))
    return call, whole, products.seconds / call, products.count / products.seconds


def best_rate() -> float:
    """Multiply-adds a second. Which of torch's two libraries is faster depends on the processor."""
    square, maps, kernel = map(torch.randn, [(1024, 1024), (8, 128, 34, 34), (128, 128, 3, 3)])
    maps = maps.to(memory_format=torch.channels_last)
    return max(
        len(square) ** 3 / seconds(lambda: square @ square),
        len(maps) * 32**2 * kernel.numel() / seconds(lambda: torch.conv2d(maps, kernel)),
    )


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(name: str) -> tuple[float, list[float], list[tuple[float, float]], float]:
    """The baseline's time, our ratios to it, the products' shares of time and rate, and memory."""
    torch.set_num_threads(1)
    family = FAMILIES[NAMED.get(name, name)]
    archs = [name] if name in NAMED else family.sample().arch[:5]
    sizes = {arch: sum(p.numel() for p in family.build(arch).parameters()) for arch in archs}
    model = family.build(sorted(sizes, key=sizes.get)[len(sizes) // 2])
    options = {"dataset": "cifar10", "input_shape": family.input_shape, "jobs": 1}
    calls, measures, in_products, rates = zip(
        *(timed(Scorer(method=method, **options), model) for method in METHODS), strict=True
    )
    shares = list(zip(in_products, np.divide(rates, best_rate()), strict=True))
    peak, shape = peak_gb(), (64, *family.input_shape)
    inputs = torch.randint(family.vocabulary, shape) if family.vocabulary else torch.randn(shape)
    stock = seconds(lambda: stock_naswot(model, inputs))
    return stock, [stock / elapsed for elapsed in calls + measures], shares, peak


def times(names: list[str]) -> None:
    rows, ratios, shares = [], {}, []
    for name in names or dict.fromkeys([*TWELVE, *FOR_CIFAR, "fcnet"]):
        with multiprocessing.get_context("fork").Pool(1) as alone:  # for its own peak of memory
            stock, ratios[name], share, peak = alone.apply(measure, [name])
        shares += [share] * (name in TWELVE or bool(names))
        rows.append([name, f"{stock:.3g} s", *map(as_ratio, ratios[name]), f"{peak:.2f} GB"])
        print(*rows[-1], file=sys.stderr)
    groups = {"mean": names} if names else {"the twelve": TWELVE, "for CIFAR-10": FOR_CIFAR}
    for title, members in groups.items():
        means = map(statistics.geometric_mean, zip(*map(ratios.get, members), strict=True))
        rows.append([f"**{title}**", "", *(f"**{as_ratio(mean)}**" for mean in means), ""])
    columns = *(f"`{name}`" for name in METHODS), *(f"`{name}`, `measure`" for name in METHODS)
    print_table(["network", "stock NASWOT", *columns, "peak memory"], rows)
    for method, (of_time, of_rate) in zip(METHODS, np.mean(shares, 0), strict=True):
        print(f"{method}: products are {of_time:.0%} of the time, at {of_rate:.0%} of the rate")


def as_ratio(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2g}x"


def memory() -> None:
    """As the default score goes through a generator of different modules."""

    def modules():
        for number, widths in enumerate(itertools.product(range(4, 104), repeat=2), 1):
            if not number % (MANY_MODULES // 10):
                print(f"{number:,} modules: {psutil.Process().memory_info().rss / 1e9:.3f} GB")
            yield nn.Sequential(nn.Linear(8, widths[0]), nn.ReLU(), nn.Linear(*widths))

    X = torch.randn(64, 8, generator=torch.Generator().manual_seed(0))
    Scorer(dataset=(X, X[:, 0] > 0), jobs=1).score_many(modules())


if __name__ == "__main__":
    memory() if sys.argv[1:] == ["memory"] else times(sys.argv[1:])
