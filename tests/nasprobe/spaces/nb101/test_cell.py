import csv
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from nasprobe import InputError, Scorer, build
from nasprobe.inputs.tasks import TASKS
from nasprobe.networks.survey import count_size
from nasprobe.spaces.nb101.cell import EXAMPLE
from nasprobe.spaces.space import get_space

SPACE, TASK = get_space("nb101"), TASKS["cifar10"]
OPS = ["input", "conv3x3-bn-relu", "maxpool3x3", "output"]
MATRIX = [[0, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]]


def test_parameter_counts_equal_the_benchmark(data_dir):
    with (data_dir / "truth" / "nb101_sample.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    ratios = [
        SPACE.size(f"{row['ops']}:{row['edges']}", TASK)[0] / int(row["params"]) for row in rows
    ]
    # The table's vertex order is not always the original one, which moves an uneven channel split.
    assert sum(ratio != 1 for ratio in ratios) == 148
    assert max(abs(ratio - 1) for ratio in ratios) < 0.013


@pytest.mark.parametrize("arch", [EXAMPLE, "io:01", "i31m1o:01,02,04,15,23,25,35,45,05"])
def test_sizes_equal_those_of_the_built_network(arch):
    params, flops = SPACE.size(arch, TASK)
    assert count_size(build(arch, "nb101"), TASK) == (params, flops - TASK.classes)


def test_dead_vertices_do_not_change_the_score():
    scorer = Scorer("nb101", method="screen")
    assert SPACE.simplify("i13mo:02,24,03") == "i3o:01,12"
    assert scorer("i13mo:02,24,03") == scorer("i3o:01 12") > scorer("imo:01,12")
    assert scorer.measure("i3o:01").status == "disconnected"


def test_the_benchmarks_own_matrix_and_operations_are_read():
    spellings = [
        (MATRIX, OPS),
        [np.array(MATRIX, dtype=np.int8), np.array(OPS)],
        (np.array(MATRIX, dtype=bool), "i3mo"),
        (torch.tensor(MATRIX).float(), tuple(OPS)),
        SimpleNamespace(original_matrix=MATRIX, original_ops=OPS),
    ]
    assert {SPACE.parse(arch) for arch in spellings} == {"i3mo:01,02,13,23"}


@pytest.mark.parametrize("method", ["screen", "params"])
def test_renumbered_vertices_share_one_run(method):
    scorer = Scorer("nb101", method=method, jobs=1)
    first, second = scorer.score_many(["i31mo:01,03,12,24,34", "im31o:01,02,14,23,34"])
    assert (first, scorer.networks_run) == (second, 1)
    assert SPACE.simplify("i13mo:01,03,12,24,34") != SPACE.simplify("i31mo:01,03,12,24,34")


def test_an_uneven_split_of_channels_keeps_each_cells_own_size():
    cells = "i31mo:01,02,03,14,24,34", "im13o:01,02,03,14,24,34"
    assert SPACE.simplify(cells[0]) == SPACE.simplify(cells[1])
    results = Scorer("nb101", method="params", jobs=1).measure_many(cells)
    assert results[0].score == results[0].params != results[1].params == results[1].score


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        ("i3xo:01", "operations 'i3xo'.*3x3 max pool"),
        ("i3o:10", "edge '10'.*0 to 2"),
        ("i3o:03", "edge '03'"),
        ("i333333o:01", "at most 5"),
        ("i333o:01,02,03,04,12,13,14,23,24,34", "at most 9 live edges"),
        (7, "ops:edges"),
        ((MATRIX, OPS[:3]), "3 rows of 3 zeros and ones"),
        (([*MATRIX[:3], [0]], OPS), "4 rows of 4"),
        ((2 * np.array(MATRIX), OPS), "zeros and ones"),
        ((np.transpose(MATRIX), OPS), "the lower first"),
        ((MATRIX, ["input", "conv5x5", *OPS[2:]]), "'conv5x5'.*conv3x3-bn-relu"),
        ((OPS, MATRIX), "Unknown operation"),
    ],
)
def test_a_bad_cell_names_the_part(arch, message):
    with pytest.raises(InputError, match=message):
        SPACE.parse(arch)
