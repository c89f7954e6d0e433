import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from nasprobe import InputError, load, pick
from nasprobe.picking.export import export, staged
from nasprobe.picking.prediction import ExportedModel

RELEASED = Path(__file__).with_name("released")
WEIGHTS = "model/data/weights/"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "model")


@pytest.fixture
def new():
    return pd.read_csv(RELEASED / "new.csv")


def parts_of(folder):
    with zipfile.ZipFile(folder / "model.pt2") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(folder, parts):
    with zipfile.ZipFile(folder / "model.pt2", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def saved(value):
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_folder_of_the_first_release_gives_its_predictions(new):
    model = load(RELEASED)
    assert model.predict(new).tolist() == new.released.tolist()
    assert (model.labels[model.predict_proba(new).argmax(1)] == new.released).all()
    assert model.predict(new[new.columns[::-1]][::-1]).tolist() == new.released.tolist()[::-1]
    assert model.predict(new.rename(columns=str.upper)).tolist() == new.released.tolist()


def test_the_archive_of_an_older_torch_opens(folder, new):
    graph, tensors = parts_of(folder)["model/models/model.json"], load(folder).model.tensors
    older = {"serialized_state_dict.pt": saved(tensors), "serialized_constants.pt": saved({})}
    repack(folder, {"serialized_exported_program.json": graph, **older})
    assert load(folder).predict(new).tolist() == new.released.tolist()


def test_a_table_is_predicted_alike_in_a_fresh_process(rings, tmp_path):
    X, y = rings
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "pen": ["01", "02", "X3", ""] * 100})
    table.assign(ring=np.where(y == "inner", "=1+1", "outer")).to_csv(tmp_path / "t.csv")
    choice = pick(tmp_path / "t.csv", label="ring", minutes=0.3, space="mlp", jobs=1, out=tmp_path)
    (new := tmp_path / "new.csv").write_text("pen,b,a\n01,1000,1000\n,,\nnew,1200,1000\n")
    command = "from nasprobe.cli import main; main()", "predict", tmp_path, new, "--json"
    out = tmp_path / "predictions.csv"
    printed = json.loads(subprocess.check_output([sys.executable, "-c", *command, "--out", out]))
    assert printed["predictions"] == choice.predict(new).tolist() == ["=1+1", "=1+1", "outer"]
    assert printed["probabilities"] == choice.predict_proba(new).tolist()
    written = pd.read_csv(out)
    assert written.prediction.tolist() == ["'=1+1", "'=1+1", "outer"]
    np.testing.assert_allclose(written.probability_outer, choice.predict_proba(new)[:, 1])


def test_images_are_predicted_by_their_files(tmp_path, run_json, run):
    rng = np.random.default_rng(0)

    def draw(file, is_light, side):
        file.parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(100, size=(side, side, 3), dtype=np.uint8) + np.uint8(150 * is_light)
        Image.fromarray(pixels).save(file)

    for n in range(40):
        draw(tmp_path / "photos" / ("dark", "light")[n % 2] / f"{n}.png", n % 2, 8)
    for n, is_light in enumerate([1, 0, 1]):
        draw(tmp_path / "new" / f"{n}.png", is_light, 10 + n)
    choice = pick(tmp_path / "photos", minutes=0.1, jobs=1, out=tmp_path / "model")
    printed = run_json("predict", tmp_path / "model", tmp_path / "new")
    assert printed["files"] == ["0.png", "1.png", "2.png"]
    assert printed["predictions"] == choice.predict(tmp_path / "new").tolist()
    assert printed["predictions"] == ["light", "dark", "light"]
    assert "dark" in run("predict", tmp_path / "model", tmp_path / "new/1.png").stdout

    record = json.loads((tmp_path / "model/choice.json").read_text())
    for dropped in (), ("format", "brightest"):
        kept = {key: value for key, value in record.items() if key not in dropped}
        (tmp_path / "model/choice.json").write_text(json.dumps(kept))
        with pytest.raises(InputError, match="same units"):
            load(tmp_path / "model").predict(rng.random((2, 8, 8, 3)))


def test_text_is_predicted_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("entanglement.data.embedding.cache_dir", lambda: tmp_path / "cache")
    if "torchvision" not in sys.modules:
        monkeypatch.setitem(sys.modules, "torchvision", None)
    from transformers import BertConfig, BertModel, BertTokenizer

    monkeypatch.chdir(tmp_path)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", *"abcdef"]
    torch.manual_seed(0)
    BertModel(
        BertConfig(
            vocab_size=13,
            hidden_size=16,
            num_hidden_layers=1,
            num_attention_heads=1,
            intermediate_size=8,
        )
    ).save_pretrained("bert")
    BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained("bert")
    texts = [f"{w} {w} {a} {b}" for a in "abcdef" for b in "abcdef" for w in ("good", "bad")]
    choice = pick((texts, ["yes", "no"] * 36), embed="bert", minutes=0.1, jobs=1, out="model")
    monkeypatch.chdir("model")
    new = ["bad bad a f", "good good c c", ""]
    np.testing.assert_array_equal(load(".").predict_proba(new), choice.predict_proba(new))
    assert load(".").predict(new)[:2].tolist() == ["no", "yes"]


def test_bad_input_is_one_message(folder, new, tmp_path, refusal):
    new.drop(columns="along").to_csv(lacking := tmp_path / "lacking.csv", index=False)
    assert "lacks the column(s) 'along'" in refusal("predict", folder, lacking)
    assert "holds no choice.json" in refusal("predict", tmp_path, lacking)
    record = (folder / "choice.json").read_text()
    assert "choice.json" in refusal("predict", folder, lacking, "--out", folder / "choice.json")
    assert (folder / "choice.json").read_text() == record
    with pytest.raises(InputError, match=r"sample 1 .* too large"):
        load(folder).predict(new[:2].assign(along=[20, 1e300]))
    for damaged, words in [
        (record[:100], "Can't open"),
        ("[]", "Can't open"),
        (record.replace('"classes": [', '"classes": ["third",'), "not the one"),
        (record.replace("{", '{"format": 99,', 1), "Upgrade"),
    ]:
        (folder / "choice.json").write_text(damaged)
        assert words in refusal("predict", folder, lacking)
    (folder / "choice.json").write_text(record)
    (folder / "model.pt2").write_bytes(b"PK")
    assert "Can't open" in refusal("predict", folder, lacking)


def test_no_code_in_the_folder_is_run(folder, new, tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    parts, listing = parts_of(folder), f"{WEIGHTS}model_weights_config.json"
    graph = parts[name := "model/models/model.json"]
    repack(folder, parts | {"model/data/sample_inputs/model.pt": saved(Touching())})
    assert load(folder).predict(new).tolist() == new.released.tolist()
    for changes in (
        {f"{WEIGHTS}model.pt": saved(Touching())},
        {listing: parts[listing].replace(b'"use_pickle": false', b'"use_pickle": true')},
        {name: graph.replace(b"torch.ops.aten.sub.Tensor", b"torch.load")},
        {name: graph.replace(b"aten.sub.Tensor", b"aten.from_file.default")},
    ):
        repack(folder, parts | changes)
        with pytest.raises(InputError, match=r"Can't open .*(Unpickling|never run|none of torch)"):
            load(folder)
    assert not (tmp_path / "touched").exists()


class Varied(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.register_buffer("unsaved", torch.randn(4), persistent=False)
        self.constant = torch.randn(4)

    def forward(self, x):
        with torch.no_grad():
            largest = x.max(1).values
        tokens = self.layer(torch.cat(x.chunk(2, -1)[::-1], -1)).masked_fill(x > 1, -torch.inf)
        pooled = tokens.exp()[:, [0, 1]].reshape(2 * x.shape[0], 4).double().view(-1, 2, 4).mean(1)
        return pooled.float() * self.unsaved + self.constant + largest


def test_a_program_computes_what_its_network_does(tmp_path):
    torch.manual_seed(0)
    network, samples = Varied().eval(), torch.randn(5, 3, 4)
    assert export(network, samples, tmp_path, onnx=False) == []
    for batch in samples, samples[:1]:
        torch.testing.assert_close(ExportedModel(tmp_path / "model.pt2")(batch), network(batch))


def test_nothing_in_the_folder_is_lost_or_half_written(tmp_path):
    def write(text, then=lambda: None):
        with staged(tmp_path) as scratch:
            (scratch / "model.pt2").write_text(text)
            then()

    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "model.onnx").write_text("stale")
    write("first")
    write("second")
    with pytest.raises(ZeroDivisionError):
        write("broken", lambda: 1 / 0)
    files = {p.relative_to(tmp_path).as_posix(): p.read_text() for p in tmp_path.rglob("*.*")}
    assert files == {
        "notes.txt": "mine",
        "previous-1/model.onnx": "stale",
        "previous-2/model.pt2": "first",
        "model.pt2": "second",
    }
