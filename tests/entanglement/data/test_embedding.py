"""Embeddings, from tiny models that are built here."""

import json
import shutil
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from entanglement import InputError
from entanglement.data import Encoding, load_dataset, pretrained

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "good", "bad", "film", "very"]
TEXTS = ["a very good film", "a bad film", "good", "a very very very bad film", "a bad film"]
LABELS = [1, 0, 1, 0, 0]
IMAGES = np.random.default_rng(0).integers(0, 256, (5, 16, 16, 3), dtype=np.uint8)
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
FOR_TEXT = {"vocab_size": len(WORDS), "max_position_embeddings": 12, **TINY}
FOR_IMAGES = {"image_size": 16, "patch_size": 8, **TINY}
PIXELS = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 127.5 - 1


def encoded(like, source):
    return load_dataset(source, like=like, need_labels=False).X


@pytest.fixture(scope="module")
def hf():
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        if "torchvision" not in sys.modules:
            patch.setitem(sys.modules, "torchvision", None)  # the extra does without it
        import transformers

        yield transformers


@pytest.fixture(scope="module")
def tokenizer(hf):
    return hf.BertTokenizer({word: n for n, word in enumerate(WORDS)})


@pytest.fixture(scope="module")
def processor(hf):
    return hf.ViTImageProcessorPil(size={"height": 16, "width": 16})


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory, hf, tokenizer, processor):
    folder = tmp_path_factory.mktemp("models")
    text = hf.BertModel(hf.BertConfig(**FOR_TEXT)).eval()
    image = hf.ViTForImageClassification(hf.ViTConfig(**FOR_IMAGES)).eval()
    states = [text(**tokenizer(one, return_tensors="pt"))[0][0] for one in TEXTS]
    return {
        "text": (saved(folder / "t", text, tokenizer), np.stack([one.mean(0) for one in states])),
        "image": (saved(folder / "i", image, processor), image.vit(PIXELS)[0].mean(1).numpy()),
    }


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("entanglement.data.embedding.cache_dir", lambda: tmp_path / "cache")


def test_a_text_column_is_embedded_beside_the_others(models, tmp_path):
    model, expected = models["text"]
    frame = pd.DataFrame({"stars": [5, 1, 4, 1, 2], "review": TEXTS, "label": LABELS})
    frame.to_csv(tmp_path / "a.csv", index=False)
    state = torch.get_rng_state()
    data = load_dataset(tmp_path / "a.csv", embed=model)
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_allclose(data.X, np.column_stack([frame.stars, expected]), atol=1e-5)
    assert (data.columns["review"], data.feature_names[1]) == ("text, embedded", "review[0]")
    assert load_dataset(data, embed=model) is data
    np.testing.assert_array_equal(encoded(data, frame[2:3]), data.X[2:3])
    listed = load_dataset(TEXTS, LABELS, embed=model)
    np.testing.assert_allclose(encoded(listed, TEXTS[::-1]), expected[::-1], atol=1e-5)


def test_images_are_embedded_from_arrays_and_from_folders(models, tmp_path):
    model, expected = models["image"]
    for n, image in enumerate(IMAGES):
        (tmp_path / f"set/{n // 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"set/{n // 3}/{n}.png")
    for source in ((IMAGES / 255, LABELS), tmp_path / "set"):
        data = load_dataset(source, embed=model)
        np.testing.assert_allclose(data.X, expected, atol=1e-5)
        assert data.take([1]).pictures.shape == (1, 16, 16, 3)
        np.testing.assert_allclose(encoded(data, IMAGES[:2]), expected[:2], atol=1e-5)


def test_the_cache_goes_by_the_content_of_samples_and_model(models, tmp_path, monkeypatch):
    model, seen = shutil.copytree(models["text"][0], tmp_path / "model"), []

    def of_texts(self, texts):
        seen.append(sorted(texts))
        return np.ones((len(texts), 2), "f4")

    monkeypatch.setattr(pretrained.Pretrained, "of_texts", of_texts)
    load_dataset(TEXTS, LABELS, embed=model, classes=[0])
    load_dataset(TEXTS[::-1], LABELS, embed=model.rename(tmp_path / "moved"))
    (tmp_path / "moved/config.json").write_text("{}")
    load_dataset(TEXTS[:1], [0], embed=tmp_path / "moved")
    assert seen == [[TEXTS[1], TEXTS[3]], [TEXTS[0], TEXTS[2]], [TEXTS[0]]]


def test_a_models_own_code_is_not_run(models, tmp_path):
    model = shutil.copytree(models["text"][0], tmp_path / "model")
    (model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (model / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match="never run"):
        load_dataset(TEXTS, LABELS, embed=model)
    assert not (tmp_path / "ran").exists()


def test_a_model_for_other_data_is_refused(models):
    for X, kind, message in (
        (IMAGES, "text", "as a model for images"),
        (TEXTS, "image", "as a model for text"),
        (np.eye(5), "text", "no images or free text"),
    ):
        with pytest.raises(InputError, match=message):
            load_dataset(X, LABELS, embed=models[kind][0])


def test_only_the_samples_that_probe_are_embedded_or_resized(models):
    folder, expected = models["image"]
    data = load_dataset(IMAGES, LABELS, embed=folder, limit=3)
    assert len(data.y) == 3
    np.testing.assert_allclose(data.X, expected[data.source_rows], atol=1e-5)
    # All 1,797 at this size would be past the size limit.
    assert load_dataset("digits", image_size=800, limit=4).X.shape == (4, 800, 800, 1)


def assert_embeds(folder, X, expected):
    np.testing.assert_allclose(load_dataset(X, LABELS, embed=folder).X, expected, atol=1e-5)


@pytest.mark.parametrize(("kind", "padding"), [("CLIP", False), ("Siglip", "max_length")])
def test_a_model_of_images_and_text_gives_its_own_features(
    hf, tokenizer, processor, tmp_path, kind, padding
):
    text = FOR_TEXT | {"bos_token_id": 2, "eos_token_id": 3, "pad_token_id": 0}
    config = getattr(hf, f"{kind}Config")(text_config=text, vision_config=FOR_IMAGES)
    model = getattr(hf, f"{kind}Model")(config).eval()
    saved(tmp_path, model, tokenizer, processor)
    assert_embeds(tmp_path, IMAGES, model.get_image_features(PIXELS).pooler_output)
    inputs = (tokenizer(one, padding=padding, max_length=12, return_tensors="pt") for one in TEXTS)
    features = [model.get_text_features(one.input_ids, one.attention_mask) for one in inputs]
    assert_embeds(tmp_path, TEXTS, torch.cat([one.pooler_output for one in features]))


def test_one_tower_keeps_its_projection(hf, processor, tmp_path):
    model = hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(projection_dim=3, **FOR_IMAGES))
    assert_embeds(saved(tmp_path, model, processor), IMAGES, model.eval()(PIXELS).image_embeds)


def test_a_masked_autoencoder_sees_the_whole_image(hf, processor, tmp_path):
    model = hf.ViTMAEModel(hf.ViTMAEConfig(mask_ratio=0.75, **FOR_IMAGES)).eval()
    saved(tmp_path, model, processor)
    model.config.mask_ratio = 0.0
    assert_embeds(tmp_path, IMAGES, model(PIXELS).last_hidden_state.mean(1))


def test_t5_and_dpr_give_their_own_embeddings(hf, tokenizer, tmp_path):
    ids = [tokenizer(text, return_tensors="pt").input_ids for text in TEXTS]
    config = hf.T5Config(vocab_size=len(WORDS), d_model=8, d_kv=4, d_ff=8, num_layers=1)
    for kind in (hf.T5ForConditionalGeneration, hf.T5EncoderModel):
        model = kind(config).eval()
        expected = torch.cat([model.encoder(one)[0].mean(1) for one in ids])
        assert_embeds(saved(tmp_path / kind.__name__, model, tokenizer), TEXTS, expected)
    for kind in (hf.DPRContextEncoder, hf.DPRQuestionEncoder):
        model = kind(hf.DPRConfig(projection_dim=3, **FOR_TEXT)).eval()
        expected = torch.cat([model(one).pooler_output for one in ids])
        assert_embeds(saved(tmp_path / kind.__name__, model, tokenizer), TEXTS, expected)


def with_steps(folder, **steps):
    """Declare sentence-transformers' steps after the transformer, each with its settings."""
    listed = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, (kind, settings) in enumerate(steps.items(), 1):
        listed.append({"path": f"{number}_{kind}", "type": f"sentence_transformers.models.{kind}"})
        (folder / listed[-1]["path"]).mkdir(exist_ok=True)
        (folder / listed[-1]["path"] / "config.json").write_text(json.dumps(settings))
    (folder / "modules.json").write_text(json.dumps(listed))
    return folder


def test_a_sentence_model_has_its_own_length_pooling_and_layers(models, hf, tokenizer, tmp_path):
    folder = shutil.copytree(models["text"][0], tmp_path / "model")
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}
    with_steps(folder, Pooling=pooling, Dense={}, Normalize={})
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 5}')
    dense = torch.nn.ModuleDict({"linear": torch.nn.Linear(16, 3)})
    torch.save(dense.state_dict(), folder / "2_Dense/pytorch_model.bin")
    model = hf.AutoModel.from_pretrained(folder)
    inputs = (tokenizer(one, truncation=True, max_length=5, return_tensors="pt") for one in TEXTS)
    states = [model(**one)[0][0] for one in inputs]
    vectors = dense.linear(torch.stack([torch.cat([one[0], one.amax(0)]) for one in states])).tanh()
    assert_embeds(folder, TEXTS, vectors / vectors.norm(dim=1, keepdim=True))
    with pytest.raises(InputError, match=r"step .*LSTM is not supported"):
        load_dataset(TEXTS, LABELS, embed=with_steps(folder, Pooling={}, LSTM={}))


def test_weights_that_the_files_lack_are_refused(models, tmp_path):
    folder = shutil.copytree(models["text"][0], tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(InputError, match=r"lack 16 weight.*encoder\.layer\.1"):
        load_dataset(TEXTS, LABELS, embed=folder)


def test_a_model_that_padding_sways_is_refused(hf, tokenizer, tmp_path):
    saved(tmp_path, hf.FNetModel(hf.FNetConfig(**FOR_TEXT)), tokenizer)
    with pytest.raises(InputError, match="rest of its batch"):
        load_dataset(TEXTS, LABELS, embed=tmp_path)


def test_new_samples_are_refused_once_the_model_has_changed(models, hf, tmp_path):
    folder = with_steps(shutil.copytree(models["text"][0], tmp_path / "model"), Pooling={})
    data = load_dataset(TEXTS, LABELS, embed=folder)
    stored = Encoding.from_json(json.loads(json.dumps(asdict(data.encoding))))
    (folder / "README.md").write_text("Notes change no embedding.")
    np.testing.assert_array_equal(encoded(stored, TEXTS), data.X)
    with_steps(folder, Pooling={"pooling_mode": "cls"})
    with pytest.raises(InputError, match="has changed"):
        encoded(stored, TEXTS)
    saved(with_steps(folder, Pooling={}), hf.BertModel(hf.BertConfig(**FOR_TEXT)))
    with pytest.raises(InputError, match="has changed"):
        encoded(stored, TEXTS)


def test_an_encoding_stored_without_a_version_keeps_its_embeddings(models, tmp_path):
    model, plain_means = models["text"]
    folder = with_steps(shutil.copytree(model, tmp_path / "model"), Pooling={}, Normalize={})
    stored = asdict(load_dataset(TEXTS, LABELS, embed=folder).encoding)
    del stored["model_version"]
    np.testing.assert_allclose(encoded(Encoding.from_json(stored), TEXTS), plain_means, atol=1e-5)


def test_a_hubs_model_is_named_with_a_slash_and_kept_at_its_commit(tmp_path, monkeypatch):
    import huggingface_hub

    def download(name, file, revision):
        asked.add((name, revision))
        return tmp_path / (revision or "latest") / file

    asked = set()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    version = pretrained.Pretrained("owner\\model", "cpu").version
    assert pretrained.Pretrained("owner/model", "cpu", version).version == version
    assert asked == {("owner/model", None), ("owner/model", "latest")}
    for path in ("C:\\models\\absent", "\\\\server\\share\\absent", "/absent"):
        with pytest.raises(InputError, match="no folder"):
            pretrained.Pretrained(path, "cpu")
