"""The README's commands and snippets run as they are written, and the manual's links resolve."""

import itertools
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from sklearn.datasets import load_digits

import entanglement.cli
import nasprobe.cli
from nasprobe import Scorer
from nasprobe.evaluation.truth import load_truth
from nasprobe.picking import clock

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {"nasprobe": nasprobe.cli.main, "entangle": entanglement.cli.main}
SET_UP = ("make", "pip")
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

BLOCKS = FENCED.findall(PAGES[0].read_text(encoding="utf-8"))
COMMANDS = [
    words
    for language, block in BLOCKS
    if language == "sh"
    for line in block.splitlines()
    if (words := shlex.split(line, comments=True)) and words[0] not in SET_UP
]


@pytest.fixture
def newcomer(tmp_path, monkeypatch):
    """An empty folder, no data, one core, and a clock on which a look takes half a second."""
    ticks = itertools.count()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NASPROBE_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0}, raising=False)
    monkeypatch.setattr(clock, "now", lambda: next(ticks) / 2)
    yield
    assert not (tmp_path / "data").exists(), "something was downloaded"


@pytest.fixture
def printed(request, newcomer):
    """The output of the command that the test is named for."""
    (words,) = [words for words in COMMANDS if request.node.name == f"test_{words[1]}"]
    outcome = CliRunner().invoke(PROGRAMS[words[0]], words[1:], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def test_every_command_and_snippet_has_a_test():
    assert {f"test_{words[1]}" for words in COMMANDS} <= set(globals())
    assert [language for language, _ in BLOCKS if language != "sh"] == ["python"]


def test_score(printed):
    indices = re.findall(r"^(\d+) {2,}", printed, re.MULTILINE)
    truth = load_truth(None, "cifar10", None, None)
    accuracy = pd.Series(truth.accuracies, truth.archs)
    shown = accuracy[[Scorer().space.parse(int(index)) for index in indices]]
    assert "15,625" in printed
    assert len(shown) == 10
    assert shown.iloc[0] > accuracy.quantile(0.999)
    assert shown.mean() > accuracy.quantile(0.99)


def test_pick(printed):
    choice = json.loads(Path("model/choice.json").read_text())
    assert choice["test_accuracy"] > 0.93
    assert f"{choice['test_accuracy']:.1%}" in printed
    assert f"{choice['test_accuracy']:.1%}" in Path("model/report.html").read_text("utf-8")

    digits = load_digits()
    model = torch.export.load("model/model.pt2").module()
    logits = model(torch.tensor(digits.images[:, None]).float())
    assert np.mean(np.int64(choice["classes"])[logits.argmax(1)] == digits.target) > 0.93


def test_measure(printed):
    pairs = re.findall(r"^(\d / \d) +(\w+) +([\d.]+)", printed, re.MULTILINE)
    errors = [float(error) for _, _, error in pairs]
    assert len(pairs) == 10
    assert pairs[0][:2] == ("1 / 8", "separable")
    assert errors == sorted(errors, reverse=True)
    assert 4 < float(re.search(r"dimension by mle: ([\d.]+),", printed)[1]) < 12


def test_audit(printed):
    samples = pd.read_csv("audit.csv")
    assert samples.label.tolist() == load_digits().target.tolist()
    assert samples.doubtful.mean() < 0.005
    assert re.search(rf"doubtful labels +{samples.doubtful.sum()} ", printed)


def test_the_python_snippet(newcomer):
    names = {}
    exec(dict(BLOCKS)["python"], names)
    narrow, wide = names["scores"]
    assert narrow < wide
    choice = names["choice"]
    assert choice.params <= 2000
    assert choice.test_accuracy > 0.9 > 0.5 > choice.baselines["largest_class"]
    assert choice.predict(names["X"][:3]).tolist() == [0, 0, 0]
    assert names["doubted"][["row", "suggested"]].to_numpy(dtype=int).tolist() == [[10, 0]]


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    """The file and the anchor of each relative link."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchors(target).count(anchor) != 1)
    ]
    assert not broken


def test_the_readme_lists_every_page_and_every_figure_is_shown():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}
    assert set(ROOT.glob("docs/figures/*")) <= {
        target for page in PAGES for target, _ in links(page)
    }
