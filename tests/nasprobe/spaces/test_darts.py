"""DARTS genotypes as others write and count them."""

import csv
from collections import namedtuple

import numpy as np
import pytest
from torch import nn

from nasprobe import InputError, Task, build
from nasprobe.spaces.space import get_space

CIFAR = Task("cifar10", 10, 32)
Genotype = namedtuple("Genotype", "normal normal_concat reduce reduce_concat")
SEP, DIL, SKIP, MAX = "sep_conv_3x3", "dil_conv_3x3", "skip_connect", "max_pool_3x3"
DARTS_V2 = Genotype(
    [(SEP, 0), (SEP, 1), (SEP, 0), (SEP, 1), (SEP, 1), (SKIP, 0), (SKIP, 0), (DIL, 2)],
    [2, 3, 4, 5],
    [(MAX, 0), (MAX, 1), (SKIP, 2), (MAX, 1), (MAX, 0), (SKIP, 2), (SKIP, 2), (MAX, 1)],
    [2, 3, 4, 5],
)
TEXT = (
    "sep3~0 sep3~1 sep3~0 sep3~1 sep3~1 skip~0 skip~0 dil3~2 | "
    "max3~0 max3~1 skip~2 max3~1 max3~0 skip~2 skip~2 max3~1"
)


def rows_of(path):
    with path.open() as stream:
        return list(csv.DictReader(stream))


def test_darts_has_the_parameters_of_nas_bench_301(data_dir):
    """The table leaves out the scales and shifts of the edges' batch norms."""
    space, rows = get_space("darts"), rows_of(data_dir / "truth/darts_surrogate.csv")
    assert [space.parse(row["arch"]) for row in rows] == [row["arch"] for row in rows]
    for row in rows[::150]:
        modules = build(row["arch"], "darts").named_modules()
        norms = [m for name, m in modules if ".edges." in name and isinstance(m, nn.BatchNorm2d)]
        left_out = sum(2 * norm.num_features for norm in norms)
        assert space.size(row["arch"], CIFAR)[0] - left_out == int(row["params"])


def test_the_papers_network_has_its_3_3_million_parameters():
    assert round(get_space("darts").size(f"{DARTS_V2}-c36-l20", CIFAR)[0], -5) == 3_300_000


@pytest.mark.parametrize(
    "arch",
    [
        DARTS_V2,
        repr(DARTS_V2),
        repr(DARTS_V2._asdict()),
        DARTS_V2._replace(normal_concat=range(2, 6), reduce_concat=range(2, 6)),
        DARTS_V2._replace(normal=[(np.str_(op), np.int64(n)) for op, n in DARTS_V2.normal]),
        DARTS_V2._replace(normal=[DARTS_V2.normal[at : at + 2] for at in range(0, 8, 2)]),
        TEXT.replace("sep3", SEP),
        f"{TEXT}-c32-l8",
    ],
)
def test_every_form_of_a_genotype_is_read(arch):
    assert get_space("darts").parse(arch) == TEXT


def test_the_order_of_a_nodes_edges_does_not_matter():
    space = get_space("darts")
    swapped = TEXT.replace("skip~0 dil3~2", "dil3~2 skip~0")
    rewired = TEXT.replace("skip~0 dil3~2", "skip~2 dil3~0")
    assert space.simplify(TEXT) == space.simplify(swapped) != space.simplify(rewired)
    assert space.simplify(f"{TEXT}-c16-l8") == space.simplify(TEXT) + "-c16-l8"


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        (TEXT.replace("dil3", "dil7"), "normal_5b_op 'dil7' .* skip, avg3"),
        (TEXT.replace("max3~0 max3~1", "max3~0 max3~2"), "reduce_2b_from '2' .* 0, 1\\."),
        (TEXT.replace(" dil3~2", ""), "normal cell needs 8 edges"),
        (TEXT.replace("dil3~2", "dil3"), "edge 'dil3' of the normal cell"),
        (DARTS_V2._replace(reduce_concat=[4, 5]), "reduce_concat must be"),
        (f"{TEXT}-c33", "Unknown width '33'"),
        (6111, "not a DARTS genotype"),
        *((text, "genotype|edge") for text in ("", " ", "-", "-c32-l8", -1)),
        pytest.param("normal=[('skip', " + "9" * 5000, "genotype|edge", id="a huge number"),
    ],
)
def test_a_wrong_genotype_is_explained(arch, message):
    with pytest.raises(InputError, match=message):
        get_space("darts").parse(arch)
