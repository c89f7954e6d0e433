"""The task has the outputs and the vocabulary that all of the data needs, in whatever form."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

from entanglement.data import load_dataset, streams
from nasprobe import Scorer, build
from nasprobe.picking.models import task_of

ROWS = 600
RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(ROWS, 4)).astype(np.float32)
TARGETS = {
    "a number": (RANDOM.normal(size=ROWS), 1),
    "a column of numbers": (RANDOM.normal(size=(ROWS, 1)), 1),
    "whole numbers": (RANDOM.normal(150, 40, ROWS).astype(int), 1),
    "two numbers": (RANDOM.normal(size=(ROWS, 2)), 2),
    "five labels": (RANDOM.integers(0, 2, (ROWS, 5)), 5),
    "one-hot rows": (np.eye(3)[np.arange(ROWS) % 3], 3),
    "sorted classes": (np.arange(ROWS) // 5, 120),
    "a class in the last row": (np.r_[np.arange(ROWS - 1) % 3, 3], 4),
}


class Rows(torch.utils.data.Dataset):
    def __init__(self, X, y):
        self.X, self.y = X, y

    def __len__(self):
        return len(self.X)

    def __getitem__(self, row):
        return self.X[row], self.y[row]


def forms(X, y, folder):
    """The same data as `Scorer`'s keywords, in each way that it can be given."""
    tensors = TensorDataset(torch.tensor(X), torch.tensor(y))
    np.savez(folder / "a.npz", X=X, y=y)
    np.save(folder / "X.npy", X)
    np.save(folder / "y.npy", y)
    sources = [
        *((X, y), tensors.tensors, tensors, Rows(X, y), zip(X, y, strict=True), folder / "a.npz"),
        DataLoader(tensors, 16, drop_last=True),
        DataLoader(Rows(X, y), 64, collate_fn=lambda rows: torch.utils.data.default_collate(rows)),
    ]
    yield from ({"dataset": source} for source in sources)
    yield {"dataset": folder / "X.npy", "label": folder / "y.npy"}
    if X.ndim == 2:
        yield {"dataset": (pd.DataFrame(X), pd.DataFrame(y))}


@pytest.mark.parametrize("name", TARGETS)
def test_the_outputs_follow_the_target(name, tmp_path):
    y, outputs = TARGETS[name]
    for options in forms(VECTORS, y, tmp_path):
        assert Scorer("mlp", **options).protocol.task.classes == outputs, options
    series = VECTORS.repeat(4, 1).reshape(ROWS, 2, 8)
    assert Scorer("convnet", (series, y)).protocol.task.classes == outputs


def test_a_part_of_the_rows_may_miss_classes(monkeypatch, tmp_path):
    monkeypatch.setattr(streams, "MOST_VALUES", 0)
    assert 590 < Scorer("mlp", Rows(VECTORS, np.arange(ROWS))).protocol.task.classes <= 600
    for number, pixels in enumerate(RANDOM.integers(0, 256, (300, 2, 2), np.uint8)):
        (tmp_path / str(number)).mkdir()
        Image.fromarray(pixels).save(tmp_path / f"{number}/a.png")
    assert Scorer("convnet", tmp_path).protocol.task.classes == 300


def test_the_vocabulary_covers_an_id_in_the_last_row(tmp_path):
    ids = RANDOM.integers(0, 50, (ROWS, 8))
    ids[-1, 3] = 999
    y = np.arange(ROWS) % 2
    records = [{"input_ids": row.tolist(), "label": 0} for row in ids]
    for options in (*forms(ids, y, tmp_path), {"dataset": records}):
        scorer = Scorer("transformer", **options)
        task = scorer.protocol.task
        assert (task.vocabulary, task.input_shape) == (1000, (8,)), options
        assert {*map(tuple, scorer.protocol.inputs(task).tolist())} <= {*map(tuple, ids.tolist())}
    network = build("w64-d4-h4-x2-p1", "transformer", task)
    assert network(torch.tensor(ids[-2:])).isfinite().all()


def test_an_endless_source_of_ids_is_read_in_part(monkeypatch):
    monkeypatch.setattr(streams, "MOST_TEXTS", (300, 300))
    protocol = Scorer("transformer", ((np.arange(4) + n, 0) for n in itertools.count())).protocol
    assert protocol.task.vocabulary == 256 + 300 + 3
    assert "vocabulary covers" in protocol.data.warnings[0]


@pytest.mark.parametrize(
    ("shape", "read"), [((4, 16), (4, 16)), ((16, 4), (4, 16)), ((10, 14), (1, 10, 14))]
)
def test_scoring_and_picking_agree_on_what_a_series_is(shape, read, tmp_path):
    X, y = RANDOM.normal(size=(20, *shape)).astype(np.float32), np.arange(20) % 2
    assert task_of(load_dataset(X, y)).input_shape == read
    for options in forms(X, y, tmp_path):
        protocol = Scorer("convnet", **options).protocol
        assert protocol.inputs(protocol.task).shape[1:] == protocol.task.input_shape == read


@pytest.mark.parametrize(
    ("label", "outputs"), [("price", 1), ("days", 1), ("days,price", 2), ("p,q,r", 3), ("p", 2)]
)
def test_a_command_takes_a_tables_targets(run_json, tmp_path, label, outputs):
    frame = pd.DataFrame(RANDOM.integers(0, 2, (ROWS, 3)), columns=[*"pqr"])
    prices = ["NA", *(f"${value:,.2f}" for value in 900 * np.exp(VECTORS[1:, 1]))]
    frame = frame.assign(x=VECTORS[:, 0], price=prices, days=TARGETS["whole numbers"][0])
    frame.to_csv(tmp_path / "a.csv", index=False)
    options = "--space", "mlp", "--sample", 1, "--method", "params", "--label", label
    assert (
        run_json("score", "--dataset", tmp_path / "a.csv", *options)["settings"]["classes"]
        == outputs
    )
