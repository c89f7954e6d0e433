"""Reading a folder that has one sub-folder of images per class."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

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
from entanglement.data.arrays import from_arrays
from entanglement.data.dataset import Dataset
from entanglement.data.encoding import Encoding
from entanglement.data.images import default_size, read_image, shape_of, stack_samples
from entanglement.data.labels import Target
from entanglement.data.limits import check_size, choose_rows
from entanglement.data.request import Request

# In order of preference, and as whole words: `seg_train` and `TestSet` count, `contest` does not.
SPLIT_WORDS = [
    re.compile(rf"(?i)(^|[^a-z])({words})(set|data|images)?($|[^a-z])")
    for words in ("train(ing)?", "test(ing)?", "val(id(ation)?)?|eval(uation)?|dev|holdout")
]
PREVIEW_FILES = 50


def read_folder(path: Path, request: Request) -> Dataset:
    root, size = _split_folder(path, request.split), request.size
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
