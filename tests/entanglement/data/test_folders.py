import numpy as np
import pytest
from PIL import Image

from entanglement import InputError
from entanglement.data import limits, load_dataset
from entanglement.data.photos import photo_crops


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, **options)


def test_a_folder_as_people_keep_it(tmp_path):
    save(tmp_path / "cat/a.JPG", Image.new("RGB", (40, 30), (100, 100, 100)))
    save(tmp_path / "cat/more/b.png", Image.new("L", (20, 20), 100))
    save(tmp_path / "dog/c.png", Image.fromarray(np.full((20, 50), 100 * 257, dtype=np.uint16)))
    save(tmp_path / "dog/d.png", Image.new("RGBA", (16, 16), (9, 9, 9, 0)))
    save(tmp_path / "dog/e.gif", Image.new("RGB", (20, 20), (255, 0, 0)))
    save(tmp_path / ".ipynb_checkpoints/f.png", Image.new("L", (5, 5)))
    for junk in (".DS_Store", "cat/._a.JPG", "dog/notes.txt"):
        (tmp_path / junk).write_text("junk")

    data = load_dataset(tmp_path)
    assert data.X.shape == (5, 20, 20, 3)
    assert (data.classes, data.y.tolist()) == (("cat", "dog"), [0, 0, 1, 1, 1])
    assert data.take([1]).sources.tolist() == ["cat/more/b.png"]
    colours = [[100] * 3] * 3 + [[255] * 3, [255, 0, 0]]
    np.testing.assert_allclose(255 * data.scaled().mean(axis=(1, 2)), colours, atol=1)
    assert "dog/notes.txt" in data.warnings[0]
    assert "20 x 20" in data.warnings[1]
    assert load_dataset(tmp_path, image_size=8).X.shape == (5, 8, 8, 3)


@pytest.mark.parametrize("suffix", ["png", "tiff", "jpg"])
def test_exif_rotation(tmp_path, suffix):
    upright = np.arange(48, dtype=np.uint8).reshape(8, 6) * 5
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a/upright.png", Image.fromarray(upright))
    save(tmp_path / f"b/turned.{suffix}", Image.fromarray(np.rot90(upright)), exif=exif)
    X = load_dataset(tmp_path).X
    np.testing.assert_allclose(X[..., 0], [upright, upright.astype(int)], atol=12)


def test_train_and_test_folders_are_splits_not_classes(tmp_path):
    for file in ("train/bus/1", "train/train/2", "val/bus/3"):
        save(tmp_path / f"{file}.png", Image.new("L", (4, 4)))
    assert (
        load_dataset(tmp_path).classes
        == load_dataset(tmp_path / "train").classes
        == ("bus", "train")
    )
    assert load_dataset(tmp_path, split="test").sources.tolist() == ["bus/3.png"]


def test_a_limit_reads_a_seeded_sample_of_a_folder_that_is_too_large(tmp_path, monkeypatch):
    for number in range(30):
        save(tmp_path / f"{number // 15}/{number}.png", Image.new("L", (4, 4), number))
    monkeypatch.setattr(limits, "MAX_VALUES", 200)
    with pytest.raises(InputError, match="too large"):
        load_dataset(tmp_path)
    first, again, other = (load_dataset(tmp_path, limit=10, seed=seed) for seed in (0, 0, 1))
    assert first.sources.tolist() == again.sources.tolist() != other.sources.tolist()
    np.testing.assert_array_equal(first.X[:, 0, 0, 0] // 15, first.y)


def test_loose_images_have_no_classes_and_a_broken_one_is_named(tmp_path):
    save(tmp_path / "a.png", Image.new("L", (4, 4)))
    assert len(load_dataset(tmp_path, need_labels=False).X) == 1
    with pytest.raises(InputError, match="no sub-folders of images"):
        load_dataset(tmp_path)
    (tmp_path / "b.jpg").write_text("not an image")
    with pytest.raises(InputError, match=r"b\.jpg"):
        load_dataset(tmp_path, need_labels=False)


def test_photo_crops_depend_on_the_seed_and_not_on_the_count():
    few, many = photo_crops(4, 16, 0), photo_crops(9, 16, 0)
    assert (many.X.shape, many.X.dtype) == ((9, 16, 16, 3), np.uint8)
    assert (few.classes, few.y.tolist()) == (("china", "flower"), [0, 1, 0, 1])
    np.testing.assert_array_equal(few.X, many.X[:4])
    assert (few.X != photo_crops(4, 16, 1).X).any()
