import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from entanglement import InputError
from entanglement.data import arrays, distinct_rows, load_dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 10, 6, 3), dtype=np.uint8)
IMAGES[0], IMAGES[1] = 0, 255
VECTORS = np.random.default_rng(1).normal(5, 3, (12, 4))
CODES = np.arange(12) % 2


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (["cat", "dog"], ("cat", "dog")),
        ([1, 2], ("1", "2")),
        ([-1.0, 1.0], ("-1", "1")),
        ([3, 26], ("3", "26")),
        ([False, True], ("False", "True")),
    ],
)
def test_labels_keep_the_users_names_and_values(values, names):
    column = np.array(values)[CODES]
    data = load_dataset(VECTORS, column.tolist())
    assert data.classes == names
    np.testing.assert_array_equal(data.y, CODES, strict=True)
    np.testing.assert_array_equal(data.labels[data.y], column, strict=True)
    assert data.class_index(names[1].upper()) == data.class_index(values[1]) == 1
    with pytest.raises(InputError, match=f"Choose from: {names[0]}, {names[1]}"):
        data.class_index("horse")


@pytest.mark.parametrize("y", [CODES[:, None], np.eye(2)[CODES], torch.tensor(CODES)])
def test_other_shapes_of_labels(y):
    np.testing.assert_array_equal(load_dataset((VECTORS, y)).y, CODES)


@pytest.mark.parametrize(
    "X",
    [
        IMAGES,
        IMAGES.transpose(0, 3, 1, 2),
        IMAGES.astype(int),
        IMAGES.astype(float),
        IMAGES / 255,
        (IMAGES / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.25, 0.3],
        list(IMAGES),
        torch.tensor(IMAGES / 255, requires_grad=True).permute(0, 3, 1, 2),
        torch.tensor(IMAGES).to(torch.bfloat16),
    ],
)
def test_every_layout_and_scale_gives_the_same_pixels(X):
    data = load_dataset(X, CODES)
    assert data.is_images
    np.testing.assert_allclose(data.scaled(), (IMAGES / 255).astype("f4"), atol=1e-6, strict=True)
    np.testing.assert_array_equal(data.scaled([3, 2]), data.scaled()[[3, 2]])


def test_grey_images_one_feature_sparse_rows_and_resizing():
    assert load_dataset(IMAGES[..., 0], CODES).X.shape == (12, 10, 6, 1)
    assert load_dataset(VECTORS[:, 0], CODES).X.shape == (12, 1)
    np.testing.assert_array_equal(load_dataset(sparse.csr_matrix(VECTORS), CODES).X, VECTORS)
    for X in (IMAGES, IMAGES / 255):
        centre = load_dataset(X, CODES, image_size=6).scaled()
        np.testing.assert_allclose(centre, IMAGES[:, 2:8] / 255, atol=1e-6)


def test_vectors_are_standardised_by_the_whole_set():
    X = np.column_stack([VECTORS + 1e9, np.full(12, 0.1)])
    scaled = load_dataset(X, CODES).scaled(slice(3))
    np.testing.assert_allclose(
        scaled[:, :4], StandardScaler().fit_transform(VECTORS)[:3], atol=1e-5
    )
    assert not scaled[:, 4].any()


def test_unlabelled_data_is_one_class_and_take_keeps_the_classes():
    assert not load_dataset(VECTORS, need_labels=False).y.any()
    odd = load_dataset(VECTORS, CODES).take(CODES == 1)
    assert (odd.classes, odd.y.tolist()) == (("0", "1"), [1] * 6)
    assert load_dataset(odd) is odd


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], [3, np.nan]], [0, 1], "NaN in row 1, column 1"),
        (np.full((2, 4, 4), np.inf), [0, 1], "infinite value in image 0"),
        ([[1, 2], [3]], [0, 1], "differ in shape"),
        ([["a"], ["b"]], [0, 1], "must hold numbers"),
        (np.empty((0, 3)), [], "is empty"),
        (VECTORS, None, "has no labels"),
        (VECTORS, [0, 1], "12 samples but 2 labels"),
        ([[1], [2]], ["cat", np.nan], "index 1 is missing"),
        (VECTORS, np.ones((12, 3)), "one class per sample"),
        ({"X": VECTORS}, None, "from a dict"),
        ("cifar-11", None, "Give one of cifar10, cifar100"),
        (np.broadcast_to(0.0, (10**6, 10**4)), None, "too large"),
    ],
)
def test_bad_input_names_the_cause(X, y, message):
    with pytest.raises(InputError, match=message):
        load_dataset(X, y)


def test_distinct_rows_agrees_with_numpy():
    X = np.random.default_rng(0).choice([0.0, -0.0, 1.0], (200, 2, 3))
    np.testing.assert_array_equal(
        distinct_rows(X), np.sort(np.unique(X, axis=0, return_index=True)[1])
    )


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


def test_options_on_a_loaded_set_are_not_ignored():
    data = load_dataset(IMAGES, CODES)
    assert load_dataset(data, image_size=4).X.shape == (12, 4, 4, 3)
    with pytest.raises(InputError, match="Leave out y"):
        load_dataset(data, 1 - CODES)


@pytest.mark.parametrize(("classes", "kept"), [("12", [12]), (12, [12]), ([], [1, 2, 12])])
def test_classes_may_be_one_name_or_none(classes, kept):
    data = load_dataset(np.eye(3), [1, 2, 12], classes=classes)
    assert data.labels[data.y].tolist() == kept
