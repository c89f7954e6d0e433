"""Turning pictures into pixel arrays of one size."""

import statistics
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from entanglement.common.errors import InputError

# The largest images of one size that are kept as they are, and the side that others get.
MOST_KEPT_PIXELS = 256 * 256
LARGEST_DEFAULT_SIZE = 64
EXIF_ORIENTATION = 0x0112
# Pillow's numbers for the flip or turn that undoes each EXIF orientation.
UPRIGHTING: dict[int, Any] = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}


def default_size(name: str, sides: Collection[tuple[int, ...]]) -> tuple[int | None, list[str]]:
    """The side to resize images of these heights and widths to, if any, and a warning."""
    height, width = next(iter(sides))
    is_mixed = len(set(sides)) > 1
    if not is_mixed and height * width <= MOST_KEPT_PIXELS:
        return None, []
    size = min(LARGEST_DEFAULT_SIZE, statistics.median_low(map(min, sides)))
    return size, [
        f"The images in {name} {'differ in size' if is_mixed else f'are {width} x {height}'}, so "
        f"the central square of each was resized to {size} x {size}. --image-size sets the side."
    ]


def orientation(picture: Any) -> int:
    """The EXIF orientation that is yet to be applied: 5 to 8 swap the sides."""
    from PIL import Image

    with warnings.catch_warnings(action="ignore"), suppress(Exception):  # damaged EXIF
        # The base method reads the header alone, where PNG's own would decode the whole file.
        found = Image.Image.getexif(picture).get(EXIF_ORIENTATION)
        if found in UPRIGHTING and picture.format != "TIFF":  # Pillow turns a TIFF itself
            return found
    return 1


def pixels(picture: Any, size: int | None) -> np.ndarray:
    """A Pillow image as ``(H, W, 1 or 3)``, from 0 to 255: upright, opaque and ``size`` square.

    Images deeper than 8 bits come as float32, which keeps their precision.
    """
    from PIL import Image

    # Pillow's exif_transpose also writes the EXIF again, which fails if any tag is damaged.
    if (turn := orientation(picture)) in UPRIGHTING:
        picture = picture.transpose(UPRIGHTING[turn])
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

    if image.dtype == np.uint8 and image.shape[2] == 3:  # thrice as fast as by planes
        return _fit(Image.fromarray(image), size)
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
