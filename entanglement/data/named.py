"""The named data sets and the built-in photos: where their files are, and how they are read."""

import gzip
import importlib.util
import os
import tarfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common import InputError, MissingSplit, progress_bar, scratch_folder, user_path
from entanglement.data.arrays import Target
from entanglement.data.dataset import Dataset, from_arrays
from entanglement.data.images import read_image
from entanglement.data.numpy_files import read_pickle

Contents = tuple[np.ndarray, np.ndarray, Sequence[str] | None]  # images, class numbers, any names
URLS = {
    "cifar10": "https://www.cs.toronto.edu/~kriz/",
    "cifar100": "https://www.cs.toronto.edu/~kriz/",
    "svhn": "http://ufldl.stanford.edu/housenumbers/",
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "fashion-mnist": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
}
MD5 = {
    "cifar10": {"cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"},
    "cifar100": {"cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"},
    "svhn": {
        "train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
        "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
    },
    "mnist": {
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    },
    "fashion-mnist": {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    },
}
IMAGENET16_PAGE = "https://github.com/D-X-Y/NAS-Bench-201"
FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
TIMEOUT_SECONDS = 30
PHOTOS = ("china", "flower")
CROP_PIXELS = 192


def cache_dir() -> Path:
    """This program's folder in the user's cache. It may not exist yet."""
    from platformdirs import user_cache_path

    return user_cache_path("nasprobe", appauthor=False)


def resolve_data_dir(data_dir: str | os.PathLike | None = None) -> Path:
    """``data_dir``, else ``$NASPROBE_DATA``, else the user's cache folder."""
    chosen = data_dir or os.environ.get("NASPROBE_DATA")
    return user_path(chosen) if chosen else cache_dir()


def load_named(name: str, split: str, root: Path) -> Dataset:
    """Read a split from the data folder ``root``, downloading its files if they are missing."""
    try:
        images, numbers, names = READERS[name](root, split)
        data = from_arrays(name, images, numbers.astype(np.int64))
        classes = tuple(names[n] for n in data.labels) if names else data.classes
        return replace(data, classes=classes, target=Target("classes", len(classes)))
    except InputError:
        raise
    except Exception as error:  # each format has errors of its own for a damaged file
        raise InputError(
            f"Can't read the {split} files of {name} in {root} ({error!r}). "
            "If they are damaged, delete them and run this again."
        ) from error


def photo_crops(count: int, size: int, seed: int = 0) -> Dataset:
    """Random 192-pixel squares shrunk to ``size``, from each photo in turn, labelled by photo.

    The first crops are the same whatever ``count`` is.
    """
    from PIL import Image

    photos = [
        Image.fromarray(read_image(_sklearn_file("images", f"{n}.jpg"), None)) for n in PHOTOS
    ]
    y = np.arange(count, dtype=np.int64) % len(PHOTOS)
    places = np.random.default_rng(seed).random((count, 2))
    X = np.empty((count, size, size, 3), dtype=np.uint8)
    for row, place in enumerate(places):
        source = photos[y[row]]
        left, top = (place * (np.array(source.size) - CROP_PIXELS + 1)).astype(int)
        box = (left, top, left + CROP_PIXELS, top + CROP_PIXELS)
        X[row] = source.resize((size, size), Image.Resampling.BILINEAR, box)
    return Dataset("photos", X, y, PHOTOS, np.array(PHOTOS), target=Target("classes", 2))


def _sklearn_file(*parts: str) -> Path:
    """A data file that scikit-learn ships, found in 0.01 CPU-seconds where importing takes 1.9."""
    spec = importlib.util.find_spec("sklearn")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'sklearn'", name="sklearn")
    return Path(spec.origin).parent.joinpath("datasets", *parts)


def _download(name: str, files: Sequence[str], root: Path, folder: Path) -> None:
    """Put each file or, of an archive, its files in ``folder``. A failure leaves nothing behind."""
    site = URLS[name]
    for done, file in enumerate(files):
        try:
            _install(site, file, MD5[name][file], root, folder)
        except (OSError, ValueError, tarfile.TarError) as error:
            steps = "\n".join(
                f"  unpack {site}{missing} in {root}, so that {folder} holds its files"
                if missing.endswith(".tar.gz")
                else f"  save {site}{missing} as {folder / missing}"
                for missing in files[done:]
            )
            raise InputError(
                f"{name} is not in {root}, and downloading it failed: {error}\n"
                f"Point --data-dir or NASPROBE_DATA at a folder that has it, or by hand:\n{steps}"
            ) from error


def _install(site: str, file: str, md5: str, root: Path, folder: Path) -> None:
    import pooch

    root.mkdir(parents=True, exist_ok=True)
    log, unpack = pooch.get_logger(), pooch.Untar() if file.endswith(".tar.gz") else None
    with ExitStack() as stack:
        stack.callback(setattr, log, "disabled", log.disabled)
        log.disabled = True  # it would name the scratch folder
        # The scratch folder is on the destination's file system, so each move is atomic.
        scratch = stack.enter_context(scratch_folder(root))
        # pooch tests the bar for truth, which a tqdm bar with no total yet fails.
        bar = stack.enter_context(progress_bar(file, 1, unit="B", unit_scale=True))
        downloader = pooch.HTTPDownloader(bar, chunk_size=1 << 16, timeout=TIMEOUT_SECONDS)
        fetched = pooch.retrieve(site + file, f"md5:{md5}", file, scratch, unpack, downloader)
        folder.mkdir(parents=True, exist_ok=True)
        for path in map(Path, fetched if unpack else [fetched]):
            path.replace(folder / path.name)


def _record(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        record = read_pickle(stream, file)
    return {key.decode() if isinstance(key, bytes) else key: record[key] for key in record}


def _batches(
    files: Sequence[Path], side: int, key: str, last: int
) -> tuple[np.ndarray, np.ndarray]:
    """CIFAR-style pickles, whose rows are three colour planes. Classes after ``last`` are left."""
    planes, labels = [], []
    for batch in map(_record, files):
        numbers = np.asarray(batch[key])
        kept = slice(None) if numbers.max() <= last else numbers <= last
        planes.append(batch["data"].reshape(len(numbers), 3, side, side)[kept])
        labels.append(numbers[kept])
    # Stacking whole planes is several times faster than copying a transposed view.
    return np.stack([*np.concatenate(planes).swapaxes(0, 1)], axis=-1), np.concatenate(labels)


def _cifar(name: str, root: Path, split: str) -> Contents:
    folder, meta, members, key = "cifar-100-python", "meta", [split], "fine_label"
    if name == "cifar10":
        folder, meta, key = "cifar-10-batches-py", "batches.meta", "label"
        members = [f"data_batch_{n}" for n in range(1, 6)] if split == "train" else ["test_batch"]
    files = [root / folder / member for member in (meta, *members)]
    if not all(file.is_file() for file in files):
        _download(name, list(MD5[name]), root, root / folder)
    return *_batches(files[1:], 32, f"{key}s", last=99), _record(files[0])[f"{key}_names"]


def _imagenet16(root: Path, split: str) -> Contents:
    members = [f"train_data_batch_{n}" for n in range(1, 11)] if split == "train" else ["val_data"]
    for folder in (root / "ImageNet16", root):
        files = [folder / member for member in members]
        if all(file.is_file() for file in files):
            images, numbers = _batches(files, 16, "labels", last=120)
            return images, numbers - 1, None  # the benchmark counts its classes from 0
    raise InputError(
        f"ImageNet16-120 is not in {root}, and can't be downloaded automatically. Get ImageNet16 "
        f"by the link on {IMAGENET16_PAGE}, and put train_data_batch_1 to train_data_batch_10 "
        f"and val_data in {root / 'ImageNet16'}."
    )


def _svhn(root: Path, split: str) -> Contents:
    from scipy.io import loadmat

    if not (file := root / f"{split}_32x32.mat").is_file():
        _download("svhn", [file.name], root, root)
    content = loadmat(file)
    return content["X"].transpose(3, 0, 1, 2), content["y"].ravel() % 10, None


def _idx(name: str, folder: str, names: Sequence[str] | None, root: Path, split: str) -> Contents:
    """MNIST-style arrays of bytes, gzipped or not."""
    prefix, arrays = "train" if split == "train" else "t10k", []
    unpacked = [root / folder / f"{prefix}-{part}-ubyte" for part in ("images-idx3", "labels-idx1")]
    files = [file if file.is_file() else file.with_suffix(".gz") for file in unpacked]
    _download(name, [file.name for file in files if not file.is_file()], root, root / folder)
    for file in files:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        arrays.append(np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape))
    return arrays[0].copy(), arrays[1], names


def _digits(root: Path, split: str) -> Contents:
    if split != "train":
        raise MissingSplit("digits has no test split. Leave out --split.")
    table = np.loadtxt(_sklearn_file("data", "digits.csv.gz"), delimiter=",", dtype=np.int64)
    return table[:, :-1].reshape(-1, 8, 8, 1), table[:, -1], None


READERS: Mapping[str, Callable[[Path, str], Contents]] = {
    "cifar10": partial(_cifar, "cifar10"),
    "cifar100": partial(_cifar, "cifar100"),
    "ImageNet16-120": _imagenet16,
    "svhn": _svhn,
    "mnist": partial(_idx, "mnist", "MNIST/raw", None),
    "fashion-mnist": partial(_idx, "fashion-mnist", "FashionMNIST/raw", FASHION_CLASSES),
    "digits": _digits,
}
