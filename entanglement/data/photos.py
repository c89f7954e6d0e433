"""Natural images that need no download: crops of scikit-learn's two sample photos."""

import numpy as np
from PIL import Image

from entanglement.data.dataset import Dataset
from entanglement.data.images import read_image
from entanglement.data.labels import Target
from entanglement.data.named import sklearn_file

PHOTOS = ("china", "flower")
CROP_PIXELS = 192


def photo_crops(count: int, size: int, seed: int = 0) -> Dataset:
    """Random 192-pixel squares shrunk to ``size``, from each photo in turn, labelled by photo.

    The first crops are the same whatever ``count`` is.
    """
    photos = [Image.fromarray(read_image(sklearn_file("images", f"{n}.jpg"), None)) for n in PHOTOS]
    y = np.arange(count, dtype=np.int64) % len(PHOTOS)
    places = np.random.default_rng(seed).random((count, 2))
    X = np.empty((count, size, size, 3), dtype=np.uint8)
    for row, place in enumerate(places):
        source = photos[y[row]]
        left, top = (place * (np.array(source.size) - CROP_PIXELS + 1)).astype(int)
        box = (left, top, left + CROP_PIXELS, top + CROP_PIXELS)
        X[row] = source.resize((size, size), Image.Resampling.BILINEAR, box)
    return Dataset("photos", X, y, PHOTOS, np.array(PHOTOS), target=Target("classes", 2))
