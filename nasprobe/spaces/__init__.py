"""Search spaces."""

from typing import Any

from nasprobe.registry import resolve
from nasprobe.spaces.space import Space

SPACES = {
    "nb201": "nasprobe.spaces.nb201:NasBench201",
    "nb101": "nasprobe.spaces.nb101:NasBench101",
}


def get_space(space: Any) -> Space:
    return resolve(space, Space, SPACES)
