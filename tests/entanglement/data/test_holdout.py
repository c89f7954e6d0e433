"""One split for every command: groups, time, copies, given test data and numeric targets."""

import numpy as np
import pandas as pd
import pytest

from entanglement import InputError
from entanglement.data import choose_split, load_dataset, split_data
from entanglement.data.duplicates import duplicate_groups

PATIENT = np.arange(900) // 15


def table(X, y, **columns):
    return pd.DataFrame(X).add_prefix("x").assign(label=y, **columns)


def visits(likeness=1.0, **columns):
    """The label belongs to the patient, whom the features at most identify."""
    random = np.random.default_rng(0)
    X = likeness * random.normal(size=(60, 5))[PATIENT] + 0.3 * random.normal(size=(900, 5))
    return table(X, random.integers(2, size=60)[PATIENT], **columns)


def dated(turn):
    random, days = np.random.default_rng(0), np.arange(1200)
    X, angle = random.normal(size=(1200, 3)), turn * days / 1200
    y = X[:, 0] * np.cos(angle) + X[:, 1] * np.sin(angle) > 0
    return table(X, y, seen=np.datetime64("2020-01-01") + days).sample(frac=1, random_state=0)


def few_values(rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "deck": random.choice(3, rows, p=[0.2, 0.2, 0.6]),
            "sex": random.choice(["f", "m"], rows),
            "port": random.choice(["S", "C", "Q"], rows, p=[0.7, 0.2, 0.1]),
            "siblings": random.poisson(0.5, rows),
            "label": random.integers(2, size=rows),
        }
    )


def are_apart(split, groups):
    parts = [set(groups[part.source_rows]) for part in (split.train, split.validation, split.test)]
    return sum(map(len, parts)) == len(set.union(*parts))


@pytest.mark.parametrize("likeness", [0, 1])
@pytest.mark.parametrize("name", ["patient_id", "who"])
@pytest.mark.parametrize("form", [int, "P{}".format])
def test_a_group_is_found_whatever_its_name_and_form(name, form, likeness):
    split = split_data(load_dataset(visits(likeness, **{name: list(map(form, PATIENT * 7))})))
    assert (split.record.kind, split.record.group, split.record.automatic) == ("group", name, True)
    assert are_apart(split, PATIENT)
    assert split.test_units.size == 12
    assert (split.train.feature_names, split.train.leaks) == (("x0", "x1", "x2", "x3", "x4"), ())
    new = load_dataset(visits().drop(columns="label"), like=split.train, need_labels=False)
    assert new.X.shape == (900, 5)


def test_a_group_is_a_column_an_array_or_values(tmp_path):
    frame = visits()
    X, y = frame.drop(columns="label").to_numpy(), frame.label.to_numpy()
    np.savez(tmp_path / "a.npz", X=X, y=y, ward=PATIENT.astype(str))
    np.savez(tmp_path / "b.npz", X=X, y=y, speaker=PATIENT)
    frame.assign(Ward=PATIENT).to_csv(tmp_path / "a.csv", index=False)
    for data in (
        load_dataset(X, y, group=list(PATIENT)),
        load_dataset(tmp_path / "a.npz", group="ward"),
        load_dataset(tmp_path / "b.npz"),
        load_dataset(tmp_path / "a.csv", group="ward"),
    ):
        assert data.X.shape == (900, 5)
        assert are_apart(split_data(data), PATIENT)


def test_none_says_that_the_rows_are_independent():
    assert choose_split(load_dataset(visits(patient=PATIENT), group="none"))[2].kind == "random"
    assert choose_split(load_dataset(dated(2), time="none"))[2].kind == "random"


def test_a_drifting_rule_is_tested_on_the_latest_rows():
    frame = dated(2)
    split = split_data(load_dataset(frame))
    assert (split.record.kind, split.record.time) == ("time", "seen")
    days = [
        frame.seen.iloc[part.source_rows] for part in (split.train, split.validation, split.test)
    ]
    assert days[0].max() < days[1].min() <= days[1].max() < days[2].min()
    assert "seen" not in split.train.feature_names


def test_a_steady_rule_and_a_useful_category_leave_the_split_random():
    frame, random = dated(0), np.random.default_rng(1)
    city = random.integers(15, size=len(frame))
    frame = frame.assign(
        city=[f"c{n}" for n in city], label=frame.x0 + random.normal(size=15)[city]
    )
    data, _, record = choose_split(load_dataset(frame))
    assert (record.kind, data.X.shape[1]) == ("random", 19)


@pytest.mark.parametrize("day", [np.arange(900) % 15, np.arange(900)])
def test_groups_and_time_together(day):
    split = split_data(load_dataset(visits(), group=PATIENT, time=day))
    assert not set(PATIENT[split.train.source_rows]) & set(PATIENT[split.test.source_rows])
    assert day[split.train.source_rows].max() < day[split.test.source_rows].min()


def test_folds_keep_groups_whole_and_test_each_row_once():
    folds = choose_split(load_dataset(visits(), group=PATIENT))[1].folds(5)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(900))
    assert not any(set(PATIENT[train]) & set(PATIENT[test]) for train, test in folds)


def test_rows_that_are_equal_by_chance_are_samples():
    data = load_dataset(few_values(891, 0))
    split = split_data(data, load_dataset(few_values(300, 1), like=data))
    assert len(split.train.y) + len(split.validation.y) == 891
    assert (len(split.test.y), split.test_units.size, split.record.overlap) == (300, 300, 0)
    random = np.random.default_rng(0)
    one_hot = np.hstack([np.eye(5)[random.integers(5, size=800)] for _ in range(4)])
    assert len(set(duplicate_groups(load_dataset(one_hot, need_labels=False)))) == 800


def test_copies_stay_on_one_side():
    split = split_data(load_dataset(pd.concat([dated(0).drop(columns="seen")[:200]] * 3)))
    assert are_apart(split, np.arange(600) % 200)
    assert (len(split.test.y), split.test_units.size) == (120, 40)


def test_given_test_data_is_whole_and_its_overlap_is_said():
    frame = visits(patient=PATIENT)
    data = load_dataset(frame[:600], group="patient")
    split = split_data(data, load_dataset(frame[590:], like=data))
    assert (len(split.test.y), split.record.kind, split.record.overlap) == (310, "given", 10)
    assert "10 of the 310 test samples are of a group" in split.record.reason
    assert split.test_units.size == 21


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "ward"}, "no column 'ward'"),
        ({"group": "label"}, "holds the labels"),
        ({"group": [1, 2]}, "one value for each sample"),
        ({"group": np.zeros(900)}, "at least two"),
        ({"time": "name"}, "no date or number"),
        ({"time": "name", "group": "name"}, "same column"),
        ({"target_kind": "words"}, "Choose from"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        split_data(load_dataset(visits(name="Ann"), **options))


def test_measurements_are_numbers_and_the_option_settles_the_rest(tmp_path):
    frame = dated(0).drop(columns="seen")
    mileage = frame.assign(label=(24 + 4 * frame.x0).round(1))
    mileage.to_csv(tmp_path / "cars.csv", index=False)
    data = load_dataset(tmp_path / "cars.csv")
    assert data.has_numbers
    assert data.values.tolist() == mileage.label.tolist()
    assert not load_dataset(mileage, target_kind="classes").has_numbers
    stars = frame.assign(label=np.arange(1200) % 5)
    assert not load_dataset(stars).has_numbers
    assert load_dataset(stars[:9], like=load_dataset(stars, target_kind="numbers")).has_numbers
