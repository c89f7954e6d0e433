"""A small part of `make ranking`, so that the general score's ranking has a test."""

import sys

import labels
import pandas as pd
import pool
import pytest
import ranking
from families import FAMILIES
from scipy.stats import spearmanr

OWN_METHOD = """
from nasprobe import Method
class Width(Method):
    name = "width"
    def score(self, model, images, labels):
        return {sign}model[0].out_features
"""


@pytest.mark.parametrize(
    ("family", "rows", "least"),
    [("macro", 40, 0.75), ("nb201", 30, 0.85), ("fcnet", 144, 0.6), ("flexibert", 20, 0.6)],
)
def test_the_score_ranks_better_than_the_multiply_adds(family, rows, least, tmp_path):
    run = ranking.Run(family, "screen", folder=tmp_path)
    run.extend(rows)
    results = run.results()
    by_score, by_flops = (spearmanr(results[n], results.accuracy)[0] for n in ("score", "flops"))
    assert by_score > max(least, by_flops)


@pytest.mark.parametrize("data", ["spoken", "cells"])
def test_the_labels_rank_a_mixed_pool_better_than_the_structure(data, data_dir, monkeypatch):
    monkeypatch.setenv("NASPROBE_DATA", str(data_dir))
    trained = pd.read_csv(pool.TABLE).query("data == @data").sort_values("arch")[::2]
    dataset, models = labels.built(trained)
    scorers = (
        ranking.Scorer(dataset=dataset, method=name, inits=1) for name in ("geometry", "screen")
    )
    full, screen = (spearmanr(s.score_many(models), trained.accuracy)[0] for s in scorers)
    assert full > max(0.5, screen + 0.1)


def test_the_builders_have_the_sizes_that_the_table_gives():
    for row in FAMILIES["macro"].sample()[:3].itertuples():
        result = ranking.Scorer(method="flops").measure(FAMILIES["macro"].build(row.arch))
        assert (result.params, result.flops) == (row.params, row.flops)


def test_it_takes_a_users_method_resumes_and_notices_an_edit(tmp_path, monkeypatch, capsys):
    def table(sign, rows):
        (tmp_path / "own_proxy.py").write_text(OWN_METHOD.format(sign=sign))
        sys.modules.pop("own_proxy", None)
        words = (
            f"--method own_proxy:Width --beside aznas --families fcnet --rows {rows} --folder runs"
        )
        monkeypatch.setattr(sys, "argv", ["ranking", *words.split()])
        ranking.main()
        lines = capsys.readouterr().out.splitlines()
        return next(line for line in lines if line.startswith("| width")).replace("|", "").split()

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    table("", 10)
    (kept,) = (tmp_path / "runs").glob("fcnet.width.*")
    before = kept.read_text()
    kept.write_text(before + '{"torn')
    sample = FAMILIES["fcnet"].sample()[:30]
    expected = spearmanr(sample.arch.str.extract(r"(\d+)")[0].astype(int), sample.accuracy)[0]
    assert table("", 30)[1:4] == ["30", "64", f"{expected:.2f}"]
    assert kept.read_text().startswith(before)
    assert table("-1 * ", 30)[3] == f"{-expected:.2f}"
