"""Turning pictures into pixel arrays of one size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from entanglement.common.errors import InputError


def pixels(picture: Any, size: int | None) -> np.ndarray:
    """A Pillow image as ``(H, W, 1 or 3)``, from 0 to 255: upright, opaque and ``size`` square.

    Images deeper than 8 bits come as float32, which keeps their precision.
    """
    from PIL import Image, ImageOps

    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):
        white = 255 if picture.mode == "F" else 65535
        picture = Image.fromarray(np.asarray(picture, dtype=np.float32) / np.float32(white / 255))
    else:
        mode = "L" if is_grey(picture) else "RGB"
        if picture.has_transparency_data:
            paper = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(paper, picture.convert("RGBA"))
        picture = picture.convert(mode)
    return np.atleast_3d(np.asarray(picture) if size is None else _fit(picture, size))


def is_grey(picture: Any) -> bool:
    return picture.mode.startswith(("1", "I", "F")) or picture.mode in ("L", "LA")


def resized(image: np.ndarray, size: int) -> np.ndarray:
    """The central square of an ``(H, W, C)`` array, at ``size``."""
    if image.shape[:2] == (size, size):
        return image
    from PIL import Image

    planes = np.moveaxis(image if image.dtype == np.uint8 else image.astype(np.float32), -1, 0)
    return np.stack([_fit(Image.fromarray(plane), size) for plane in planes], axis=-1)


def stack_samples(name: str, samples: Sequence[np.ndarray]) -> np.ndarray:
    """One array of all samples. Grey images among colour ones get three equal channels."""
    shapes = sorted({sample.shape for sample in samples})
    if not shapes:
        raise InputError(f"{name} is empty: it gave no samples.")
    largest = shapes[-1]
    if len(shapes) > 1 and (len(largest) != 3 or shapes != [(*largest[:2], 1), largest]):
        raise InputError(
            f"The samples of {name} differ in shape, from {shapes[0]} to {largest}. "
            "Make them all one size; for images, pass image_size."
        )
    return np.stack([np.broadcast_to(sample, largest) for sample in samples])


def _fit(picture: Any, size: int) -> np.ndarray:
    from PIL import Image, ImageOps

    return np.asarray(ImageOps.fit(picture, (size, size), Image.Resampling.BILINEAR))
