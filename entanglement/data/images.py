"""Reading images, and folders with a sub-folder for each class, as arrays of one size.

- PNG, JPEG, BMP, GIF, TIFF, WebP, PPM and PGM files are read, also through links. Hidden files are
  ignored, and other files are skipped with a warning. A file of several frames is an error.
- EXIF rotation is applied, and 16 bits keep their precision. Transparent areas become white, or
  black if all that is drawn is nearly white.
- Top folders such as ``train/``, ``test/`` and ``val/`` are splits if they hold class folders.
"""

import re
import statistics
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common import (
    IMAGE_SUFFIXES,
    InputError,
    MissingSplit,
    entries,
    path_text,
    progress,
    walk,
)
from entanglement.data.arrays import Target, check_size, choose_rows
from entanglement.data.dataset import Dataset, Encoding, Request, from_arrays

# The largest images of one size that are kept as they are, and the side that others get.
MOST_KEPT_PIXELS = 256 * 256
LARGEST_DEFAULT_SIZE = 64
PALEST_INK = 224  # a picture with nothing darker would vanish on white
GREY = ("1", "L", "LA", "F", "I", "I;16", "I;16B", "I;16L", "I;16N")
EXIF_ORIENTATION, TIFF_PAGE_KIND = 0x0112, 254
# Pillow's numbers for the flip or turn that undoes each EXIF orientation.
UPRIGHTING: dict[int, Any] = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}
# In order of preference, and as whole words: `seg_train` and `TestSet` count, `contest` does not.
SPLIT_WORDS = [
    re.compile(rf"(?i)(^|[^a-z])({words})(set|data|images)?($|[^a-z])")
    for words in ("train(ing)?", "test(ing)?", "val(id(ation)?)?|eval(uation)?|dev|holdout")
]
PREVIEW_FILES = 50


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
        turn = Image.Image.getexif(picture).get(EXIF_ORIENTATION)
        if turn in UPRIGHTING and picture.format != "TIFF":  # Pillow turns a TIFF itself
            return turn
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


def read_folder(path: Path, request: Request) -> Dataset:
    root, size = _split_folder(path, request.split), request.image_size
    files, notes = _image_files(root, request.need_labels)
    target = Target("classes", len({file.rpartition("/")[0].partition("/")[0] for file in files}))
    files = [files[row] for row in choose_rows(len(files), request.limit, request.seed)]
    paths = [root / file for file in files]

    # A few headers are enough to refuse a folder that is far too large.
    _common_size(root, paths[:: 1 + len(paths) // PREVIEW_FILES], len(paths), size)
    size, resizing = (size, []) if size else _common_size(root, paths, len(paths), None)
    images = [read_image(file, size) for file in progress(paths, "Images", len(paths))]
    sources = list(map(path_text, files))
    classes = [file.partition("/")[0] for file in sources] if "/" in sources[0] else None
    X = stack_samples(str(root), images)
    return replace(
        from_arrays(path_text(path), X, classes, request.need_labels, is_laid_out=True),
        target=target,
        sources=np.array(sources),
        files=np.array(list(map(str, paths))),
        warnings=(*notes, *resizing),
        encoding=Encoding(image_size=size),
    )


def _split_folder(path: Path, split: str) -> Path:
    """``path``, or its sub-folder for the split where it is laid out as train/ and test/."""
    tops = filter(Path.is_dir, entries(path))
    inside = {top: {entry.name for entry in entries(top) if entry.is_dir()} for top in tops}
    train, test, val = ([t for t in inside if inside[t] and w.search(t.name)] for w in SPLIT_WORDS)
    test = test or val
    others = [top for top in inside if not any(word.search(top.name) for word in SPLIT_WORDS)]
    # A class can be called "train" and have sub-folders too, but no split then repeats them.
    are_splits = not others or any(inside[a] & inside[b] for a in train for b in test if a != b)
    if not are_splits or not (train or test):
        if split != "train":
            raise MissingSplit(f"{path} has no sub-folder 'test' or 'val'. Leave out --split.")
        suffixes = (file.suffix.lower() for top in others for file in walk(top))
        return train[0] if train and set(IMAGE_SUFFIXES).isdisjoint(suffixes) else path
    wanted = train if split == "train" else test
    if len(wanted) != 1:
        names = ", ".join(str(top) for top in wanted or train or test)
        raise MissingSplit(
            f"{path} has {'more than one' if wanted else 'no'} sub-folder {split!r} of classes. "
            f"Name the folder to read, without --split: {names}."
        )
    return wanted[0]


def _image_files(root: Path, need_labels: bool) -> tuple[list[str], list[str]]:
    """The images to read, relative to ``root`` and sorted, and a warning about any other files."""
    files = sorted(file.relative_to(root).as_posix() for file in walk(root) if not file.is_dir())
    every = [file for file in files if file.lower().endswith(IMAGE_SUFFIXES)]
    images = [file for file in every if "/" in file] or ([] if need_labels else every)
    if not images:
        raise InputError(
            f"{root} has no sub-folders of images. Put each class's files "
            f"({', '.join(IMAGE_SUFFIXES)}) in a sub-folder named after the class."
        )
    others = sorted(set(files).difference(images))
    warning = f"{root}: skipped {len(others):,} file(s) that are not images in a class's folder"
    return images, [path_text(f"{warning}, such as {others[0]}.")] if others else []


def _common_size(
    root: Path, files: Sequence[Path], count: int, size: int | None
) -> tuple[int | None, list[str]]:
    """The side to resize to, if any, and a warning. Checks the limit for ``count`` such files."""
    shapes = list(map(shape_of, files))
    size, notes = (size, []) if size else default_size(path_text(root), [s[:2] for s in shapes])
    sides = (size, size) if size else shapes[0][:2]
    channels = max(shape[2] for shape in shapes)
    check_size(str(root), (count, *sides, channels), "Use a smaller image size, or fewer images.")
    return size, notes
