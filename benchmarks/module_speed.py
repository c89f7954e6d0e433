"""Time `screen` and `geometry` on plain modules against stock NASWOT, all on one thread.

Usage: python benchmarks/module_speed.py [FAMILY ...]
Each family gives the network in the middle of five, by parameters, at its real input size.
"""

import multiprocessing
import resource
import statistics
import sys
import time

import torch
from families import FAMILIES
from reference import print_table
from torch import nn

from nasprobe import Scorer

METHODS = "screen", "geometry"
ACTIVATIONS = nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Hardswish, nn.Tanh, nn.Sigmoid
RESNET = "resnet18"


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


def uncached(scorer: Scorer, model: nn.Module) -> None:
    scorer._cache.clear()
    scorer(model)


def measure(name: str) -> list:
    torch.set_num_threads(1)
    family = FAMILIES["zoo_imagenet" if name == RESNET else name]
    archs = [RESNET] if name == RESNET else family.sample().arch[:5]
    sizes = {arch: sum(p.numel() for p in family.build(arch).parameters()) for arch in archs}
    arch = sorted(sizes, key=sizes.get)[len(sizes) // 2]
    model, ours = family.build(arch), []
    for method in METHODS:
        scorer = Scorer(dataset="cifar10", method=method, input_shape=family.input_shape, jobs=1)
        scorer(model)  # fits the images, once for all candidates
        ours.append(seconds(lambda scorer=scorer: uncached(scorer, model)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    shape = 64, *family.input_shape
    inputs = torch.randint(family.vocabulary, shape) if family.vocabulary else torch.randn(shape)
    return [seconds(lambda: stock_naswot(model, inputs)), *ours, peak, 1 + 12 * sizes[arch] / 1e9]


if __name__ == "__main__":
    rows, ratios = [], []
    for name in sys.argv[1:] or [*FAMILIES, RESNET]:
        with multiprocessing.get_context("fork").Pool(1) as alone:  # for its own peak of memory
            stock, *ours, peak, allowed = alone.apply(measure, [name])
        ratios.append([stock / seconds for seconds in ours])
        faster = (f"{ratio:.1f}x" for ratio in ratios[-1])
        rows.append([name, f"{stock:.2f} s", *faster, f"{peak:.2f} of {allowed:.2f} GB"])
        print(*rows[-1], file=sys.stderr)
    means = (
        f"**{statistics.geometric_mean(column):.1f}x**" for column in zip(*ratios, strict=True)
    )
    header = ["network", "stock NASWOT", "`screen`", "`geometry`", "peak memory"]
    print_table(header, [*rows, ["**geometric mean**", "", *means, ""]])
