import csv
import itertools

import numpy as np
import pytest
import torch

from nasprobe import InputError, Scorer, Task, build
from nasprobe.inputs.tasks import TASKS
from nasprobe.networks.survey import count_size
from nasprobe.spaces.nb201 import cell
from nasprobe.spaces.nb201.cell import without_dead_edges
from nasprobe.spaces.space import get_space

SPACE = get_space("nb201")
BEST = cell.to_text(cell.parse(6111))
POOLING = np.random.default_rng(0).random((3, 3))
NAMES = ["nor_conv_3x3"] * 3 + ["skip_connect", "nor_conv_3x3", "nor_conv_1x1"]


def test_indices_and_sizes_equal_the_benchmark(data_dir):
    with (data_dir / "truth" / "nb201.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert [row["arch"] for row in rows] == list(SPACE.all())
    sizes = [SPACE.size(row["arch"], TASKS["cifar10"]) for row in rows]
    expected = [(1e6 * float(row["params_m"]), 1e6 * float(row["flops_m"])) for row in rows]
    np.testing.assert_allclose(sizes, expected, rtol=0, atol=1)


@pytest.mark.parametrize("task", [*TASKS.values(), Task("grey", 3, 28, 1)], ids=repr)
def test_sizes_equal_those_of_the_built_network(task, xautodl_network):
    for index in range(0, 15625, 2500):
        arch = SPACE.parse(index)
        params, flops = SPACE.size(arch, task)
        # The benchmark counts the classifier's additions of its bias too.
        assert count_size(build(arch, task=task), task) == (
            params,
            flops - task.classes,
        )
        if task.channels == 3:
            assert sum(map(torch.numel, xautodl_network(arch, task.classes).parameters())) == params


def test_dead_edges_leave_the_known_number_of_cells():
    assert len({without_dead_edges(edges) for edges in cell.all_cells().values()}) == 9445
    simplified = [SPACE.simplify(arch) for arch in SPACE.all()]
    assert simplified.count(None) == 341
    assert len(set(simplified) - {None}) == 5073
    assert all(SPACE.simplify(arch) == arch for arch in set(simplified) - {None})


def output_of(names, weights):
    """The cell on a vector, with a matrix for pooling and a nonlinear map for each convolution."""
    nodes, weights = [np.arange(1.0, 4), *np.zeros((3, 3))], iter(weights)
    for (source, target), name in zip(cell.EDGES, names, strict=True):
        if name in cell.KERNELS:
            nodes[target] += np.sin(next(weights) * cell.KERNELS[name] * nodes[source])
        elif name != cell.NONE:
            nodes[target] += nodes[source] if name == cell.SKIP else POOLING @ nodes[source]
    return nodes[3]


def test_cells_that_share_a_run_compute_the_same_for_some_order_of_their_weights():
    for live in {without_dead_edges(edges) for edges in cell.all_cells().values()}:
        simplest = SPACE.simplify(cell.to_text(live))
        if simplest and cell.parse(simplest) != live:
            weights = np.sqrt([2, 3, 5, 7, 11])[: sum(name in cell.KERNELS for name in live)]
            expected = output_of(cell.parse(simplest), weights)
            orders = itertools.permutations(weights)
            assert any(abs(output_of(live, order) - expected).max() < 1e-9 for order in orders), (
                live
            )


def test_swapped_middle_nodes_are_one_network_under_every_method():
    for into_1, into_2, direct, from_1, from_2 in itertools.product(cell.OPERATIONS, repeat=5):
        one = SPACE.parse([into_1, into_2, "none", direct, from_1, from_2])
        other = SPACE.parse([into_2, into_1, "none", direct, from_2, from_1])
        assert SPACE.simplify(one) == SPACE.simplify(other)
        assert SPACE.canonical(one) == SPACE.canonical(other)
    for method in ("screen", "naswot"):
        scorer = Scorer(method=method, samples=4, jobs=1)
        first, second = scorer.measure_many(["3x3 1x1 - skip pool -", "1x1 3x3 - skip - pool"])
        assert (first.score, scorer.networks_run) == (second.score, 1)
        assert first.index != second.index


def test_a_convolution_that_is_used_twice_is_not_two_convolutions():
    twice, doubled, two = ("3x3 - skip - skip skip", "3x3 3x3 - - skip skip", "3x3 - - 3x3 skip -")
    assert SPACE.simplify(twice) != SPACE.simplify(doubled) == SPACE.simplify(two)


def test_every_spelling_gives_the_same_cell():
    from xautodl.models import CellStructure

    spellings = [
        *(6111, "6111", " 6111 ", np.int64(6111), torch.tensor(6111)),
        *(NAMES, tuple(NAMES), np.array(NAMES), ",".join(NAMES), " ".join(NAMES)),
        *(
            SPACE.short_name(BEST),
            BEST,
            BEST.replace("+", " + "),
            CellStructure.str2structure(BEST),
        ),
        BEST.replace("skip_connect~0|nor_conv_3x3~1", "nor_conv_3x3~1|skip_connect~0"),
    ]
    assert {SPACE.parse(arch) for arch in spellings} == {BEST}


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        (BEST.replace("skip_connect", "skp"), "'skp' on edge 0-3.*none, skip_connect, nor_conv"),
        (NAMES[:5], "6 edges, but .* has 5"),
        (BEST.removesuffix("nor_conv_1x1~2|"), "6 edges, but .* has 5"),
        (BEST.replace("~2", "~3"), "Node 3 .* 0, 1, 3"),
        (BEST + "avg_pool_3x3|", "'avg_pool_3x3' in .* is not an edge"),
        (BEST.replace("skip_connect", "none skip_connect"), "'none' in .* is not an edge"),
        ("i3o:01,12", "the space nb101"),
        ({"-", *cell.OPERATIONS}, "not a NAS-Bench-201 cell"),
        (np.zeros((6, 5)), "Unknown operation"),
        (-1, "-1 is out of range.* 0 to 15624"),
        (15625, "15625 is out of range.* 0 to 15624"),
        (True, "not a NAS-Bench-201 cell"),
        (1.5, "not a NAS-Bench-201 cell"),
        (None, "not a NAS-Bench-201 cell"),
    ],
)
def test_a_bad_cell_names_the_part_and_the_choices(arch, message):
    with pytest.raises(InputError, match=message):
        SPACE.parse(arch)
