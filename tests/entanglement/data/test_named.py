import gzip
import hashlib
import http.server
import io
import pickle
import subprocess
import sys
import tarfile
import threading

import numpy as np
import pytest
from scipy.io import savemat
from sklearn.datasets import load_digits

from entanglement import InputError
from entanglement.common import DATASET_NAMES
from entanglement.data import load_dataset, named, photo_crops, resolve_data_dir

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), dtype=np.uint8)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path[1:])
        if content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content[: self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every download address points at this loopback server."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut = {}, [], None
        server.url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(named, "URLS", dict.fromkeys(named.URLS, server.url))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    def publish(name, file, content):
        server.files[file] = content
        monkeypatch.setitem(named.MD5[name], file, hashlib.md5(content).hexdigest())

    return publish


def batch(images, labels):
    return pickle.dumps({"data": images.transpose(0, 3, 1, 2).reshape(3, -1), "labels": labels})


def cifar_archive():
    members = {f"data_batch_{n}": batch(IMAGES, [0, 1, 1]) for n in range(1, 6)}
    members["test_batch"] = batch(IMAGES, [1, 0, 0])
    members["batches.meta"] = pickle.dumps({b"label_names": ["cat", "dog"]}, protocol=2)
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def test_a_missing_set_is_downloaded_once(tmp_path, server, publish, capfd):
    publish("cifar10", "cifar-10-python.tar.gz", cifar_archive())
    assert len(load_dataset("CIFAR-10", data_dir=tmp_path / "new").X) == 15
    test = load_dataset("cifar10", split="test", data_dir=tmp_path / "new")
    np.testing.assert_array_equal(test.X, IMAGES)
    assert (test.name, test.classes, test.class_index(1)) == ("cifar10", ("cat", "dog"), 1)
    assert len(server.requests) == 1
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["cifar-10-batches-py"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("fault", ["absent", "altered", "cut short"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(tmp_path, server, publish, fault):
    file, content = "cifar-10-python.tar.gz", cifar_archive()
    publish("cifar10", file, content)
    server.files[file] = {"absent": None, "altered": content + b"x", "cut short": content}[fault]
    server.cut = 100 if fault == "cut short" else None
    with pytest.raises(InputError) as error:
        load_dataset("cifar10", data_dir=tmp_path)
    assert f"unpack {server.url}{file} in {tmp_path}" in str(error.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="every later Python has the argument")
def test_unpacking_needs_no_filter_which_python_3_11_2_lacks(tmp_path, publish, monkeypatch):
    extract = tarfile.TarFile.extractall
    monkeypatch.setattr(tarfile.TarFile, "extractall", lambda self, path: extract(self, path))
    publish("cifar10", "cifar-10-python.tar.gz", cifar_archive())
    assert len(load_dataset("cifar10", data_dir=tmp_path).X) == 15


def test_ctrl_c_while_unpacking_leaves_nothing(tmp_path, publish, monkeypatch):
    def interrupted(archive, path, **options):
        archive.extract(archive.next(), path, **options)
        raise KeyboardInterrupt

    publish("cifar10", "cifar-10-python.tar.gz", cifar_archive())
    monkeypatch.setattr(tarfile.TarFile, "extractall", interrupted)
    with pytest.raises(KeyboardInterrupt):
        load_dataset("cifar10", data_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_only_the_missing_idx_file_is_downloaded(tmp_path, server, publish):
    (tmp_path / "FashionMNIST/raw").mkdir(parents=True)
    (tmp_path / "FashionMNIST/raw/t10k-images-idx3-ubyte").write_bytes(idx(IMAGES[..., 0]))
    labels = gzip.compress(idx(np.array([9, 0, 9], dtype=np.uint8)))
    publish("fashion-mnist", "t10k-labels-idx1-ubyte.gz", labels)
    data = load_dataset("Fashion-MNIST", split="test", data_dir=tmp_path)
    np.testing.assert_array_equal(data.X, IMAGES[..., :1])
    assert (data.classes, data.class_index("9")) == (("T-shirt/top", "Ankle boot"), 1)
    assert len(server.requests) == 1


def test_svhn_label_10_is_the_digit_0(tmp_path, publish):
    content = io.BytesIO()
    savemat(content, {"X": IMAGES.transpose(1, 2, 3, 0), "y": [[10], [8], [9]]})
    publish("svhn", "train_32x32.mat", content.getvalue())
    data = load_dataset("svhn", data_dir=tmp_path)
    np.testing.assert_array_equal(data.X, IMAGES)
    assert data.classes == ("0", "8", "9")
    for size in (0, 50, 500):
        (tmp_path / "train_32x32.mat").write_bytes(content.getvalue()[:size])
        with pytest.raises(InputError, match="damaged"):
            load_dataset("svhn", data_dir=tmp_path)


def test_imagenet16_is_fetched_by_hand_and_keeps_120_classes(tmp_path, server):
    with pytest.raises(InputError, match=r"NAS-Bench-201.*train_data_batch_1 .* val_data"):
        load_dataset("ImageNet16-120", data_dir=tmp_path)
    for number in range(1, 11):
        content = batch(IMAGES[:, :16, :16], [1, 120, 121])
        (tmp_path / f"train_data_batch_{number}").write_bytes(content)
    data = load_dataset("imagenet16-120", data_dir=tmp_path)
    np.testing.assert_array_equal(data.X, np.tile(IMAGES[:2, :16, :16], (10, 1, 1, 1)))
    assert (data.classes, server.requests) == (("0", "119"), [])


def test_every_name_has_a_reader():
    assert tuple(named.READERS) == DATASET_NAMES


def test_digits_are_scikit_learns():
    data, reference = load_dataset("digits"), load_digits()
    np.testing.assert_array_equal(data.scaled(), reference.images[..., None] / 16)
    np.testing.assert_array_equal(data.y, reference.target)
    with pytest.raises(InputError, match="no test split"):
        load_dataset("digits", split="test")


@pytest.mark.parametrize(
    ("name", "shape", "fourth_class"),
    [
        ("cifar10", (32, 32, 3), "cat"),
        ("cifar100", (32, 32, 3), "bear"),
        ("svhn", (32, 32, 3), "3"),
        ("mnist", (28, 28, 1), "3"),
        ("fashion-mnist", (28, 28, 1), "Dress"),
    ],
)
def test_real_files(data_dir, name, shape, fourth_class):
    data = load_dataset(name, split="test", data_dir=data_dir)
    assert (data.X.shape[1:], data.X.dtype, data.classes[3]) == (shape, np.uint8, fourth_class)


def test_the_data_folder_is_the_argument_then_the_variable_then_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NASPROBE_DATA", str(tmp_path))
    assert (resolve_data_dir("mine").name, resolve_data_dir(None)) == ("mine", tmp_path)
    monkeypatch.delenv("NASPROBE_DATA")
    assert "nasprobe" in resolve_data_dir(None).parts


def test_loading_cifar10_imports_no_heavy_library(tmp_path, publish):
    publish("cifar10", "cifar-10-python.tar.gz", cifar_archive())
    load_dataset("cifar10", data_dir=tmp_path)
    code = (
        "import sys; from entanglement.data import load_dataset, named; named.URLS.clear();"
        "load_dataset('cifar10', data_dir=sys.argv[1]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert not {"pandas", "PIL", "scipy", "sklearn", "pooch", "torch", "tqdm"} & set(modules)


def test_photo_crops_depend_on_the_seed_and_not_on_the_count():
    few, many = photo_crops(4, 16, 0), photo_crops(9, 16, 0)
    assert (many.X.shape, many.X.dtype) == ((9, 16, 16, 3), np.uint8)
    assert (few.classes, few.y.tolist()) == (("china", "flower"), [0, 1, 0, 1])
    np.testing.assert_array_equal(few.X, many.X[:4])
    assert (few.X != photo_crops(4, 16, 1).X).any()
