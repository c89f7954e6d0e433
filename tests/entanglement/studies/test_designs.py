import math
from dataclasses import replace

import pytest

from entanglement import InputError
from entanglement.studies.designs import PAPER_DESIGNS


def test_the_papers_grids():
    assert [len(design.runs) for design in PAPER_DESIGNS.values()][:2] == [605, 605]
    assert len(replace(PAPER_DESIGNS["images"], extrinsic=(3072,)).runs) == 27


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "step", "levels": (1.5,)}, "must be whole"),
        ({"kind": "step"}, "intrinsic dimension must be .* at least 2"),
        ({"kind": "images"}, "share of images kept"),
        ({"levels": (math.nan,)}, "above 0"),
        ({"extrinsic": (10**6,)}, "at most 1,000"),
        ({"max_size": 10**9}, "max-size must be at most"),
    ],
)
def test_bad_designs(change, message):
    with pytest.raises(InputError, match=message):
        replace(PAPER_DESIGNS["spiral"], **{"levels": (1.0, 2.0)} | change)
