"""The README and the tutorials run as they are written, and the manual's links resolve."""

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
README, TUTORIALS = ROOT / "README.md", ROOT / "docs" / "tutorials"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PROGRAMS = {"nasprobe": nasprobe.cli.main, "entangle": entanglement.cli.main}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"\d[\d,]*\.?\d*")
MOST_WORDS = 18_000


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs a page's blocks in an empty folder, with no data, on one core and a quick clock.

    Each block of text must be part of what the block before it printed. It gives all that was
    printed, and the variables.
    """
    ticks = itertools.count()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NASPROBE_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0}, raising=False)
    monkeypatch.setattr(clock, "now", lambda: next(ticks) / 2)

    def run(page):
        printed, names = [], {}
        for language, block in FENCED.findall(page.read_text(encoding="utf-8")):
            if language == "python":
                exec(block, names)
                printed.append(capsys.readouterr().out)
            elif language == "sh":
                printed.append("".join(map(output_of, block.splitlines())))
            else:
                for line in block.splitlines():
                    assert any(agree(line, real) for real in printed[-1].splitlines()), printed[-1]
        return "".join(printed), names

    with torch.random.fork_rng():
        yield run
    assert not (tmp_path / "data").exists(), "something was downloaded"


def output_of(command):
    program, *words = shlex.split(command, comments=True)
    if program not in PROGRAMS:  # it sets up
        return ""
    outcome = CliRunner().invoke(PROGRAMS[program], words, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def agree(shown, real):
    """In their words, and in their numbers as far as another processor's rounding allows."""
    words = [NUMBER.sub("0", line).split() for line in (shown, real)]
    numbers = [[float(n.replace(",", "")) for n in NUMBER.findall(line)] for line in (shown, real)]
    return words[0] == words[1] and numbers[0] == pytest.approx(numbers[1], rel=0.02, abs=0.06)


def test_the_readme(follow):
    printed, names = follow(README)
    indices = re.findall(r"^(\d+) +3x3", printed, re.MULTILINE)
    truth = load_truth(None, "cifar10", None, None)
    accuracy = pd.Series(truth.accuracies, truth.archs)
    shown = accuracy[[Scorer().space.parse(int(index)) for index in indices]]
    assert shown.iloc[0] > accuracy.quantile(0.999)
    assert shown.mean() > accuracy.quantile(0.99)
    narrow, wide = names["scores"]
    assert narrow < wide

    choice = json.loads(Path("model/choice.json").read_text())
    assert choice["test_accuracy"] > 0.93
    assert f"{choice['test_accuracy']:.1%}" in printed
    assert f"{choice['test_accuracy']:.1%}" in Path("model/report.html").read_text("utf-8")
    digits, model = load_digits(), torch.export.load("model/model.pt2").module()
    logits = model(torch.tensor(digits.images[:, None]).float())
    assert np.mean(np.int64(choice["classes"])[logits.argmax(1)] == digits.target) > 0.93

    assert re.search(r"^1 / 8 +separable", printed, re.MULTILINE)
    assert pd.read_csv("audit.csv").doubtful.mean() < 0.005


def test_the_tutorial_on_networks(follow):
    follow(TUTORIALS / "networks.md")
    assert Path("layers.png").stat().st_size > 10_000


def test_the_tutorial_on_a_table(follow):
    _, names = follow(TUTORIALS / "table.md")
    predicted = nasprobe.load("model").predict("new.csv")
    assert predicted.tolist() == names["table"].diagnosis[:5].tolist()


def test_the_manual_stays_short():
    written = [page for page in PAGES if page.parent.name != "reference"]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in written) < MOST_WORDS


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings, and as the reference names its entries."""
    entries = re.findall(r"^::: (\S+)", prose(page), re.MULTILINE)
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return entries + [
        re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
    ]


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
    guides = {page for page in PAGES[1:] if page.parent.name != "reference"}
    assert guides - {target for target, _ in links(README)} == {ROOT / "docs" / "index.md"}
    assert set(ROOT.glob("docs/figures/*")) <= {
        target for page in PAGES for target, _ in links(page)
    }
