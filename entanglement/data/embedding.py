"""Replacing images and text by a pretrained model's embeddings, which are cached by content."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from entanglement.common import InputError, progress_bar
from entanglement.data.dataset import Dataset, Request
from entanglement.data.images import read_image
from entanglement.data.named import cache_dir
from entanglement.data.pretrained import Pretrained

BATCH = 32
# Raise it when the same model would embed the same sample differently.
FORMAT = 2


def embedded(data: Dataset, request: Request) -> Dataset:
    """With ``request.like``, the model must still be the one that embedded those samples."""
    name, size, like = str(request.embed), request.image_size, request.like
    if data.encoding.model:
        raise InputError(f"{data.name} is already embedded by {data.encoding.model}. Load it anew.")
    if not data.is_images and data.texts is None:
        raise InputError(f"{data.name} has no images or free text to embed. Leave out --embed.")
    is_bare = like is not None and like.model_version is None
    model = Pretrained(name, request.device, like.model_version if like else None, is_bare)
    version = None if is_bare else model.version
    encoding = replace(data.encoding, model=name, model_version=version, image_size=size)
    if data.texts is None:
        X = _of_images(data, model, size)
        return replace(data, X=X, embedded_pictures=data.X, encoding=encoding)
    parts = [_of_texts(column, model) for column in data.texts.T]
    columns = [column.name for column in encoding.columns if column.kind == "text"]
    names = (f"{column}[{n}]" for column in columns for n in range(parts[0].shape[1]))
    return replace(
        data,
        X=np.hstack([data.X, *parts]),
        feature_names=(*(data.feature_names or ()), *names),
        encoding=encoding,
    )


def _of_texts(texts: np.ndarray, model: Pretrained) -> np.ndarray:
    keys = [_digest(b"text", text.encode(errors="replace")) for text in texts]
    # Texts of a similar length share a batch, which saves the padding.
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    return _cached(model, keys, order, lambda rows: model.of_texts(texts[rows].tolist()))


def _of_images(data: Dataset, model: Pretrained, size: int | None) -> np.ndarray:
    files = data.files if size is None else None

    def picture(row: int) -> np.ndarray:
        # A folder's images are read again, because the model should see more than a thumbnail.
        values = data.scaled(row) * 255 if files is None else read_image(Path(files[row]), None)
        image = values if values.dtype == np.uint8 else values.round().clip(0, 255).astype(np.uint8)
        return np.broadcast_to(image, (*image.shape[:2], 3)).copy()

    def key(row: int) -> bytes:
        if files is not None:
            return _digest(b"file", Path(files[row]).read_bytes())
        image = picture(row)
        return _digest(str(image.shape).encode(), image.tobytes())

    if data.X.shape[3] not in (1, 3):
        raise InputError(f"{data.name} has {data.X.shape[3]} channels, and --embed needs 1 or 3.")
    order = range(len(data.X))
    keys = list(map(key, order))
    return _cached(model, keys, order, lambda rows: model.of_images(map(picture, rows)))


def _cached(
    model: Pretrained,
    keys: Sequence[bytes],
    order: Sequence[int],
    compute: Callable[[list[int]], np.ndarray],
) -> np.ndarray:
    """One vector for each key. Every batch is saved as it ends, so a stopped run goes on."""
    path = cache_dir() / "embeddings" / f"{model.fingerprint}-{FORMAT}.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")

            def find(key: bytes) -> tuple[bytes] | None:
                return cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()

            missing = list({keys[row]: row for row in order if not find(keys[row])}.values())
            with progress_bar("Embedding", len(missing)) as bar:
                for start in range(0, len(missing), BATCH):
                    rows = missing[start : start + BATCH]
                    batch = [keys[row] for row in rows]
                    vectors = zip(batch, map(bytes, compute(rows)), strict=True)
                    with cache:
                        cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors)
                    bar.update(len(rows))
            return np.stack([np.frombuffer(row[0], "<f4") for row in map(find, keys) if row])
    except (sqlite3.Error, OSError) as error:
        raise InputError(
            f"Can't use the cache {path} ({error}). Make room for it, or delete it."
        ) from error


def _digest(kind: bytes, content: bytes) -> bytes:
    return hashlib.sha256(kind + b"\0" + content).digest()
