"""Natural images that need no download: crops of scikit-learn's two sample photos."""

import numpy as np

from entanglement.common.errors import check_integer
from entanglement.data.dataset import Dataset
from entanglement.data.formats import sklearn_file
from entanglement.data.limits import check_size

PHOTOS = ("china", "flower")
CROP_PIXELS = 192


def photo_crops(count: int, size: int, seed: int = 0) -> Dataset:
    """Random 192-pixel squares shrunk to ``size``, from each photo in turn, labelled by photo.

    The first crops are the same whatever ``count`` is.
    """
    from PIL import Image

    shape = (check_integer("count", count, 1), check_integer("size", size, 1), size, 3)
    check_size("The set of photo crops", shape, "Ask for fewer or smaller crops.")
    photos = []
    for name in PHOTOS:
        with Image.open(sklearn_file("images", f"{name}.jpg")) as photo:
            photos.append(photo.convert("RGB"))

    y = np.arange(count, dtype=np.int64) % len(PHOTOS)
    places = np.random.default_rng(check_integer("seed", seed, 0)).random((count, 2))
    X = np.empty(shape, dtype=np.uint8)
    for row, place in enumerate(places):
        source = photos[y[row]]
        left, top = (place * (np.array(source.size) - CROP_PIXELS + 1)).astype(int)
        box = (left, top, left + CROP_PIXELS, top + CROP_PIXELS)
        X[row] = source.resize((size, size), Image.Resampling.BILINEAR, box)
    return Dataset("photos", X, y, PHOTOS, np.array(PHOTOS))
