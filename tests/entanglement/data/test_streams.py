import itertools
import pickle
import random

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset

from entanglement import InputError
from entanglement.data import arrays, load_dataset

IMAGES = torch.rand(20, 3, 6, 6, generator=torch.Generator().manual_seed(0))
NUMBERED = TensorDataset(IMAGES, torch.arange(20))


class AugmentedPictures(torch.utils.data.Dataset):
    classes = ("cat", "dog")

    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        colour = (random.randrange(256), np.random.randint(256), int(torch.randint(256, ())))  # noqa: NPY002
        return Image.new("RGB", (8 + index % 3, 8), colour), index % 2


def random_states():
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002


@pytest.mark.parametrize(
    "source",
    [
        NUMBERED,
        list(NUMBERED),
        [{"image": image, "label": label} for image, label in NUMBERED],
        DataLoader(NUMBERED, batch_size=7),
        DataLoader(NUMBERED, batch_size=None),
        DataLoader(NUMBERED, batch_size=3, shuffle=True),
        DataLoader(NUMBERED, batch_size=3, shuffle=True, generator=torch.Generator()),
    ],
)
@pytest.mark.parametrize("limit", [None, 5])
def test_samples_keep_their_labels_and_loads_repeat(source, limit):
    own = getattr(source, "generator", None) or torch.Generator()
    before = random_states(), own.get_state().tolist()
    data = load_dataset(source, limit=limit)
    assert (random_states(), own.get_state().tolist()) == before
    assert len(data.X) == (limit or 20)
    np.testing.assert_array_equal(data.X, IMAGES[data.labels[data.y]].permute(0, 2, 3, 1))
    torch.rand(1), torch.rand(1, generator=own)
    np.testing.assert_array_equal(load_dataset(source, limit=limit).X, data.X)


def test_persistent_workers_give_the_same_rows_each_time():
    loader = DataLoader(NUMBERED, 4, shuffle=True, num_workers=1, persistent_workers=True)
    np.testing.assert_array_equal(load_dataset(loader, limit=6).X, load_dataset(loader, limit=6).X)


def test_a_limit_samples_a_huge_augmented_set():
    before = random_states()
    first, again = (load_dataset(AugmentedPictures(), limit=8, image_size=4) for _ in range(2))
    assert random_states() == before
    np.testing.assert_array_equal(first.X, again.X)
    assert load_dataset(Subset(AugmentedPictures(), [3])).classes == ("dog",)
    with pytest.raises(InputError, match="pass image_size"):
        load_dataset(AugmentedPictures(), limit=8)
    with pytest.raises(InputError, match="too large"):
        load_dataset(AugmentedPictures(), image_size=32)


def test_an_endless_generator_stops_at_either_limit(monkeypatch):
    monkeypatch.setattr(arrays, "MAX_VALUES", 100)
    pairs = ((np.full(4, n), "ab"[n % 2]) for n in itertools.count())
    assert load_dataset(pairs, limit=3).X[:, 0].tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="too large"):
        load_dataset(pairs)


@pytest.mark.parametrize("source", [TensorDataset(IMAGES), DataLoader(IMAGES, batch_size=8)])
def test_unlabelled_sources(source):
    assert load_dataset(source, need_labels=False).X.shape == (20, 6, 6, 3)
    with pytest.raises(InputError, match="no labels"):
        load_dataset(source)


@pytest.mark.parametrize("shape", [(3, 6, 6), (4,)])
def test_batches_that_were_collated_into_lists(shape):
    X = torch.arange(8.0 * np.prod(shape)).reshape(8, *shape)
    rows = TensorDataset(X, torch.arange(8))
    for size in (3, 4):
        loader = DataLoader(rows, size, collate_fn=lambda items: tuple(zip(*items, strict=True)))
        np.testing.assert_array_equal(load_dataset(loader).X, load_dataset(rows).X)


@pytest.mark.parametrize("item", [{"x": 1.0, "z": 2.0, "label": 0}, (IMAGES[0], IMAGES[1], 0)])
def test_no_input_is_dropped_in_silence(item):
    with pytest.raises(InputError, match="several inputs"):
        load_dataset(DataLoader([item] * 4, 2))


@pytest.mark.parametrize("collate", [None, lambda items: tuple(zip(*items, strict=True))])
def test_a_limit_samples_all_of_a_loader_that_is_sorted_by_class(collate):
    rows = TensorDataset(torch.arange(2000.0).view(1000, 2), torch.arange(1000) // 100)
    data = load_dataset(DataLoader(rows, 32, collate_fn=collate), limit=200)
    assert (len(data.y), len(data.classes)) == (200, 10)
    assert (data.X[:, 0] // 200 == data.y).all()


def test_a_limit_keeps_what_a_loaders_subclass_does():
    class Halving(DataLoader):
        def __iter__(self):
            return ((X / 2, y) for X, y in super().__iter__())

    loader = Halving(TensorDataset(torch.ones(100, 2), torch.arange(100) // 50), 8, drop_last=True)
    data = load_dataset(loader, limit=20)
    assert (data.X.shape, data.X.max(), len(data.classes)) == ((20, 2), 0.5, 2)
    assert len(list(loader)) == 12
