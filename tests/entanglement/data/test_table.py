import numpy as np
import pandas as pd
import pytest

from entanglement import InputError
from entanglement.common import write_csv
from entanglement.data import load_dataset, table

CLEAN = "width,height,species\n1.5,2,cat\n-3,4.25,dog\n5,6e2,cat\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
X = [[1.5, 2], [-3, 4.25], [5, 600]]
FRAME = pd.DataFrame(X, columns=["width", "height"], index=[9, 4, 7]).assign(
    species=["cat", "dog", "cat"]
)


@pytest.fixture
def read(tmp_path):
    def read(text, label="species", encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return load_dataset(tmp_path / "table.csv", label=label, **options)

    return read


def assert_clean(data):
    assert data.X.tolist() == X
    assert (data.classes, data.y.tolist()) == (("cat", "dog"), [0, 1, 0])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("species", "Species"),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        CLEAN.replace("1.5", '"1,5"').replace("4.25", '"4,25"'),
        CLEAN.replace(",", ";"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        "Pets, measured in May;;\n;;\n" + EUROPEAN,
        "Pets, measured\n\n" + CLEAN,
        FRAME.to_csv(),
    ],
)
def test_saved_variants_give_the_clean_result(read, text):
    data = read(text)
    assert_clean(data)
    assert data.feature_names == ("width", "height")


def test_finding_the_header_and_the_label(read):
    assert_clean(read(CLEAN.partition("\n")[2], label="-1"))
    assert_clean(read(CLEAN.replace("species", "Label"), label=None))
    assert_clean(read(CLEAN.replace("width,height", "400,410")))
    assert read("0,1,2\n5,6,0\n7,8,1\n", label=2).X.tolist() == [[5, 6], [7, 8]]
    assert read("a,b\n1,2\n", label=None, need_labels=False).X.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "names",
    [
        ("NA", "None"),
        ("nan", "null"),
        ("007", "7"),
        ("1.1", "1.10"),
        ("2", "10"),
        ("10", "10,000"),
        ("1,500", "500"),
        ("1", "1.000"),
        ("<b>x</b>", "=1+1"),
    ],
)
def test_class_names_survive_a_round_trip(tmp_path, names):
    write_csv(tmp_path / "a.csv", [{"x": 1, "label": name} for name in names])
    assert load_dataset(tmp_path / "a.csv").classes == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("4.25", "inf"), "line 3, column 'height' holds 'inf'"),
        (CLEAN.replace("1.5", "wide"), "line 2, column 'width' holds 'wide'"),
        (CLEAN.replace("dog", ""), "line 3, column 'species' is blank"),
        (CLEAN.replace("4.25", "4,25"), "line 3 has 4 cells"),
        (CLEAN.replace(".", ","), "line 2 has 4 cells"),
        (EUROPEAN.replace("6e2", "1.000"), "decimal mark is unclear"),
        ('a,species\n"1,234",cat\n5,dog\n', "decimals or thousands"),
        ("a;species\n1.234;cat\n5;dog\n", "decimals or thousands"),
        (CLEAN.replace("species", "kind"), "no column 'species'.*width, height, kind"),
        (CLEAN.replace("width", "species"), "more than one column"),
        ("species\ncat\ndog\n", "no column of features"),
        ("", "is empty"),
        (CLEAN.replace("-3,", ""), "line 3 has 2 cells"),
        (CLEAN.replace(",dog", ""), "line 3 has 2 cells"),
        ("species,a,b,\ncat,1,2,\ndog,3,\ncat,4,5,\n", "line 3 has 2 cells"),
        ('species,a,b\n"c,\nat",1,2\n"d,og",3\n', "line 4 has 2 cells"),
    ],
)
def test_bad_tables_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_other_encodings_and_huge_files_are_refused(read, monkeypatch):
    with pytest.raises(InputError, match="UTF-8"):
        read(CLEAN, encoding="utf-16")
    monkeypatch.setattr(table, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="too large"):
        read(CLEAN)


def test_two_spellings_of_one_class(read):
    assert read("x,species\n1,caf\xe9\n2,cafe\u0301\n").classes == ("caf\xe9",)
    assert "'Cat.' and 'cat' look alike" in read(CLEAN + "1,2,Cat.\n").warnings[0]


def test_frames_and_parquet_leave_the_index_out(tmp_path):
    FRAME.astype({"species": "category"}).to_parquet(tmp_path / "a.parquet")
    assert_clean(load_dataset(tmp_path / "a.parquet", label="species"))
    assert_clean(load_dataset(FRAME.set_index("species"), label="species"))
    assert_clean(load_dataset(FRAME.drop(columns="species").convert_dtypes(), FRAME.species))


def test_a_column_of_embeddings(tmp_path):
    pd.DataFrame({"embedding": X, "label": FRAME.species}).to_parquet(tmp_path / "a.parquet")
    assert_clean(load_dataset(tmp_path / "a.parquet"))


@pytest.mark.parametrize("value", [np.inf, "tall"])
def test_a_bad_cell_in_a_frame_is_named(value):
    with pytest.raises(InputError, match=r"row 1 .* column 'height'"):
        load_dataset(FRAME.assign(height=[1, value, 2]), label="species")


def test_a_saved_column_of_booleans_gives_the_frames_result(read):
    frame = FRAME.assign(tall=[True, False, True])
    expected = load_dataset(frame, label="species").X.tolist()
    assert read(frame.to_csv()).X.tolist() == read(frame.to_csv().upper()).X.tolist() == expected


def test_labels_left_among_the_features_are_pointed_out():
    frame = FRAME.assign(species=[0, 1, 0])
    assert "'species' equals the labels" in load_dataset(frame, frame.species).warnings[0]
    assert load_dataset(frame, label="species").warnings == ()


def test_a_last_row_of_totals_is_no_sample_but_a_class_may_be_called_total(read):
    data = read("species,a\ncat,1\ndog,2\nTotal,3\n")
    assert (data.X.tolist(), "totals on line 4" in data.warnings[0]) == ([[1], [2]], True)
    assert len(read("species,a\ntotal,1\npartial,2\ntotal,3\n").X) == 3


def test_a_row_may_end_in_a_blank_cell(read):
    assert read("x,1,\ny,2,3\nx,2,5\ny,1,1\n", label=0).X[:2].tolist() == [[1, 3], [2, 3]]


def rows_with(changes, delimiter=","):
    lines = ["a,b,species", *(f"{n}.5,{n % 7},{'cat' if n % 2 else 'dog'}" for n in range(200))]
    for line, text in changes.items():
        lines[line - 1] = text
    return "\n".join(lines).replace(",", delimiter) + "\n"


@pytest.mark.parametrize(
    "changes",
    [
        {41: '1,2,"cat'},
        {41: '"1,2,cat'},
        {41: '1,2,"cat', 90: '1,2,"dog"'},
        {41: '1,2,"cat', 42: '1,2,dog"'},
        {201: '1,2,"cat'},
    ],
)
def test_a_stray_quote_loses_no_row(read, changes):
    with pytest.raises(InputError, match=f"line {min(changes)} opens a quote"):
        read(rows_with(changes))


def test_quotes_in_a_tab_separated_file_may_be_text(read):
    data = read(rows_with({41: '1,2,"cat'}, "\t"))
    assert len(data.X) == 200
    assert "line 41" in data.warnings[0]


def test_a_cell_may_span_lines_and_later_lines_keep_their_numbers(read):
    spanning = {5: '1,2,"big,\n\ncat"'}
    assert read(rows_with(spanning)).classes == ("big,\n\ncat", "cat", "dog")
    with pytest.raises(InputError, match="line 11, column 'a' holds 'oops'"):
        read(rows_with(spanning | {9: "oops,2,cat"}))


@pytest.mark.parametrize(
    "above",
    ["# made by hand\n", "# Source: Smith, Jones, 2020\n#\n", '# 5" wide; a; b\n' * 70, "# "],
)
def test_comments_above_the_header(read, above):
    data = read(above + CLEAN)
    assert_clean(data)
    assert data.feature_names == ("width", "height")


@pytest.mark.parametrize(
    "header",
    [
        "0,1,2,3,4",
        "1,2,3,4,5",
        "400,410,425,430,kind",
        "400.5,410.5,420.5,430.5,0",
        "0.1,0.2,0.3,0.4,0",
    ],
)
def test_a_header_of_numbers_is_no_sample(read, header):
    values = np.random.default_rng(2).normal(size=(12, 4))
    body = pd.DataFrame(values).assign(y=[0, 1] * 6).to_csv(header=False, index=False)
    np.testing.assert_array_equal(read(f"{header}\n{body}", label=-1).X, values)
    np.testing.assert_array_equal(read(body, label=-1).X, values)


def test_a_first_sample_is_seldom_taken_for_a_header(read):
    generator = np.random.default_rng(0)
    for width in (2, 3, 4, 6, 12) * 8:
        values = generator.normal(size=(30, width)) * generator.integers(1, 50, width)
        frame = pd.DataFrame(values.round(1)).assign(y=["a", "b", "c"] * 10)
        assert len(read(frame.to_csv(header=False, index=False), label=-1).X) == 30


def test_spreadsheets_and_folders_of_parquet_parts(tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    assert_clean(load_dataset(tmp_path / "a.xlsx", label="species"))
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/_SUCCESS").touch()
    FRAME[:2].to_parquet(tmp_path / "parts/0.parquet")
    FRAME[2:].to_parquet(tmp_path / "parts/1.parquet", index=True)
    assert_clean(load_dataset(tmp_path / "parts", label="species"))
    FRAME.to_parquet(tmp_path / "by_class", partition_cols=["species"])
    assert load_dataset(tmp_path / "by_class", label="species").X.tolist() == [X[0], X[2], X[1]]
    (tmp_path / "a.xlsx").write_text(CLEAN)
    with pytest.raises(InputError, match="Save it again"):
        load_dataset(tmp_path / "a.xlsx")


def test_pandas_objects_whose_indexes_disagree_are_refused():
    features, labels = FRAME.drop(columns="species"), FRAME.species.sort_index()
    with pytest.raises(InputError, match="indexes of X and y disagree"):
        load_dataset((features, labels))
    assert_clean(load_dataset(features, labels.loc[features.index]))


def test_a_file_is_opened_and_parsed_once(read, monkeypatch):
    calls, parse = [], pd.read_csv
    monkeypatch.setattr(pd, "read_csv", lambda *args, **kw: calls.append(1) or parse(*args, **kw))
    assert_clean(read("Pets\n" + EUROPEAN.replace("cat", "cat" + " " * 140_000) + "Total;1\n"))
    assert len(calls) == 1


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_blank_row_among_new_samples_keeps_its_place(read, tmp_path, suffix):
    new = pd.DataFrame([[None, None], [7, 8], [None, None], [9, 1]], columns=["width", "height"])
    path = tmp_path / f"new.{suffix}"
    (new.to_csv if suffix == "csv" else new.to_excel)(path, index=False)
    rows = load_dataset(path, like=read(CLEAN), need_labels=False).X
    assert rows.tolist() == [[1.5, 4.25], [7, 8], [1.5, 4.25], [9, 1]]


def test_new_samples_of_one_column_and_one_called_total(read):
    def new(text, like):
        return read(text, None, like=read(like), need_labels=False).X.tolist()

    assert new("a\n7\n\n8\n", "a,species\n1,cat\n2,dog\n6,cat\n") == [[7], [2], [8]]
    cover = "cover,a,species\ntotal,1,cat\npart,2,dog\ntotal,3,cat\n"
    assert new("cover,a\npart,1\n\ntotal,2\n", cover) == [[0, 1], [1, 2]]


def test_parquet_parts_may_differ_in_their_columns_and_types(tmp_path):
    pd.DataFrame({"a": [1, 2], "label": [0, 1]}).to_parquet(tmp_path / "0.parquet")
    second = pd.DataFrame({"label": [0, 1, 1], "b": [5, 6, 9], "a": [3.5, 4, 5]})
    second.to_parquet(tmp_path / "1.parquet")
    assert load_dataset(tmp_path).X.T.tolist() == [[1, 2, 3.5, 4, 5], [6, 6, 5, 6, 9]]
    second.assign(a="text").to_parquet(tmp_path / "2.parquet")
    with pytest.raises(InputError, match="Field a has incompatible types"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(("name", "label"), [("species", "Species"), ("target", None)])
def test_the_label_may_be_the_index(tmp_path, name, label):
    frame = FRAME.set_index("species", append=True).rename_axis(["row", name])
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet"):
        assert_clean(load_dataset(source, label=label))


@pytest.mark.parametrize(
    ("first", "state", "label"),
    [
        (FRAME.assign(width=0), "hidden", "species"),
        (pd.DataFrame({"Notes": ["Measured in May", "by the club"]}), "visible", -1),
        (pd.DataFrame({"column": list(FRAME) * 9, "meaning": "its name"}), "visible", "species"),
        (pd.DataFrame(), "visible", -1),
    ],
)
def test_a_hidden_sheet_or_one_of_notes_is_passed_over(tmp_path, first, state, label):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name, sheet in {"first": first, "pets": FRAME, "last": FRAME.assign(width=1)}.items():
            sheet.to_excel(book, sheet_name=name, index=False)
        book.sheets["first"].sheet_state = state
    data = load_dataset(tmp_path / "a.xlsx", label=label)
    assert_clean(data)
    assert "'pets'" in data.warnings[0]


ARFF = """% Pets, as "measured"
@RELATION pets
@ATTRIBUTE 'body width' REAL
@attribute height numeric
@attribute Class {cat, 'big dog'}

@DATA
1.5,2,cat
% it's a comment
-3, ?, 'big dog'
5,6e2,cat
"""


def test_arff(tmp_path):
    def read(text):
        (tmp_path / "a.arff").write_bytes(text.replace("\n", "\r\n").encode())
        return load_dataset(tmp_path / "a.arff")

    data = read(ARFF)
    assert (data.feature_names, data.classes) == (("body width", "height"), ("big dog", "cat"))
    assert data.X.tolist() == [[1.5, 2], [-3, 301], [5, 600]]
    sparse = read(ARFF + "{1 7}\n{0 2, 2 'big dog'} % the last\n")
    assert (sparse.X[3:].tolist(), sparse.y[3:].tolist()) == ([[0, 7], [2, 0]], [1, 0])
    strings = ARFF.replace("{cat, 'big dog'}", "string").replace("big dog", 'Zo\xe9\\\'s "5%", ok')
    assert read(strings).classes == ('Zo\xe9\'s "5%", ok', "cat")
    for text, message in (ARFF + "1,cat\n", "line 12 has 2 cells"), (CLEAN, "not an ARFF file"):
        with pytest.raises(InputError, match=message):
            read(text)


@pytest.mark.parametrize(
    "text",
    [
        "1.5, 2, cat\n-3, 4.25, dog\n5, 600, cat\n\n",
        '  1.5   2.\t"cat"\r\n -3    4.25\t"dog"\r\n  5   600\t"cat"\r\n',
        "1.5\t2\tcat\n-3\t4.25\tdog\n5\t600\tcat\n",
    ],
)
def test_files_as_uci_publishes_them(tmp_path, text):
    (tmp_path / "pets.data").write_bytes(text.encode())
    assert_clean(train := load_dataset(tmp_path / "pets.data", label=-1))
    (tmp_path / "pets.test").write_text("|1x3 Cross validator\n1.5, 2, cat.\n-3, ?, dog.\n")
    test = load_dataset(tmp_path / "pets.test", like=train)
    assert (test.X.tolist(), test.labels[test.y].tolist()) == (X[:2], ["cat", "dog"])


def test_test_labels_are_spelt_as_the_training_labels(read):
    def classes(train, test):
        return load_dataset(np.eye(len(test)), test, like=load_dataset(np.eye(3), train)).classes

    assert classes(["<=50K", ">50K", "?"], [">50K.", ">50K", "<=50k"]) == ("<=50K", ">50K")
    assert classes(["01", "02", "X3"], [1, 2, 4]) == ("01", "02", "4")
    assert classes(["a", "A", "b"], ["A", "B", "a"]) == ("A", "B", "a")
    assert classes([-1, 1, 1], [-1, -1, -1]) == ("-1",)
    assert read(CLEAN + "1,2,cat.\n").classes == ("cat", "dog")


@pytest.mark.parametrize("mark", ["-1", "-1.0", "?", ""])
def test_labels_that_stand_for_none(read, mark):
    with pytest.raises(InputError, match="has no labels"):
        read(CLEAN.replace("cat", mark).replace("dog", mark), like=read(CLEAN))
