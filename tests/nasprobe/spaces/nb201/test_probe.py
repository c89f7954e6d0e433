import dataclasses
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from nasprobe import Scorer, Task, build
from nasprobe.networks.network import Network
from nasprobe.networks.probe import ModuleProbe
from nasprobe.spaces.nb201 import cell
from nasprobe.spaces.nb201.cell import without_dead_edges
from nasprobe.spaces.nb201.probe import (
    MAPS_HELD,
    Bank,
    CellProbe,
    batch_norm_at_once,
    cells_that_fit,
    kernels,
)
from nasprobe.spaces.space import get_space

SPACE = get_space("nb201")
SPREAD = [SPACE.parse(index) for index in (0, 1, 2, 3, 11, 284, 857, 6111, 9930, 15624)]
LIVE = [without_dead_edges(cell.parse(arch)) for arch in SPREAD]


def protocol_of(**options):
    return Scorer(samples=6, **options).protocol


def convolutions(model):
    return [module for module in model.modules() if isinstance(module, nn.Conv2d)]


def places(arch):
    """The bank's name for each convolution, in the order that both networks define them."""
    edges = [
        f"{a}-{b}" for (a, b), op in zip(cell.EDGES, cell.parse(arch), strict=True) if "conv" in op
    ]
    yield "stem"
    for block in range(15):
        if block in (5, 10):
            yield from (f"{part} {block // 5}" for part in ("first", "second", "shortcut"))
        yield from (f"cell {block} edge {edge}" for edge in edges)


def with_bank_weights(model, arch, bank):
    for layer, place in zip(convolutions(model), places(arch), strict=True):
        layer.weight.data = kernels(bank, place, tuple(layer.weight.shape)).contiguous()
    return model


@pytest.mark.parametrize("batch_norm", ["batch", "running"])
@pytest.mark.parametrize("task", ["cifar10", "ImageNet16-120"])
def test_features_equal_xautodl(batch_norm, task, xautodl_network):
    protocol = protocol_of(batch_norm=batch_norm, task=task)
    (images,) = protocol.batches(protocol.task)
    for arch in SPREAD[:: 1 if task == "cifar10" else 3]:
        bank = Bank(0, range(2, 3))
        reference = with_bank_weights(xautodl_network(arch), arch, bank)
        module = with_bank_weights(build(arch), arch, bank)
        with torch.no_grad():
            expected = reference.train(batch_norm == "batch")(images)[0]
            module.train(batch_norm == "batch").classifier = nn.Identity()
            live = without_dead_edges(cell.parse(arch))
            fast = CellProbe([live], protocol).features(range(2, 3), True)
            for features in (module(images), fast[0, 0]):
                assert (features - expected).norm() < 2e-3 * expected.norm(), arch


@pytest.mark.parametrize("arch", [SPREAD[0], SPREAD[1], SPREAD[7], "pool skip 3x3 1x1 skip pool"])
def test_the_fast_probe_equals_the_general_path_on_equal_weights(arch, monkeypatch):
    def initialise(network, number, *_, **__):
        return with_bank_weights(network.model, arch, Bank(0, range(number, number + 1)))

    monkeypatch.setattr(Network, "initialise", initialise)
    task = Task("small", 10, 16)
    protocol = protocol_of(task=task, blocks=[f"blocks.{place}" for place in range(5)])
    general = ModuleProbe(lambda: build(arch), protocol, task)
    fast = CellProbe([without_dead_edges(cell.parse(arch))], protocol)
    close = {"atol": 1e-3, "rtol": 0, "check_dtype": False}
    torch.testing.assert_close(fast.blocks(range(2)), general.blocks(range(2)), **close)
    features = [probe.features(range(2), True) for probe in (fast, general)]
    torch.testing.assert_close(*features, **close | {"atol": 5e-3})


@pytest.mark.parametrize(("free", "cells"), [(100, 105), (0, 5), (-5, 1)])
def test_a_group_on_a_gpu_is_as_large_as_its_free_memory_allows(free, cells, monkeypatch):
    stem = SimpleNamespace(is_cuda=True, device="cuda:1", nbytes=1000)
    for name, count in (("memory_reserved", 7), ("memory_allocated", 2)):
        monkeypatch.setattr(torch.cuda, name, lambda gpu, count=count: count * MAPS_HELD * 1000)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (free * MAPS_HELD * 1000, 10**12))
    assert cells_that_fit(stem) == cells


def test_cells_and_inits_run_together_equal_those_run_alone(monkeypatch):
    """This is the code that a GPU runs: many cells, grouped inits, and one BatchNorm for all."""
    protocol = protocol_of()
    alone = [[CellProbe([one], protocol), range(init, init + 1)] for one in LIVE for init in (0, 1)]
    features = torch.cat([probe.features(inits, False)[0] for probe, inits in alone])
    blocks = torch.cat([torch.stack(probe.blocks(inits), -1)[0] for probe, inits in alone])

    monkeypatch.setattr("nasprobe.spaces.nb201.probe.batch_norm", batch_norm_at_once)
    monkeypatch.setattr("nasprobe.spaces.nb201.probe.cells_that_fit", lambda stem: 4)
    together = CellProbe(LIVE, dataclasses.replace(protocol))
    close = {"atol": 5e-3, "rtol": 0}
    torch.testing.assert_close(together.features(range(2), False).flatten(0, 1), features, **close)
    grouped = torch.stack(together.blocks(range(2)), -1).flatten(0, 1)
    torch.testing.assert_close(grouped, blocks, **close)


def test_a_full_batch_of_128_equals_xautodl(xautodl_network):
    protocol = Scorer(samples=128).protocol
    reference = with_bank_weights(xautodl_network(SPREAD[0]), SPREAD[0], Bank(0, range(1)))
    with torch.no_grad():
        expected = reference(*protocol.batches(protocol.task))[0]
    features = SPACE.fast_probe(SPREAD[:1], protocol).features(range(1), True)[0, 0]
    assert (features - expected).norm() < 2e-3 * expected.norm()


def test_weights_are_kaiming_uniform_and_differ_by_initialisation_place_and_seed():
    bank = Bank(0, range(2))
    first, second = kernels(bank, "a", (64, 64, 3, 3)).chunk(2)
    bound = (6 / (64 * 9)) ** 0.5
    assert first.abs().max().item() == pytest.approx(bound, rel=1e-3)
    assert first.std().item() == pytest.approx(bound / 3**0.5, rel=0.02)
    elsewhere = kernels(bank, "b", (64, 64, 3, 3))[:64]
    reseeded = kernels(dataclasses.replace(bank, seed=1), "a", (64, 64, 3, 3))[:64]
    assert not any(torch.equal(first, other) for other in (second, elsewhere, reseeded))
