"""Tables as published: categories, blanks, dates, identifiers and leaks."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from entanglement import InputError
from entanglement.common import to_json
from entanglement.data import (
    Encoding,
    load_dataset,
)

RANDOM = np.random.default_rng(0)
CLASSES = np.repeat(["cat", "dog", "eel"], 40)
PETS = pd.DataFrame(
    {
        "weight": np.where(np.arange(120) % 9, RANDOM.normal(5, 2, 120).round(2), np.nan),
        "colour": RANDOM.choice(["red", "tan", "white", None], 120),
        "tame": pd.Categorical(RANDOM.random(120) < 0.5),
        "born": pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(0, 900, 120), "D"),
        "label": CLASSES,
    }
)


def encoded(like, source):
    return load_dataset(source, like=like, need_labels=False).X


@pytest.fixture
def saved(tmp_path):
    def saved(frame, **options):
        frame.to_csv(tmp_path / "pets.csv", index=False, **options)
        return tmp_path / "pets.csv"

    return saved


def test_the_features_are_scikit_learns():
    expected = [
        SimpleImputer(strategy="median").fit_transform(PETS[["weight"]]),
        OneHotEncoder(sparse_output=False).fit_transform(PETS[["colour"]].fillna("")),
        PETS.tame.astype(float),
        PETS.born.to_numpy().astype("datetime64[D]").astype(float),
    ]
    data = load_dataset(PETS)
    np.testing.assert_allclose(data.X, np.column_stack(expected))
    assert data.feature_names[1:4] == ("colour=", "colour=red", "colour=tan")
    assert data.columns["weight"] == "a number; 14 blank(s) filled with the median"
    assert (set(data.columns), data.leaks, data.warnings) == (set(PETS), (), ())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"na_rep": "NA"},
        {"na_rep": "?", "date_format": "%m/%d/%Y %I:%M %p"},
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"},
        {"date_format": "%b %d, %Y"},
    ],
)
def test_a_saved_table_gives_the_frames_result(saved, options):
    np.testing.assert_array_equal(load_dataset(saved(PETS, **options)).X, load_dataset(PETS).X)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200.50", "$3.25"], [1200.5, 3.25]),
        (["12 %", "7.5%"], [12, 7.5]),
        (["1 200,5", "3"], [1200.5, 3]),
        (["(2.5)", "4-", "\uff13"], [-2.5, -4, 3]),
        (["39.1 mm", "40 mm"], [39.1, 40]),
        (["male", "female", "MALE."], [1, 0, 1]),
        (["1", "2", "3+"], [1, 0, 0]),
    ],
)
def test_decorated_numbers_and_codes(saved, cells, values):
    frame = pd.DataFrame({"a": cells * 2, "label": 0})
    assert load_dataset(saved(frame)).X[:, 0].tolist() == values * 2


def test_a_date_that_reads_both_ways_is_refused(saved):
    with pytest.raises(InputError, match="line 3, column 'day' holds '01/02/2024', where the day"):
        load_dataset(saved(pd.DataFrame({"day": ["01/01/2024", "01/02/2024"], "label": [0, 1]})))


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", np.arange(120)),
        ("code", 5000 + np.arange(120)),
        ("PatientID", np.cumsum(np.random.default_rng(0).integers(1, 900, 120))),
        ("file", [f"img{n}.png" for n in range(120)]),
    ],
)
def test_an_identifier_that_follows_the_classes_is_a_leak(saved, name, values, shuffled):
    frame = PETS.assign(**{name: values})
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    data = load_dataset(saved(frame))
    assert data.leaks == (name,)
    np.testing.assert_array_equal(data.X, load_dataset(frame.drop(columns=name)).X)


def test_an_innocent_identifier_is_left_out_and_whole_measurements_are_not():
    generator = np.random.default_rng(0)
    numbers = {"id": generator.permutation(120), "price": generator.integers(0, 10**6, 120)}
    data = load_dataset(PETS.assign(**numbers, air_index=generator.integers(0, 120, 120)))
    assert (data.leaks, data.feature_names[-2:]) == ((), ("price", "air_index"))
    assert data.columns["id"] == "left out: an identifier"


@pytest.mark.parametrize(
    "values",
    [
        np.repeat([7, 3, 5], 40),
        np.repeat(["miaow", "woof", "hiss"], 40),
        np.repeat([*"adbecf"], 20),
        np.repeat([1, 2, 3], 40) + np.random.default_rng(0).normal(0, 0.05, 120),
    ],
)
def test_a_column_that_restates_the_label_is_kept_and_named(values):
    data = load_dataset(PETS.assign(hint=values))
    assert data.leaks == ("hint",)
    assert data.feature_names[-1].startswith("hint")
    assert load_dataset(PETS.assign(hint=values), drop="hint").leaks == ()


def test_noise_is_no_leak():
    generator = np.random.default_rng(0)
    for y in (CLASSES, np.arange(120) < 6, np.arange(120) // 4):
        for noise in (generator.normal(size=(120, 100)), generator.integers(0, 4, (120, 100))):
            assert load_dataset(pd.DataFrame(noise), y).leaks == ()


def test_drop_takes_names_and_numbers():
    data = load_dataset(PETS, drop=["Colour", 2, "born"])
    assert (data.feature_names, data.columns["tame"]) == (("weight",), "left out: dropped")
    assert load_dataset(data, drop=["colour"]) is data
    for drop, message in (("size", "no column 'size'"), ("label", "holds the labels")):
        with pytest.raises(InputError, match=message):
            load_dataset(PETS, drop=drop)
    with pytest.raises(InputError, match="Leave out --drop"):
        load_dataset("digits", drop="a")


def test_new_rows_are_encoded_as_the_old_ones_were(saved):
    data = load_dataset(saved(PETS.assign(id=range(120))))
    new = PETS.drop(columns="label").iloc[[9, 0, 5], ::-1]
    np.testing.assert_array_equal(encoded(data, new), data.X[[9, 0, 5]])
    assert not encoded(data, new.assign(colour="green"))[:, 1:5].any()
    restored = Encoding.from_json(json.loads(to_json(data.encoding)))
    again = load_dataset(saved(PETS[100:]), like=restored)
    assert (restored, again.classes) == (data.encoding, ("eel",))
    np.testing.assert_array_equal(again.X, data.X[100:])
    with pytest.raises(InputError, match=r"lacks the column.*'born'"):
        encoded(data, new.drop(columns="born"))


def test_a_frame_may_follow_an_array():
    data = load_dataset(np.eye(3), [0, 1, 0])
    assert encoded(data, pd.DataFrame({"a": [1], "b": 2, "c": 3})).tolist() == [[1, 2, 3]]


def test_images_after_a_table_are_refused_by_their_shape():
    with pytest.raises(InputError, match=r"shape \(6, 6, 3\), and those of the first"):
        encoded(load_dataset(PETS), np.zeros((2, 6, 6, 3)))


def test_a_subset_knows_its_rows_as_they_were_written(saved):
    data = load_dataset(saved(PETS.assign(zip="007"), na_rep="NA"), classes=["dog"], drop="born")
    subset = data.take([5, 0])
    assert subset.source_rows.tolist() == [45, 40]
    rows = subset.table_rows()
    assert list(rows) == [*PETS, "zip"]
    assert rows.iloc[0][["weight", "label", "zip"]].tolist() == ["NA", "dog", "007"]


@pytest.mark.parametrize(("file", "width"), [("penguins.csv", 11), ("penguins_raw.csv", 28)])
def test_penguins_as_published(data_dir, file, width):
    data = load_dataset(data_dir / "tables" / file, label="species")
    assert (data.X.shape, np.bincount(data.y).tolist()) == ((344, width), [152, 68, 124])


@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        (["no", "yes"], ["Yes", "no", "maybe", None], [1, 0, 0.5, 0.5]),
        ([None, "x"], ["x", None, "y"], [1, 0, 0.5]),
        ([False, False, True], ["TRUE", 0, 1.0, "maybe", None], [1, 0, 1, 0.5, 0.5]),
        ([1, 1, 2], [2, 1, None], [2, 1, 1.5]),
    ],
)
def test_a_third_value_is_neither_of_two(old, new, values):
    data = load_dataset(pd.DataFrame({"a": old * 2, "label": 0}))
    assert encoded(data, pd.DataFrame({"a": new}))[:, 0].tolist() == values


def test_codes_match_after_pandas_has_read_them_as_numbers(saved):
    def places(old, new):
        data = load_dataset(saved(pd.DataFrame({"a": old * 3, "label": 0})))
        rows = encoded(data, pd.DataFrame({"a": new}))
        return [row.argmax() if row.any() else None for row in rows]

    assert places(["01", "02", "X3"], [2, 1, 3]) == places(["01", "02", "X"], [2.0, 1.0, None])
    assert places(["01", "02", "X3"], [2, 1, 3]) == [1, 0, None]
    assert places([f"{n:02}" for n in range(20)] + ["X"], [7, 19]) == [7, 19]
    assert places(["1.1", "2.50", "V1", "V2"], [2.5, 1.1]) == [1, 0]
    assert places(["1.1", "2.50", "V1", "V2"], ["1.10"]) == [None]
    with pytest.raises(InputError, match="fits two codes"):
        places(["001", "01", "X"], [1])


def test_a_frames_own_dates_follow_a_files(saved):
    data = load_dataset(saved(PETS, date_format="%d/%m/%Y"))
    np.testing.assert_array_equal(encoded(data, PETS), data.X)


def test_durations_are_days(saved):
    spans = pd.to_timedelta(["36h", "-6h", None, "90s", "2D"])
    frame, days = pd.DataFrame({"a": spans, "label": 0}), [1.5, -0.25, 0.7505208, 1 / 960, 2]
    for source in (frame, saved(frame), frame.assign(a=spans.to_pytimedelta().astype(str))):
        np.testing.assert_allclose(load_dataset(source).X[:, 0], days, rtol=1e-6)
    clock = load_dataset(pd.DataFrame({"a": ["6:00", "18:00", "12:00"], "label": 0}))
    assert clock.X[:, 0].tolist() == [0.25, 0.75, 0.5]


class HuggingFaceDataset:
    """What the loader uses of ``datasets.Dataset``, which is too heavy for the tests."""

    def __init__(self, frame):
        self.column_names, self.format, self.to_pandas = list(frame), {"type": None}, frame.copy

    def __len__(self):
        return len(self.to_pandas())

    def __getitem__(self, row):
        return self.to_pandas().iloc[row].to_dict()


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: pl.from_pandas(frame).to_arrow(),
        lambda frame: frame.to_dict("records"),
        HuggingFaceDataset,
    ],
)
def test_frames_of_other_libraries_go_by_their_column_names(convert):
    frame = PETS.assign(tame=PETS.tame.astype(bool), row=range(120))
    data, expected = load_dataset(convert(frame)), load_dataset(frame)
    assert (data.leaks, data.columns) == (("row",), expected.columns)
    np.testing.assert_array_equal(data.X, expected.X)
    np.testing.assert_array_equal(encoded(data, convert(frame.iloc[:, ::-1])), expected.X)


def test_an_encoding_of_format_1_reads_new_rows_as_it_did():
    folder = Path(__file__).parent / "released"
    encoding = Encoding.from_json(json.loads((folder / "choice.json").read_text())["encoding"])
    expected = json.loads((folder / "features.json").read_text())
    assert encoded(encoding, folder / "new.csv").tolist() == expected


def test_columns_that_nearly_restate_the_label_are_named():
    random = np.random.default_rng(0)
    fare, tip, extra = random.gamma(3, [4, 0.7, 0.1], (1000, 3)).T
    rides = pd.DataFrame({"fare": fare, "total": fare + tip + extra, "label": tip})
    assert load_dataset(rides).leaks == ("total",)
    assert load_dataset(rides.assign(total=np.log(tip) + extra / 10)).leaks == ("total",)
    assert load_dataset(rides.assign(total=tip, label=fare / 4 + tip)).leaks == ()
    paid = (tip > 2) ^ (random.random(1000) < 0.03)
    assert load_dataset(rides.assign(total=np.where(paid, "y", "n"), label=tip > 2)).leaks == (
        "total",
    )
