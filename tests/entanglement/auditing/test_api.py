import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from entanglement import InputError, audit

NAMES = np.array(["=1+1", "$\\frac$ " + "long " * 30, "猫"])


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    """Sorted by class, with a wrong label in row 5, and row 40 repeated in row 41."""
    monkeypatch.setattr("entanglement.auditing.votes.TREES", 30)
    monkeypatch.chdir(tmp_path)
    generator, y = np.random.default_rng(0), np.arange(90) // 30
    frame = pd.DataFrame(generator.normal(size=(90, 3)) + 6 * np.eye(3)[y], columns=list("abc"))
    frame["colour"] = generator.choice(["red", "green", "blue"], 90)
    frame.iloc[41] = frame.iloc[40]
    y[5] = 2
    frame = frame.assign(id=np.arange(90), kind=NAMES[y])
    frame.to_csv("table.csv", index=False)
    return frame


def test_a_table_is_audited_and_its_findings_are_written(entangle):
    done = entangle("audit table.csv --label kind --out audit.csv --json")
    result = json.loads(done.stdout)
    assert (result["n_doubtful"], result["n_duplicates"], result["n_shared"]) == (1, 1, None)
    assert result["leaks"] == ["id"]
    assert "category" in result["columns"]["colour"]
    wrong, copy = result["flagged"]
    assert (wrong["row"], wrong["line"], wrong["suggested"]) == (5, 7, "=1+1")
    assert (copy["row"], copy["duplicate_of"], wrong["duplicate_of"]) == (41, 40, None)
    written = pd.read_csv("audit.csv")
    assert (written.row.tolist(), written.suggested[5]) == (list(range(90)), "'=1+1")
    assert not Path("audit.png").exists()


def test_the_text_fits_and_names_the_leak(entangle):
    text = entangle("audit table.csv --label kind").stdout
    assert max(map(len, text.splitlines())) <= 100
    assert "'id'" in text
    assert not json.loads(entangle("audit table.csv --label kind --drop id --json").stdout)["leaks"]


def test_a_test_table_is_read_like_the_first_and_needs_no_labels(frame):
    test = frame.iloc[[70, 8, 20]].drop(columns="kind").iloc[:, ::-1].assign(id=[-1, -2, -3])
    test.loc[8, "a"] += 2
    test.loc[20, "a"] += 1e-3
    test.to_csv("test.csv", index=False)
    for against in (test, "test.csv"):
        result = audit(frame, label="kind", against=against)
        assert result.samples.shared_with.dropna().to_dict() == {20: 2, 70: 0}
        assert (result.n_shared, result.shared_test_rows) == (2, (0, 2))


def test_rows_keep_their_numbers_among_some_classes(frame):
    samples = audit(frame, label="kind", classes=NAMES[1:]).samples.set_index("row")
    assert samples.index.tolist() == [5, *range(30, 90)]
    assert samples.duplicate_of.dropna().to_dict() == {41: 40}


def test_names_and_jobs_change_nothing_and_the_caller_is_untouched(frame):
    X, y = frame[list("abc")].to_numpy(), pd.factorize(frame.kind)[0]
    original, state = X.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = audit(X, y, jobs=1).samples, audit(X, 26 - y, jobs=2).samples
    np.testing.assert_allclose(first.doubt, second.doubt, atol=1e-3)
    assert (first.suggested == 26 - second.suggested).all()
    assert (original == X).all()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_a_folder_gets_a_contact_sheet_and_is_compared_with_its_test_split(entangle):
    y = np.arange(42) % 2
    pixels = np.random.default_rng(0).integers(100, size=(42, 8, 8)) + 150 * y[:, None, None]
    y[4], pixels[9], pixels[41] = 1, pixels[7], pixels[11]
    for row, image in enumerate(pixels.astype(np.uint8)):
        folder = Path("photos", "train" if row < 40 else "test", ("dark", "$\\light")[y[row]])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row:02}.png")
    entangle("audit photos --against photos --out audit.csv")
    assert Image.open("audit.png").width > 1000
    written = pd.read_csv("audit.csv")
    assert written.query("doubtful").file.tolist() == ["$\\light/04.png"]
    assert written.shared_file.dropna().tolist() == ["$\\light/41.png"]
    entangle("audit photos --against photos/test --plot sheet.svg")
    ElementTree.parse("sheet.svg")
    drawing = Path("sheet.svg").read_text()
    assert all(text in drawing for text in ("04.png", "→ dark", "09.png", "41.png"))


def test_one_class_and_too_large_a_set_are_refused():
    with pytest.raises(InputError, match="only one class"):
        audit(np.eye(9), np.zeros(9))
    with pytest.raises(InputError, match="samples times classes"):
        audit(np.zeros((10_000, 1)), np.arange(10_000))


def test_penguins_as_published_are_clean(data_dir):
    result = audit(data_dir / "tables" / "penguins_raw.csv", label="Species")
    assert (result.n_samples, result.n_doubtful, result.n_duplicates) == (344, 0, 0)


def test_an_empty_row_of_the_test_set_is_no_sample(frame):
    header, *rows = frame[:3].to_csv(index=False).splitlines()
    Path("test.csv").write_text("\n".join([header, "," * header.count(","), *rows]))
    assert audit(frame, label="kind", against="test.csv").shared_test_rows == (0, 1, 2)
