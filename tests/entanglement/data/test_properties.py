"""What is written reads back equal, in any format, order of columns or library of frames."""

import csv

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entanglement import InputError
from entanglement.common import write_csv
from entanglement.data import load_dataset, read_table

quick = settings(max_examples=25, derandomize=True, database=None, deadline=None)
TEXTS = st.text("ab\xe9 ,;\t\"'#=\r\n", max_size=5).map(lambda text: f"x{text}y")
# With more commas, the lines of one cell could be rows that a stray quote has swallowed.
ROWS = st.tuples(TEXTS, TEXTS, st.floats(-1e300, 1e300)).filter(
    lambda row: (row[0] + row[1]).count(",") < 2
)
CELLS = (
    st.floats(-1e9, 1e9),
    st.integers(-5, 5),
    st.booleans(),
    st.sampled_from(["red", "Red", "tan, dark", 'a "b"', "X3"]),
    st.dates(pd.Timestamp("1990-01-01").date(), pd.Timestamp("2030-01-01").date()),
    st.integers(-(10**6), 10**6).map(lambda seconds: pd.Timedelta(seconds=seconds)),
)


@st.composite
def frames(draw):
    rows, columns = draw(st.integers(2, 12)), {}
    for number, cell in enumerate(draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))):
        columns[f"c{number}"] = draw(st.lists(st.none() | cell, min_size=rows, max_size=rows))
    return pd.DataFrame(columns).assign(size=np.arange(rows) / 8, label=np.arange(rows) % 2)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


@quick
@given(rows=st.lists(ROWS, min_size=1, max_size=6))
def test_written_cells_read_back_equal(path, rows):
    write_csv(path, [dict(zip(("a", "b", "label"), row, strict=True)) for row in rows])
    table = read_table(path, ["label"])
    assert [*zip(table.text(0), table.text(1), table.numbers(2), strict=True)] == rows
    with path.open(newline="", encoding="utf-8") as stream:
        assert [tuple(row[:2]) for row in csv.reader(stream)][1:] == [row[:2] for row in rows]


@quick
@given(
    frame=frames(),
    form=st.sampled_from([{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"quoting": 1}]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_neither_the_format_nor_the_library_changes_the_features(path, frame, form, end):
    frame.to_csv(path, index=False, lineterminator=end, **form)
    frame.to_parquet(path.with_suffix(".parquet"))
    expected = load_dataset(frame)
    for source in (path, path.with_suffix(".parquet"), pl.from_pandas(frame)):
        data = load_dataset(source)
        assert (data.feature_names, data.X.tolist()) == (
            expected.feature_names,
            expected.X.tolist(),
        )


@quick
@given(frame=frames(), data=st.data())
def test_the_order_of_the_columns_changes_no_feature(frame, data):
    shuffled = frame[data.draw(st.permutations(list(frame)))]
    first, second = load_dataset(frame), load_dataset(shuffled)
    order = [second.feature_names.index(name) for name in first.feature_names]
    np.testing.assert_array_equal(second.X[:, order], first.X)
    np.testing.assert_array_equal(load_dataset(shuffled, like=first).X, first.X)


@quick
@given(frame=frames(), data=st.data())
def test_any_missing_cell_is_an_error_that_names_its_line(path, frame, data):
    rows = [list(frame), *frame.to_numpy(object).tolist()]
    line = data.draw(st.integers(2, len(rows)))
    del rows[line - 1][data.draw(st.integers(0, frame.shape[1] - 1))]
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    with pytest.raises(InputError, match=f"line {line} has {frame.shape[1] - 1} cells"):
        load_dataset(path)
