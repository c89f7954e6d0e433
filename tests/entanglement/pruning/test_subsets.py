import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from entanglement import prune
from entanglement.pruning.subsets import herd


@pytest.fixture(autouse=True)
def _small_models_in_a_scratch_folder(small_voters, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def two_blobs(count=60):
    y = np.arange(count) % 2
    return np.random.default_rng(0).normal(size=(count, 3)) + 4 * y[:, None], y


def test_the_subset_trains_better_than_random_ones():
    X, true = load_digits(return_X_y=True)
    generator, y = np.random.default_rng(0), true[:1200].copy()
    y[::10] = generator.integers(10, size=120)
    chosen = prune(X[:1200].reshape(-1, 8, 8), y, keep=0.1, goal="train").source_rows
    subsets = [chosen, *(generator.choice(1200, len(chosen), False) for _ in range(5))]
    ours, *others = (SVC().fit(X[rows], y[rows]).score(X[1200:], true[1200:]) for rows in subsets)
    assert ours > max(others)


def test_herding_matches_the_distribution_better_than_chance():
    generator = np.random.default_rng(0)
    points = generator.exponential(size=(300, 4))
    kernel = rbf_kernel(points)

    def discrepancy(rows):
        gap = np.bincount(rows, minlength=300) / len(rows) - 1 / 300
        return gap @ kernel @ gap

    assert discrepancy(herd(points, np.ones(300, bool), 30)) < min(
        discrepancy(generator.choice(300, 30, False)) for _ in range(20)
    )


@pytest.mark.parametrize("keep", [0.001, 0.1, 0.9])
def test_each_class_keeps_its_share_without_wrong_labels_or_copies(keep, monkeypatch):
    monkeypatch.setattr("entanglement.pruning.subsets.CELL_ROWS", 16)
    X, y = two_blobs(200)
    y[:2], X[10] = (1, 0), X[8]
    result = prune(X, y, keep=keep, goal="train")
    assert np.bincount(result.y).tolist() == [max(1, round(100 * keep))] * 2
    assert not {0, 1, 10} & set(result.source_rows)
    assert not result.is_copy.any()
    np.testing.assert_array_equal(result.X, X[result.source_rows])


def test_doubtful_labels_that_must_stay_are_reported():
    X, y = two_blobs()
    y[0] = 1
    result = prune(X, y, keep=1, goal="train")
    assert (result.n_kept, result.warnings[0][:10]) == (60, "1 doubtful")


def test_cleaning_drops_wrong_labels_and_copies_and_nothing_else(entangle):
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 4)) + 3 * y[:, None]
    y[[5, 8]] ^= 1
    frame = pd.DataFrame(X).add_prefix("x").assign(label=y)
    pd.concat([frame, frame[:3]]).to_csv("in.csv", index=False)
    assert entangle("prune in.csv --goal clean --out out.csv").exit_code == 0
    assert Path("out.csv").read_text() == frame.drop([5, 8]).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("a.csv", "\ufeff# a note\r\nid;x;y;label\r\n", "{0:03};{1:.2f};NA;{2}\r\n"),
        ("a.csv", "id,x,note,label\n", '{0},{1:.2e},"two\nlines",{2}\n'),
        ("a.tsv", "", "{0}\t{1}\t-0.50\t{2}\n"),
    ],
)
def test_a_text_table_keeps_its_rows_byte_for_byte(name, header, line, entangle):
    X, y = two_blobs()
    lines = [line.format(row, X[row, 0], y[row]) for row in range(60)]
    Path(name).write_bytes("".join([header, *lines]).encode())
    done = entangle(f"prune {name} --label=-1 --goal train --keep 0.2 --out new-{name} --json")
    assert json.loads(done.stdout)["settings"]["goal"] == "train"
    kept = pd.read_csv("new-a.samples.csv").query("kept").row
    assert len(kept) == 12
    assert Path(f"new-{name}").read_bytes().decode() == header + "".join(lines[row] for row in kept)


def test_the_totals_of_the_whole_table_are_not_copied_with_its_last_row():
    rows = "label,x\n" + "".join(f"{row % 2},{row}.5\n" for row in range(20))
    Path("a.csv").write_text(rows + "Total,200\n")
    prune("a.csv", goal="train", keep=1, out="b.csv")
    assert Path("b.csv").read_text() == rows


@pytest.mark.parametrize(("name", "read"), [("a.parquet", pd.read_parquet), ("a.csv", pd.read_csv)])
def test_a_frame_keeps_its_columns_and_gains_the_labels(name, read):
    X, y = two_blobs()
    frame = pd.DataFrame({"x": X[:, 0], "town": ["Oslo", "Rome", None] * 20, "age": range(60)})
    rows = prune(frame, y, goal="train", drop="age", out=name).source_rows
    expected = frame.assign(label=y).iloc[rows].reset_index(drop=True)
    pd.testing.assert_frame_equal(read(name), expected)


@pytest.mark.parametrize("note", ["a\rb", "a\r\nb", 'a"\r,b'])
def test_a_carriage_return_in_a_cell_is_written_back_whole(note):
    X, y = two_blobs()
    frame = pd.DataFrame({"x": X[:, 0], "note": [note, "plain"] * 30, "label": y})
    rows = prune(frame, goal="train", keep=1, out="a.csv").source_rows
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), frame.iloc[rows])
    prune("a.csv", goal="train", keep=1, out="b.csv")
    assert Path("b.csv").read_bytes() == Path("a.csv").read_bytes()


def test_a_folder_gives_a_list_of_files(entangle):
    for row, image in enumerate(np.random.default_rng(0).integers(256, size=(20, 4, 4))):
        Path("photos", "ab"[row % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.astype(np.uint8)).save(f"photos/{'ab'[row % 2]}/{row}.png")
    assert "Kept 6 of 20" in entangle("prune photos --goal train --keep 0.3 --out list.txt").stdout
    kept = pd.read_csv("list.samples.csv").query("kept")
    files = Path("list.txt").read_text().splitlines()
    assert files == [f"photos/{file}" for file in kept.file]
    prune("photos", goal="train", keep=0.3, out="list.csv")
    assert pd.read_csv("list.csv").to_dict("list") == {"file": files, "label": list("aaabbb")}
