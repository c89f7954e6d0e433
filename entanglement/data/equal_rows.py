"""Rows that are equal, and whether chance explains it."""

import hashlib

import numpy as np

FEW_ROWS = 20
# The share of the copies that may be coincidences, and how many times as often rows may coincide
# as independent blocks of columns would make them.
FALSE_COPIES, DEPENDENCE = 0.05, 3
NEGLIGIBLE = 1e-12


def equal_row_groups(X: np.ndarray) -> np.ndarray:
    """A number for each row, in order of first appearance, which only equal rows share."""
    numbers: dict[bytes, int] = {}
    # Adding zero turns -0.0 into 0.0, which is the same number in other bytes.
    digests = (hashlib.sha256((row + 0).tobytes()).digest() for row in X)
    return np.fromiter((numbers.setdefault(digest, len(numbers)) for digest in digests), np.int64)


def distinct_rows(X: np.ndarray) -> np.ndarray:
    """The index of the first of each set of equal rows, in order. A row may be an image."""
    return np.unique(equal_row_groups(X), return_index=True)[1]


def equal_by_chance(X: np.ndarray, equal: np.ndarray) -> np.ndarray:
    """Whether each row has equals that independent samples would give, as in columns of few values.

    ``equal`` are the `equal_row_groups`. The number of a row's equals is tested against a Poisson
    distribution, with Benjamini and Hochberg's correction. Images are never equal by chance.
    """
    from scipy.special import gammainc

    _, firsts, sizes = np.unique(equal, return_index=True, return_counts=True)
    repeats = sizes > 1
    if X.ndim > 2 or not repeats.any() or len(firsts) == 1:
        return np.zeros(len(X), bool)
    distinct = X[firsts]
    if len(firsts) <= FEW_ROWS and len(np.unique(distinct)) <= max(len(firsts), 2 * X.shape[1]):
        return repeats[equal]
    expected = DEPENDENCE * _expected_equals(distinct, sizes)
    chances = np.where(repeats, gammainc((sizes - 1).clip(1), expected), 1)
    ranked = np.sort(chances)
    bounds = FALSE_COPIES * np.arange(1, len(sizes) + 1) / len(sizes)
    return (repeats & (chances > ranked[ranked <= bounds].max(initial=-1)))[equal]


def _expected_equals(distinct: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How often each row would occur, from how often its parts occur in the other rows.

    Neighbouring columns count as one while they have few joint values, so that the features of a
    category, or columns that go together, are not taken for independent.
    """
    others = sizes.sum() - sizes + 1

    def shares(codes: np.ndarray) -> np.ndarray:
        counts = np.bincount(codes, sizes)[codes]
        # A value that no other row has is as likely to recur as the block's values are.
        return (counts - sizes + np.average(counts > 1, weights=sizes)) / others

    expected, block = others.astype(float), np.zeros(len(sizes), np.int64)
    for column in distinct.T:
        codes = np.unique(column, return_inverse=True)[1]
        joint = np.unique(block * len(codes) + codes, return_inverse=True)[1]
        if joint.max() >= len(sizes) / 3:
            expected, joint = expected * shares(block), codes
            if expected[sizes > 1].max() < NEGLIGIBLE:
                break
        block = joint
    return expected * shares(block)
