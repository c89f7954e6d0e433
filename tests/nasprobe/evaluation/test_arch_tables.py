import random

import pandas as pd
import pytest

from entanglement import InputError
from nasprobe.evaluation.arch_tables import read_archs
from nasprobe.evaluation.truth import load_truth
from nasprobe.registry import SPACES
from nasprobe.spaces.space import get_space

A = "|nor_conv_3x3~0|+|none~0|none~1|+|none~0|none~1|skip_connect~2|"
B = A.replace("3x3", "1x1")


@pytest.fixture
def read(tmp_path):
    def read(text, task="cifar10", metric=None):
        (tmp_path / "truth.csv").write_bytes(text.encode())
        return load_truth(tmp_path / "truth.csv", task, metric=metric)

    return read


@pytest.mark.parametrize(
    "text",
    [
        f"index,arch,cifar10,accuracy\n0,{A},91.5,1\n1,{B},88,2\n",
        f"\ufeffResults;;\r\n\r\nIndex;Arch;CIFAR10\r\n0;{A};91,5\r\n;;\r\n1;{B};88\r\n",
        f"arch\taccuracy\n{A}\t91.5 %\n{B}\t88%\n",
        f",arch,accuracy\n7,{A},91.5\n8,{B},88\n",
        f"index,architecture,accuracy\n0,{A},91.5\n1,{B},88\n",
        f"index,note,my cell,accuracy\n0,best,{A},91.5\n1,next,{B},88\n",
        f",net,top1\n0,{A},91.5\n1,{B},88\n",
    ],
)
def test_saved_variants_give_the_same_table(read, text):
    truth = read(text)
    assert truth.archs == (A, B)
    assert truth.accuracies == pytest.approx([91.5, 88])


def test_indices_and_graphs_are_text(read):
    assert read("index,cifar10\n12,90\n7.0,80\n").archs == ("12", "7")
    graphs = read("index,edges,ops,cifar10\n0,01 02 05,i33m31o,90\n1,1,io,80\n")
    assert graphs.archs == ("i33m31o:01,02,05", "io:01")
    assert graphs.split == "column 'cifar10'"


def test_repeated_rows_are_kept_with_a_warning(read):
    archs, warnings = read("index,cifar10\n1,90\n1,91\n").networks(get_space("nb201"))
    assert len(archs) == 2
    assert "more than once" in warnings[0]


def test_strings_win_over_an_index_and_a_conflict_is_named(read):
    space = get_space("nb201")
    cells = [space.parse(index) for index in (0, 6111)]
    text = f"index,architecture,accuracy\n0,{cells[0]},86\n1,{cells[1]},94\n"
    archs, (warning,) = read(text).networks(space)
    assert archs == cells
    assert "line 3, it is 1, but the architecture's official index is 6111" in warning
    assert read(text.replace("\n1,", "\n6111,")).networks(space) == (cells, [])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_any_string_and_any_metric_are_read_as_they_are(suffix, tmp_path):
    archs = ('{"depth": [2, 8], "act": "gelu"}', "width=16,depth=3", "a:b; c", "007")
    table = pd.DataFrame({"arch": archs, "epochs": 9, "Neg Loss": [-5.25, -0.5, -120, 0.75]})
    path = tmp_path / f"trained{suffix}"
    if suffix in (".csv", ".tsv"):
        table.to_csv(path, sep="," if suffix == ".csv" else "\t")
    else:
        (table.to_excel if suffix == ".xlsx" else table.to_parquet)(path)
    truth = load_truth(path, "data", metric="neg loss")
    assert (truth.archs, list(truth.accuracies)) == (archs, [-5.25, -0.5, -120, 0.75])
    assert truth.warnings == ()
    with pytest.raises(InputError, match=r"--metric\. Its columns are: .*epochs, Neg Loss"):
        load_truth(path, "data")


@pytest.mark.parametrize("name", SPACES)
def test_a_built_in_space_is_recognised(name):
    arch = get_space(name).sample(random.Random(0))
    assert load_truth({arch: 1}, "data").likely_space == name


def test_a_loss_that_was_not_negated_is_named(read):
    assert "negate" in read("arch,val_loss\na,0.5\nb,0.7\n").warnings[0]


def test_rows_may_be_factories(read):
    space, text = get_space("nb201"), "model,accuracy\ntorch.nn:ReLU,1\ntorch.nn:Tanh,2\n"
    models, _ = read(text).networks(space, [1, 0])
    assert [type(model).__name__ for model in models] == ["Tanh", "ReLU"]
    with pytest.raises(InputError, match=r"line 3: Can.t import .torch\.nn:Tan"):
        read(text.replace("Tanh", "Tan")).networks(space)


def test_a_list_of_architectures_that_mention_a_column_is_no_table(tmp_path):
    (tmp_path / "archs.txt").write_text("ops=3,arch=a\nops=4,arch=b\n")
    assert read_archs(tmp_path / "archs.txt", str) == ["ops=3,arch=a", "ops=4,arch=b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("index,cifar10\n0,90\n1,\n", "line 3, column 'cifar10' is blank"),
        ("index,cifar10\n0,90\n1,nan\n", "line 3, column 'cifar10' holds 'nan'"),
        ("index,cifar10\n0,90\n,80\n", "line 3, column 'index' is blank"),
        ("index;cifar10\n0;90\n12.000;80\n", "digits only"),
        ("index,cifar100\n0,90\n", "no column 'cifar10' or 'accuracy'"),
        ("index,cifar10,CIFAR10\n0,90,80\n", "more than one column"),
        (",cifar10\n0,90\n", "needs a column 'arch'"),
        ("index,cifar10\n", "is empty"),
    ],
)
def test_bad_tables_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_path_is_looked_for_in_the_data_folder(tmp_path):
    (tmp_path / "mine.csv").write_text("index,cifar10\n5,90\n")
    assert load_truth("mine.csv", "cifar10", tmp_path).archs == ("5",)
    with pytest.raises(InputError, match="does not exist"):
        load_truth("other.csv", "cifar10", tmp_path)


def test_real_tables(data_dir):
    cells = load_truth(data_dir / "truth/nb201.csv", "CIFAR10")
    assert len(set(cells.archs)) == 15_625
    assert cells.accuracies[[0, 11, 284]] == pytest.approx([85.8633, 91.5833, 88.79], abs=1e-4)
    graphs = load_truth(data_dir / "truth/nb101_sample.csv", "cifar10")
    assert len(graphs.archs) == 5_000
    assert cells.warnings == graphs.warnings == ()
