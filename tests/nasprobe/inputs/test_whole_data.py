import copy

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from entanglement.data import GivenData
from nasprobe import Scorer, Space, search
from nasprobe.inputs.whole_data import WholeData


def trained_anew(store, dataset, **options):
    space = Space.from_choices(lambda task, n: nn.Linear(*task.input_shape, n), {"n": [1, 2]})
    scorer = Scorer(space, dataset, method="params", samples=4, jobs=1, store=store, **options)
    if options.get("seed"):
        scorer = copy.deepcopy(scorer)  # as when it is pickled
    search(scorer, "guided", 1, evaluate=(train := Counting()))
    return train.calls > 0


class Counting:
    calls = 0

    def __call__(self, arch):
        self.calls += 1
        return 1.0


class Rows(torch.utils.data.Dataset):
    def __init__(self, table):
        self.X, self.y = torch.tensor(table[["x", "z"]].to_numpy()).float(), table.a.tolist()

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        return self.X[row] + torch.rand(2), self.y[row]


@pytest.mark.parametrize("form", ["file", "frame", "arrays", "loader"])
def test_trainings_are_filed_by_the_content_of_all_the_data(form, tmp_path):
    def is_new(table, name="data.csv", **options):
        table.to_csv(tmp_path / name, index=False)
        source = {
            "file": tmp_path / name,
            "frame": table.copy(),
            "arrays": (table[["x", "z"]].to_numpy(), table.a.to_numpy()),
            "loader": torch.utils.data.DataLoader(Rows(table), 50, shuffle=True),
        }[form]
        options = {"label": "a"} | options if form in ("file", "frame") else options
        return trained_anew(tmp_path / "runs.db", source, **options)

    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(2000), "z": rng.random(2000)})
    table["a"], table["b"] = rng.integers(2, size=(2, 2000))
    assert is_new(table)
    assert not is_new(table, "moved.csv", seed=1)
    table.loc[1999, "x"] = 0.5
    assert is_new(table)
    table.loc[1998, "a"] ^= 1
    assert is_new(table)
    if form in ("file", "frame"):
        assert is_new(table, label="b")


def test_an_image_folder_is_known_by_its_pictures_and_their_classes(tmp_path):
    def digest():
        return WholeData(GivenData(tmp_path), "a store").digest("")

    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.png").write_text(name)
    digests = [digest()]
    (tmp_path / "runs.db").write_text("no sample")
    assert digest() == digests[0]
    (tmp_path / "cat/cat.png").write_text("another cat")
    digests.append(digest())
    (tmp_path / "cat/cat.png").rename(tmp_path / "dog/cat.png")
    assert len({*digests, digest()}) == 3
