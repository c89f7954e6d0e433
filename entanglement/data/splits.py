"""Keeping copies of one sample from landing on both sides of a split."""

import hashlib

import numpy as np


def distinct_rows(X: np.ndarray) -> np.ndarray:
    """The index of the first of each set of equal rows, in order. A row may be an image."""
    first: dict[bytes, int] = {}
    for index, row in enumerate(X):
        # Adding zero turns -0.0 into 0.0, which is the same number in other bytes.
        first.setdefault(hashlib.sha256((row + 0).tobytes()).digest(), index)
    return np.fromiter(first.values(), dtype=np.int64, count=len(first))
