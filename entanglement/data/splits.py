"""Keeping copies of one sample from landing on both sides of a split."""

import hashlib

import numpy as np


def equal_row_groups(X: np.ndarray) -> np.ndarray:
    """A number for each row, in order of first appearance, which only equal rows share."""
    numbers: dict[bytes, int] = {}
    # Adding zero turns -0.0 into 0.0, which is the same number in other bytes.
    digests = (hashlib.sha256((row + 0).tobytes()).digest() for row in X)
    return np.fromiter((numbers.setdefault(each, len(numbers)) for each in digests), np.int64)


def distinct_rows(X: np.ndarray) -> np.ndarray:
    """The index of the first of each set of equal rows, in order. A row may be an image."""
    return np.unique(equal_row_groups(X), return_index=True)[1]
