import os
import pickle
import zipfile

import numpy as np
import pytest

from entanglement import InputError
from entanglement.data import arrays, load_dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 10, 6, 3), dtype=np.uint8)
IMAGES[0], IMAGES[1] = 0, 255
VECTORS = np.random.default_rng(1).normal(5, 3, (12, 4))
CODES = np.arange(12) % 2


@pytest.mark.parametrize(
    "keys",
    [("X", "y"), ("x_train", "y_train"), ("images", "labels"), ("arr_0", "arr_1"), ("z", "y")],
)
def test_npz_keys(tmp_path, keys):
    names = np.array(["cat", "dog"], dtype=object)[CODES]
    np.savez_compressed(tmp_path / "a.npz", **dict(zip(keys, (IMAGES, names), strict=True)))
    data = load_dataset(tmp_path / "a.npz")
    np.testing.assert_array_equal(data.X, IMAGES)
    assert data.classes == ("cat", "dog")


def test_npz_splits_and_chosen_labels(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, X=VECTORS, y=CODES, coarse=CODES * 5, x_test=VECTORS[:4], y_test=CODES[:4])
    assert len(load_dataset(path, split="test").X) == 4
    assert load_dataset(path, label="coarse").classes == ("0", "5")
    np.savez(path, X=VECTORS, y=CODES)
    with pytest.raises(InputError, match="holds the test samples"):
        load_dataset(path, split="test")


def test_npy_labels_come_from_a_column_or_a_second_file(tmp_path):
    np.save(tmp_path / "both.npy", np.column_stack([VECTORS, CODES]))
    np.save(tmp_path / "X.npy", VECTORS)
    np.save(tmp_path / "y.npy", CODES)
    for file, label in (("both.npy", "-1"), ("both.npy", 4), ("X.npy", tmp_path / "y.npy")):
        data = load_dataset(tmp_path / file, label=label)
        np.testing.assert_array_equal(data.X, VECTORS)
        np.testing.assert_array_equal(data.y, CODES)
    for label in (None, 4, "species"):
        with pytest.raises(InputError, match="Give --label"):
            load_dataset(tmp_path / "X.npy", label=label)


def test_the_size_limit_applies_to_what_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_VALUES", 20)
    np.save(tmp_path / "X.npy", VECTORS)
    for source in (tmp_path / "X.npy", VECTORS):
        with pytest.raises(InputError, match="too large"):
            load_dataset(source, range(12))
        data = load_dataset(source, np.arange(12), limit=5)
        np.testing.assert_array_equal(data.X, VECTORS[data.labels[data.y]])
        assert len(data.X) == 5


def test_a_huge_npz_is_refused_from_its_header(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**4)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("X.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match="too large"):
        load_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.parquet"])
@pytest.mark.parametrize("content", [b"", pickle.dumps([1, 2])])
def test_damaged_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="Save it again"):
        load_dataset(tmp_path / name)


def test_code_in_an_object_array_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.savez(tmp_path / "a.npz", X=VECTORS, y=np.array([MakesFolder()] * 12))
    with pytest.raises(InputError, match="not plain data"):
        load_dataset(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()
