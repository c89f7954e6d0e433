"""Reading a folder that has one sub-folder of images per class."""

import os
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common.console import progress
from entanglement.common.errors import InputError
from entanglement.data.arrays import from_arrays
from entanglement.data.dataset import Dataset
from entanglement.data.images import is_grey, pixels, stack_samples
from entanglement.data.limits import check_size, choose_rows

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
SPLIT_FOLDERS = {"train": ("train", "training"), "test": ("test", "testing", "val", "validation")}
LARGEST_DEFAULT_SIZE = 64
PREVIEW_FILES = 50
EXIF_ORIENTATION, QUARTER_TURNS = 0x0112, (5, 6, 7, 8)


def read_folder(
    path: Path, *, split: str, size: int | None, need_labels: bool, limit: int | None, seed: int
) -> Dataset:
    root = _split_folder(path, split)
    files, warnings = _image_files(root, need_labels)
    files = [files[row] for row in choose_rows(len(files), limit, seed)]

    # A few headers are enough to refuse a folder that is far too large.
    _common_size(root, files[:: 1 + len(files) // PREVIEW_FILES], len(files), size)
    common = size or _common_size(root, files, len(files), None)
    if common != size:
        warnings.append(
            f"The images in {root} differ in size, so the central square of each was resized to "
            f"{common} x {common}."
        )
    images = [_read_image(root / file, common) for file in progress(files, "Images", len(files))]
    classes = [file.partition("/")[0] for file in files] if "/" in files[0] else None
    X = stack_samples(str(root), images)
    data = from_arrays(str(path), X, classes, need_labels=need_labels, is_channels_last=True)
    return replace(data, sources=np.array(files), warnings=tuple(warnings))


def _split_folder(path: Path, split: str) -> Path:
    """``path``, or its sub-folder for the split where it is laid out as train/ and test/."""
    folders = {folder.name.lower(): folder for folder in _sub_folders(path)}
    # A class can be called "train" too, but then it has no classes inside it.
    found = {
        kind: [folders[name] for name in names if name in folders and _sub_folders(folders[name])]
        for kind, names in SPLIT_FOLDERS.items()
    }
    if found[split]:
        return found[split][0]
    if split != "train":
        raise InputError(f"{path} has no sub-folder 'test' or 'val' of classes. Leave out --split.")
    if found["test"]:
        raise InputError(f"{path} has no sub-folder 'train' of classes. Name {found['test'][0]}.")
    return path


def _sub_folders(path: Path) -> list[Path]:
    with os.scandir(path) as entries:
        return sorted(Path(each) for each in entries if each.is_dir() and not _is_junk(each.name))


def _is_junk(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _image_files(root: Path, need_labels: bool) -> tuple[list[str], list[str]]:
    """The images to read, relative to ``root`` and sorted, and a warning about any other files."""
    loose = [file.name for file in root.iterdir() if file.is_file() and not _is_junk(file.name)]
    filed: list[str] = []
    for class_folder in _sub_folders(root):
        for folder, inner, names in os.walk(class_folder):
            inner[:] = [name for name in inner if not _is_junk(name)]
            prefix = Path(folder).relative_to(root).as_posix()
            filed += [f"{prefix}/{name}" for name in names if not _is_junk(name)]
    images = [file for file in filed if file.lower().endswith(SUFFIXES)]
    if not images and not need_labels:
        images = [file for file in loose if file.lower().endswith(SUFFIXES)]
    if not images:
        raise InputError(
            f"{root} has no sub-folders of images. Put each class's files "
            f"({', '.join(SUFFIXES)}) in a sub-folder named after the class."
        )
    others = sorted({*loose, *filed}.difference(images))
    warning = f"{root}: skipped {len(others):,} file(s) that are not images in a class's folder"
    return sorted(images), [f"{warning}, such as {others[0]}."] if others else []


def _common_size(root: Path, files: Sequence[str], count: int, size: int | None) -> int | None:
    """The side to resize to, or ``None`` if these files agree. Checks the limit for ``count``."""
    shapes = [_shape(root / file) for file in files]
    if size is None and len({shape[:2] for shape in shapes}) > 1:
        size = min(LARGEST_DEFAULT_SIZE, statistics.median_low(min(each[:2]) for each in shapes))
    sides = (size, size) if size else shapes[0][:2]
    channels = max(shape[2] for shape in shapes)
    check_size(str(root), (count, *sides, channels), "Use a smaller image size, or fewer images.")
    return size


def _shape(file: Path) -> tuple[int, int, int]:
    """The shape that ``pixels`` will give, from the file's header."""
    from PIL import Image

    with _opened(file) as picture:
        width, height = picture.size
        # The base method reads the header alone, where PNG's own would decode the whole file.
        turn = Image.Image.getexif(picture).get(EXIF_ORIENTATION)
        if turn in QUARTER_TURNS and picture.format != "TIFF":  # a TIFF's size is already upright
            width, height = height, width
        return height, width, 1 if is_grey(picture) else 3


def _read_image(file: Path, size: int | None) -> np.ndarray:
    with _opened(file) as picture:
        if size:
            picture.draft(
                None, (2 * size, 2 * size)
            )  # JPEG decodes faster at a fraction of its size
        return pixels(picture, size)


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    from PIL import Image

    try:
        # Given a name rather than a stream, Pillow maps a rotated TIFF with its sides swapped.
        with file.open("rb") as stream, Image.open(stream) as picture:
            yield picture
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{file} is not an image file. Replace or delete it.") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Can't read the image {file} ({error}). Replace or delete it.") from error
