"""The data sets the input: its shape, its type and its classes."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from nasprobe import InputError, Method, Scorer, Space, search
from nasprobe.result import NetworkWarning

pytestmark = pytest.mark.filterwarnings("error::nasprobe.result.NetworkWarning")

LABELS = torch.arange(40) % 5


def noise(*shape):
    return torch.randn(40, *shape, generator=torch.Generator().manual_seed(0))


IDS = noise(12).abs().mul(9).long()
MASK = torch.ones_like(IDS)


def pooled(channels=3, classes=10):
    return nn.Sequential(
        nn.Conv2d(channels, 8, 3, padding=1),
        *(nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, classes)),
    )


class Pooled(Space):
    name = "pooled"

    def sample(self, rng):
        return "one"

    def build(self, arch, task):
        return pooled(task.channels, task.classes)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 8), nn.Linear(8, 5)

    def forward(self, input_ids, attention_mask=None):
        weights = 1 if attention_mask is None else attention_mask[..., None]
        return {"logits": self.head(self.embed(input_ids) * weights)}


class Seen(Method):
    name = "seen"

    def score(self, model, images, labels):
        self.images = images
        return 0.0


@pytest.mark.parametrize("shape", [(3, 96, 96), (1, 20, 72), (8, 10, 12)])
def test_images_keep_their_shape_and_classes(shape):
    scorer = Scorer(Pooled(), dataset=(noise(*shape), torch.arange(40) % 37), method="screen")
    flops = 8 * 9 * np.prod(shape) + 8 * 37
    result = scorer.measure(pooled(shape[0], 37))
    assert (result.details["input_shape"], result.flops) == (shape, flops)
    assert (scorer.measure("one").flops, scorer("one")) == (flops, result.score)


def test_a_folder_sets_the_task_and_image_size_overrules(tmp_path):
    for number, pixels in enumerate(noise(24, 40, 3)[:12].sigmoid().mul(255).byte().numpy()):
        (tmp_path / f"{number % 3}").mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / f"{number % 3}" / f"{number}.png")
    for size, shape in ((None, (3, 24, 40)), (16, (3, 16, 16))):
        task = Scorer(Pooled(), tmp_path, image_size=size).protocol.task
        assert (task.input_shape, task.classes) == (shape, 3)
    assert Scorer(dataset=tmp_path).protocol.task.name == "cifar10"
    assert Scorer(dataset=tmp_path, task="data", image_size=8).protocol.task.classes == 3


def test_image_size_needs_no_data():
    result = Scorer(method="screen", image_size=64).measure(pooled())
    assert result.details["input_shape"] == (3, 64, 64)


def test_classes_that_a_few_samples_miss_still_count():
    stream = TensorDataset(noise(6).repeat(10, 1) + torch.arange(400)[:, None], torch.arange(400))
    assert Scorer(Pooled(), stream).protocol.task.classes > 390


@pytest.mark.parametrize("shape", [(6, 128), (6, 6)])
@pytest.mark.parametrize("wrap", [tuple, lambda pair: DataLoader(TensorDataset(*pair), 16)])
def test_series_are_passed_as_they_are(shape, wrap):
    method, series = Seen(), 5 * noise(*shape) + 3
    Scorer(dataset=wrap((series, LABELS)), method=method)(nn.Conv1d(6, 4, 3))
    assert sorted(method.images.tolist()) == sorted(series.tolist())


def test_the_same_array_is_grey_images_to_a_network_for_them():
    result = Scorer(dataset=(noise(12, 12), LABELS), method="screen").measure(pooled(1))
    assert result.details["input_shape"] == (1, 12, 12)


@pytest.mark.parametrize(
    "options",
    [
        {"example": IDS},
        {"example": (IDS, MASK)},
        {"example": {"input_ids": IDS, "attention_mask": MASK, "token_type_ids": MASK}},
        {"dataset": (IDS.numpy(), LABELS.numpy())},
        {"dataset": ((IDS, MASK), LABELS)},
        {"dataset": {"input_ids": IDS, "attention_mask": MASK, "labels": LABELS}},
        {"dataset": DataLoader(TensorDataset(IDS, MASK, LABELS), 7)},
        {"dataset": DataLoader([{"input_ids": x, "attention_mask": x > -1} for x in IDS], 7)},
    ],
)
def test_every_form_of_the_same_token_ids_gives_the_same_score(options):
    result = Scorer(samples=16, **options).measure(Text())
    assert result.flops == 12 * 8 * 5
    assert result.score == Scorer(example=IDS, samples=16)(Text())


def test_a_model_of_token_ids_needs_no_data(screen):
    assert screen.measure(Text()).details["input_shape"] == (32,)


@pytest.mark.parametrize("targets", [(), (noise(),), (noise(4),), (noise(8, 8).gt(0).long(),)])
def test_any_target_or_none_gives_the_same_score(targets):
    def score(*tensors):
        return Scorer(dataset=DataLoader(TensorDataset(*tensors), 16), method="screen")(pooled())

    assert score(noise(3, 8, 8), *targets) == score(noise(3, 8, 8), LABELS)


def test_models_in_one_call_get_one_input(screen):
    fixed = nn.Sequential(nn.Conv2d(3, 2, 1), nn.Flatten(), nn.Linear(2 * 64 * 64, 10))
    with pytest.raises(InputError, match=r"same input.*\(3, 32, 32\).*\(3, 64, 64\)"):
        screen.score_many([pooled(), fixed])
    assert Scorer(method="screen", image_size=64).score_many([pooled(), fixed]).min() > -20


def test_a_guess_in_place_of_the_data_is_pointed_out():
    with pytest.warns(NetworkWarning, match=r"shaped \(1, 8, 8\), so it was read at \(3, 8, 8\)"):
        Scorer(dataset="digits", method="screen")(pooled())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"example": IDS, "dataset": "digits"}, "not both"),
        ({"example": "digits"}, "one batch"),
        ({"example": IDS[:1]}, "only 1"),
        ({"example": torch.zeros(8, 5)}, "identical"),
        ({"example": noise(5).log()}, "NaN"),
        ({"example": IDS, "image_size": 8}, "images"),
        ({"dataset": (noise(6, 9), LABELS[:7])}, "40 samples but 7 labels"),
        ({"dataset": [(noise(6, n)[0], 0) for n in (9, 9, 9, 7)]}, "one shape"),
        ({"example": noise(6, 9)}, r"fails on a batch of series shaped \(6, 9\)"),
    ],
)
def test_unusable_inputs_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        Scorer(**options)(nn.Conv1d(5, 4, 3))


def test_long_text_is_read_short_and_counted_whole():
    ids = noise(500).abs().mul(9).long()
    long, short = (
        Scorer(example={"input_ids": text, "attention_mask": text > -1}, samples=16).measure(Text())
        for text in (ids, ids[:, :192])
    )
    assert (long.flops, long.details["input_shape"]) == (500 * 8 * 5, (500,))
    assert (long.fisher_s, long.details["isotropy"]) == (short.fisher_s, short.details["isotropy"])


def test_a_table_sets_the_columns_and_classes(run_json, data_dir):
    table = "--dataset", data_dir / "tables" / "penguins.csv", "--label", "species"
    options = (
        "--space",
        "mlp",
        "--sample",
        1,
        "--method",
        "screen",
        "--drop",
        "island",
        "--drop",
        "sex",
    )
    settings = run_json("score", *table, *options)["settings"]
    assert (settings["task_shape"], settings["classes"]) == ([5], 3)


def test_the_columns_to_drop_may_be_an_index_or_none_at_all():
    frame = pd.DataFrame(noise(5).numpy(), columns=list("abcde"))
    scorer = Scorer("mlp", (frame, LABELS), drop=frame.columns[:2])
    assert scorer.protocol.task.input_shape == (3,)
    assert Scorer(drop=[]).settings == Scorer().settings


class Fused(nn.Module):
    def __init__(self):
        super().__init__()
        self.images, self.head = pooled(), nn.Linear(14, 5)

    def forward(self, image, notes):
        return self.head(torch.cat([self.images(image), notes], 1))


@pytest.mark.parametrize("names", [None, ("image", "notes", "label")])
def test_a_model_gets_as_many_of_the_inputs_as_it_takes(names):
    items = list(zip(noise(3, 8, 8), noise(4), LABELS, strict=True))
    items = [dict(zip(names, item, strict=True)) for item in items] if names else items
    scorer = Scorer(Pooled(), DataLoader(items, 16), samples=8, inits=1)
    alone = 8 * 27 * 64
    assert scorer.measure(Fused()).flops == alone + 80 + 70
    assert scorer.measure(pooled(classes=5)).flops == scorer.measure("one").flops == alone + 40


def test_series_in_a_file_reach_a_built_in_space_with_standard_channels(tmp_path):
    X = np.random.default_rng(0).normal(size=(12, 6, 40)).astype(np.float32)
    np.savez(tmp_path / "series.npz", X=X, y=np.arange(12) % 3)
    scorer = Scorer("convnet", tmp_path / "series.npz", method="screen", jobs=1)
    task = scorer.protocol.data.tasks[-1]
    assert (task.form, task.input_shape, task.classes) == ("series", (6, 40), 3)
    standard = (X - X.mean((0, 2), keepdims=True)) / X.std((0, 2), keepdims=True)
    distances = torch.cdist(
        scorer.protocol.inputs(task).flatten(1), torch.tensor(standard).flatten(1)
    )
    assert sorted(distances.argmin(1).tolist()) == list(range(12))
    assert distances.min(1).values.max() < 1e-4
    for layer, shape in (nn.Conv1d(6, 4, 3), (6, 40)), (nn.Conv2d(1, 4, 3), (1, 6, 40)):
        details = scorer.measure(nn.Sequential(layer, nn.ReLU(), nn.Flatten())).details
        assert (details["input_shape"], details.get("warnings")) == (shape, None)


def test_a_narrow_table_is_read_once(tmp_path, monkeypatch):
    calls, parse = [], pd.read_csv
    monkeypatch.setattr(pd, "read_csv", lambda *args, **kw: calls.append(1) or parse(*args, **kw))
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3))).add_prefix("x")
    frame.assign(label=frame.x0 > 0).to_csv(tmp_path / "a.csv", index=False)
    Scorer("mlp", tmp_path / "a.csv")
    assert len(calls) == 1


def test_a_dict_may_hold_lists():
    X, y = noise(5).tolist(), LABELS.tolist()
    assert Scorer("mlp", {"x": X, "label": y}).settings == Scorer("mlp", (X, y)).settings


@pytest.mark.parametrize(
    ("space", "shape", "expected"),
    [
        ("convnet", (6, 40), (6, 40)),
        ("transformer", (6, 40), (6, 40)),
        (Space.from_choices(lambda task, width: None, {"width": [4]}), (6, 40), (6, 40)),
        ("convnet", (12, 16), (1, 12, 16)),
        ("mobilenet", (6, 40), (1, 6, 40)),
        (Pooled(), (6, 40), (1, 6, 40)),
    ],
)
def test_long_arrays_in_a_file_are_series_to_a_space_that_takes_them(
    space, shape, expected, tmp_path
):
    X = np.random.default_rng(0).normal(size=(12, *shape))
    np.savez(tmp_path / "data.npz", X=X, y=np.arange(12) % 3)
    scorer = Scorer(space, tmp_path / "data.npz", method="screen", jobs=1)
    assert scorer.protocol.task.input_shape == expected
    if space == "convnet":
        assert search(scorer, "random", 1, max_params="5k").status[0] == "ok"


class ByClass(IterableDataset):
    def __iter__(self):
        X = torch.randn(6000, 3, 16, 16, generator=torch.Generator().manual_seed(0))
        return zip(X, torch.arange(6000) // 1000, strict=True)


@pytest.mark.parametrize("form", [lambda rows: rows, iter, lambda rows: DataLoader(rows, 50)])
def test_a_stream_that_is_sorted_by_class_is_sampled_throughout(form):
    protocol = Scorer("convnet", form(ByClass())).protocol
    assert protocol.task.classes == 6
    assert protocol.labelled.targets.mean(0).tolist() == pytest.approx([1 / 6] * 6, abs=0.08)
