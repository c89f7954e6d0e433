"""Data whose entanglement, intrinsic dimension and extrinsic dimension are set independently."""

import numpy as np

Samples = tuple[np.ndarray, np.ndarray]


def spirals(count: int, level: float, generator: np.random.Generator) -> Samples:
    """Two arms in the unit square, each the negative of the other, turning by ``level * pi``."""

    def arm(fraction: np.ndarray) -> np.ndarray:
        angle = fraction * level * np.pi
        return np.column_stack([angle * np.cos(angle), angle * np.sin(angle)])

    y = generator.integers(2, size=count)
    points = arm(generator.random(count)) * (1 - 2 * y)[:, None]
    extent = np.abs(arm(np.linspace(0, 1, 4097))).max(axis=0)
    return np.clip((points / extent + 1) / 2, 0, 1), y


def steps(count: int, level: float, generator: np.random.Generator) -> Samples:
    """Uniform points in the unit square, split in half by a staircase with ``level`` treads."""
    points = generator.random((count, 2))
    height = (np.floor(points[:, 0] * level) + 0.5) / level
    return points, (points[:, 1] > height).astype(np.int64)


def embed(
    points: np.ndarray, uniform: int, zeros: int, generator: np.random.Generator
) -> np.ndarray:
    """Append ``uniform`` random columns (intrinsic) and ``zeros`` (extrinsic), then rotate.

    Embed training and test points in one call, so that they share the rotation.
    """
    count = len(points)
    padded = np.hstack([points, generator.random((count, uniform)), np.zeros((count, zeros))])
    rotation, triangle = np.linalg.qr(generator.normal(size=(padded.shape[1],) * 2))
    return padded @ (rotation * np.sign(np.diag(triangle)))  # the signs make it Haar-uniform


def add_image_dimensions(
    images: np.ndarray, dimensions: int, generator: np.random.Generator
) -> np.ndarray:
    """Add uniform noise on [0, 1] to one random set of ``dimensions`` values of every image.

    A value is one channel of one pixel. The sums are not clipped, so none is lost on white.
    """
    flat = images.reshape(len(images), -1).copy()
    chosen = generator.permutation(flat.shape[1])[:dimensions]
    flat[:, chosen] += generator.random((len(flat), dimensions), dtype=np.float32)
    return flat.reshape(images.shape)
