import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import StandardScaler

from entanglement import InputError
from entanglement.data import distinct_rows, load_dataset
from entanglement.data.arrays import target_of

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 10, 6, 3), dtype=np.uint8)
IMAGES[0], IMAGES[1] = 0, 255
VECTORS = np.random.default_rng(1).normal(5, 3, (12, 4))
CODES = np.arange(12) % 2
RANDOM = np.random.default_rng(0)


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


def test_options_on_a_loaded_set_are_not_ignored():
    data = load_dataset(IMAGES, CODES)
    assert load_dataset(data, image_size=4).X.shape == (12, 4, 4, 3)
    with pytest.raises(InputError, match="Leave out y"):
        load_dataset(data, 1 - CODES)


@pytest.mark.parametrize(("classes", "kept"), [("12", [12]), (12, [12]), ([], [1, 2, 12])])
def test_classes_may_be_one_name_or_none(classes, kept):
    data = load_dataset(np.eye(3), [1, 2, 12], classes=classes)
    assert data.labels[data.y].tolist() == kept


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (load_diabetes().target, "numbers"),
        (RANDOM.integers(18, 90, 5000), "numbers"),  # ages
        (RANDOM.binomial(100, 0.5, 5000) - 33, "numbers"),
        (RANDOM.geometric(0.1, 2000) - 1, "numbers"),  # counts of visits
        (RANDOM.integers(0, 150, 256), "numbers"),
        (50 * RANDOM.integers(0, 40, 2000), "numbers"),
        (RANDOM.integers(100, 9999, 12), "numbers"),
        (RANDOM.integers(3, 10, 500), "classes"),  # grades
        (np.arange(3000) % 1000 + 1.0, "classes"),
        (np.repeat(np.arange(100), 500 // np.arange(1, 101)), "classes"),  # a long tail
        (RANDOM.choice(1000, 100, replace=False).repeat(20), "classes"),
        (np.array([0.5, 1.5] * 9), "classes"),
        (np.arange(200).astype(str), "classes"),
    ],
)
def test_whole_numbers_are_classes_only_if_they_look_like_codes(y, kind):
    assert target_of(y).kind == kind
