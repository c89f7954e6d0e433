import os
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from entanglement import InputError
from entanglement.data import arrays, load_dataset


def encoded(like, source):
    return load_dataset(source, like=like, need_labels=False).X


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
    monkeypatch.setattr(arrays, "MAX_VALUES", 200)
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


def fill(root, *files):
    for file in files:
        save(root / f"{file}.png", Image.new("L", (4, 4)))
    return root


def test_links_are_followed_without_looping(tmp_path):
    root = fill(tmp_path, "far/1", "dogs/2", "set/cat/3") / "set"
    (root / "cat/linked.png").symlink_to("../../far/1.png")
    (root / "dog").symlink_to("../dogs")
    (root / "cat/more").symlink_to("../../far")
    (root / "cat/up").symlink_to("..")
    (root / "cat/self").symlink_to(".")
    (root / "above").symlink_to("..")
    files = ["cat/3.png", "cat/linked.png", "cat/more/1.png", "dog/2.png"]
    assert load_dataset(root).sources.tolist() == files
    (root / "cat/broken.png").symlink_to("gone.png")
    with pytest.raises(InputError, match=r"broken\.png"):
        load_dataset(root)


@pytest.mark.parametrize(
    ("train", "test", "more"),
    [
        ("training_set", "test_set", []),
        ("train", "valid", []),
        ("seg_train", "seg_test", ["seg_pred/1"]),
        ("TrainSet", "Testing", ["val/cat/9"]),
    ],
)
def test_other_names_of_splits(tmp_path, train, test, more):
    fill(tmp_path, f"{train}/cat/1", f"{train}/dog/2", f"{test}/cat/3", f"{test}/dog/4", *more)
    assert load_dataset(tmp_path).sources.tolist() == ["cat/1.png", "dog/2.png"]
    assert load_dataset(tmp_path, split="test").sources.tolist() == ["cat/3.png", "dog/4.png"]


def test_splits_beside_an_unlabelled_one_and_two_candidates(tmp_path):
    fill(tmp_path, "train/cat/1", "train/dog/2", "test/3")
    assert load_dataset(tmp_path).classes == ("cat", "dog")
    fill(tmp_path, "train_extra/cat/4")
    with pytest.raises(InputError, match="more than one sub-folder 'train'"):
        load_dataset(tmp_path)


def test_a_class_called_train_may_have_sub_folders(tmp_path):
    fill(tmp_path, "bus/1", "car/2", "train/steam/3", "train/diesel/4")
    assert load_dataset(tmp_path).classes == ("bus", "car", "train")


def test_large_photographs_of_one_size_are_resized(tmp_path):
    for name in ("a/1.jpg", "b/2.jpg"):
        save(tmp_path / "set" / name, Image.new("RGB", (640, 480)))
    np.savez(tmp_path / "set.npz", X=np.zeros((2, 480, 640, 3), np.uint8), y=[0, 1])
    for source in ("set", "set.npz"):
        data = load_dataset(tmp_path / source)
        assert data.X.shape == (2, 64, 64, 3)
        assert "640 x 480" in data.warnings[0]
        assert encoded(data, [Image.new("L", (90, 70))]).shape == (1, 64, 64, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_can_be_shown_and_opened(tmp_path):
    latin = os.fsdecode(b"caf\xe9")
    data = load_dataset(fill(tmp_path / latin, f"{latin}/{latin}", "tea/1"))
    assert data.classes == ("caf\\xe9", "tea")
    assert "caf\\xe9/caf\\xe9.png" in " ".join([data.name, *data.sources]).encode().decode()
    assert Path(data.files[0]).is_file()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_damaged_exif_does_not_cost_the_picture(tmp_path, suffix):
    exif = Image.Exif()
    exif.update({0x0112: 3, 0x010F: "maker", 0x011A: 72.0, 0x0132: "2020:01:01 00:00:00"})
    sound, generator = exif.tobytes(), np.random.default_rng(0)
    for number in range(60):
        damaged = np.frombuffer(sound, np.uint8).copy()
        damaged[generator.integers(6, len(sound), 3)] = generator.integers(0, 256, 3)
        cut = damaged.tobytes()[: 20 if number == 0 else None]
        save(tmp_path / f"a/{number}.{suffix}", Image.new("RGB", (8, 8), "grey"), exif=cut)
    np.testing.assert_allclose(load_dataset(tmp_path).X, np.full((60, 8, 8, 3), 128), atol=2)


@pytest.mark.parametrize("turn", range(1, 9))
def test_every_orientation_is_pillows(tmp_path, turn):
    exif = Image.Exif()
    exif[0x0112] = turn
    save(tmp_path / "a/1.png", Image.frombytes("L", (3, 2), bytes(range(6))), exif=exif)
    with Image.open(tmp_path / "a/1.png") as picture:
        upright = ImageOps.exif_transpose(picture)
    np.testing.assert_array_equal(load_dataset(tmp_path).X[0, ..., 0], upright)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_white_ink_on_transparency_stays_visible(tmp_path, mode):
    for name, shade in ("black", 0), ("white", 255):
        drawing = np.full((4, 4, 4), shade, np.uint8)
        drawing[..., 3] = 255 * np.eye(4)
        save(tmp_path / name / "a.png", Image.fromarray(drawing).convert(mode))
    assert (load_dataset(tmp_path).X[..., 0] // 255 == [1 - np.eye(4), np.eye(4)]).all()


def deep_png(values, kind):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, kind, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + rows, b"IEND"]))


def deep_tiff(values):
    tags = {256: 4, 257: 4, 258: 16, 262: 2, 273: 8, 277: 3, 279: 2 * values.size}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    start = b"II*\0" + struct.pack("<I", 8 + 2 * values.size) + values.astype("<u2").tobytes()
    return start + struct.pack("<H", len(tags)) + entries + bytes(4)


def test_16_bit_colour_keeps_its_precision(tmp_path):
    values = np.arange(48).reshape(4, 4, 3) * 9
    opaque, grey = np.full((4, 4, 1), 65535), values[..., :1]
    files = {
        "a.png": deep_png(values, 2),
        "b.png": deep_png(np.dstack([values, opaque]), 6),
        "c.tif": deep_tiff(values),
        "d.ppm": b"P6 4 4 65535 " + values.astype(">u2").tobytes(),
        "e.png": deep_png(np.dstack([grey, opaque]), 4),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    X = load_dataset(tmp_path, need_labels=False).X
    np.testing.assert_allclose(257 * X, [*[values] * 4, grey.repeat(3, 2)], atol=0.01)
    assert load_dataset(tmp_path, need_labels=False, image_size=2).X.all()


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_several_pages_or_frames_are_refused(tmp_path, suffix):
    def pages(name, **options):
        first, second = Image.new("RGB", (4, 4), "red"), Image.new("RGB", (4, 4), "blue")
        save(tmp_path / "a" / name, first, save_all=True, append_images=[second], **options)

    pages("phone.jpg", format="MPO")
    pages("slide.tif", tiffinfo={254: 1})  # its second page is a thumbnail
    np.testing.assert_allclose(load_dataset(tmp_path).X.mean((0, 1, 2)), [255, 0, 0], atol=2)
    pages(f"stack.{suffix}")
    with pytest.raises(InputError, match=r"stack\..* several pages or frames"):
        load_dataset(tmp_path)
