"""Turning pictures and their files into pixel arrays of one size."""

import re
import statistics
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common import InputError

# The largest images of one size that are kept as they are, and the side that others get.
MOST_KEPT_PIXELS = 256 * 256
LARGEST_DEFAULT_SIZE = 64
PALEST_INK = 224  # a picture with nothing darker would vanish on white
GREY = ("1", "L", "LA", "F", "I", "I;16", "I;16B", "I;16L", "I;16N")
EXIF_ORIENTATION, TIFF_PAGE_KIND = 0x0112, 254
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


def _orientation(picture: Any) -> int:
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
    if (turn := _orientation(picture)) in UPRIGHTING:
        picture = picture.transpose(UPRIGHTING[turn])
    if picture.mode.startswith(("I", "F")):
        picture = Image.fromarray(np.asarray(picture, "f4") / (1 if picture.mode == "F" else 257))
    elif picture.has_transparency_data:
        ink, mode = picture.convert("RGBA"), "L" if picture.mode in GREY else "RGB"
        papers = (Image.new("RGBA", ink.size, shade) for shade in ("white", "black"))
        white, black = (np.array(Image.alpha_composite(p, ink).convert(mode)) for p in papers)
        is_pale = white.min() >= PALEST_INK and np.ptp(black) > np.ptp(white)
        picture = Image.fromarray(black if is_pale else white)
    else:
        picture = picture.convert("L" if picture.mode in GREY else "RGB")
    return np.atleast_3d(np.asarray(picture) if size is None else _fit(picture, size))


def resized(image: np.ndarray, size: int) -> np.ndarray:
    """The central square of an ``(H, W, C)`` array, at ``size``."""
    if image.shape[:2] == (size, size):
        return image
    if image.dtype == np.uint8 and image.shape[2] == 3:  # thrice as fast as by planes
        return _fit(image, size)
    planes = np.moveaxis(image if image.dtype == np.uint8 else image.astype(np.float32), -1, 0)
    return np.stack([_fit(plane, size) for plane in planes], axis=-1)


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

    picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    return np.asarray(ImageOps.fit(picture, (size, size), Image.Resampling.BILINEAR))


def shape_of(file: Path) -> tuple[int, int, int]:
    """The shape that ``pixels`` will give, from the file's header."""
    with _opened(file) as picture:
        width, height = picture.size[:: -1 if _orientation(picture) > 4 else 1]
        return height, width, 1 if picture.mode in GREY else 3


def read_image(file: Path, size: int | None) -> np.ndarray:
    with _opened(file) as picture:
        if picture.format != "MPO" and getattr(picture, "is_animated", False):  # MPO: a preview
            picture.seek(1)
            if not getattr(picture, "tag_v2", {}).get(TIFF_PAGE_KIND, 0) & 1:  # 1: a thumbnail
                raise ValueError("it has several pages or frames; save each as a file of its own")
            picture.seek(0)
        if size:
            picture.draft(None, (2 * size, 2 * size))  # JPEG decodes faster at a lower size
        if "'RGB', 65535" in str(picture.tile):  # a PPM, which Pillow would round to 8 bits
            picture.tile = [picture.tile[0]._replace(codec_name="raw", args="RGB;16B")]
        if not re.search("(A|RGBX?);16", str(tiles := picture.tile)):
            return pixels(picture, size)
        high = pixels(picture, None).astype(np.float32)
    # Pillow keeps the high bytes of 16-bit colour. The other byte order gives the low ones.
    with _opened(file) as picture:
        mode, *rest = [tiles[0].args] if isinstance(tiles[0].args, str) else tiles[0].args
        other = "RGBA" if mode == "LA;16B" else mode[:-1] + ("L" if mode[-1] == "B" else "B")
        picture.tile = [
            tile._replace(args=(other, *tile.args[1:]) if rest else other) for tile in tiles
        ]
        low = picture.getchannel("G") if mode == "LA;16B" else picture.convert("RGB")
        values = (256 * high + pixels(low, None)) / 257
    return resized(values, size) if size else values


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    from PIL import Image

    try:
        # Given a name rather than a stream, Pillow maps a rotated TIFF with its sides swapped.
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # of damaged EXIF
            file.open("rb") as stream,
            Image.open(stream) as picture,
        ):
            yield picture
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{file} is not an image file. Replace or delete it.") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Can't read the image {file} ({error}). Replace or delete it.") from error
