import io
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from nasprobe import InputError, load, pick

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
