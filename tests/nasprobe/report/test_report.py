import base64
import html
import re
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import torch
from PIL import Image

from nasprobe.report import findings
from nasprobe.spaces.nb201 import NasBench201

AWKWARD = "<img src=x>", "=1+1 $x^$ \N{CJK UNIFIED IDEOGRAPH-732B}\x07"


def test_a_report_on_a_folder_of_grey_images(tmp_path, run_json, monkeypatch):
    everything = NasBench201().all()
    monkeypatch.setattr(NasBench201, "all", lambda self: everything[:12])
    monkeypatch.setattr(findings, "CURVE_SAMPLES", 8)
    monkeypatch.setattr(sys.modules["nasprobe.cli.report"], "PIXELS", 8)
    rng = np.random.default_rng(0)
    for brightness, name in enumerate(AWKWARD):
        (tmp_path / "cifar10" / name).mkdir(parents=True)
        for number in range(20):
            pixels = rng.integers(100, size=(20 + number, 50), dtype=np.uint8) + 80 * brightness
            Image.fromarray(pixels).save(tmp_path / "cifar10" / name / f"{number}.png")

    monkeypatch.chdir(tmp_path)
    output = run_json("report", "--dataset", "./cifar10", "--out", "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert AWKWARD[0] not in page
    assert html.escape(AWKWARD[0]) in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"] * 4
    heat_map = ElementTree.fromstring(base64.b64decode(re.findall(r'base64,([^"]+)', page)[0]))
    assert AWKWARD[1][:-1] in "".join(heat_map.itertext())
    assert output["views"][0]["index"] is None
    assert output["views"][0]["entanglement"] == output["hardest_pair"]["entanglement"] == 0

    snippets = re.findall(r"<pre><code>(.*?)</code>", page, re.DOTALL)
    for snippet, pick in zip(snippets, output["results"], strict=True):
        scope = {}
        exec(html.unescape(snippet), scope)
        assert scope["model"](torch.zeros(2, 1, 8, 8)).shape == (2, 2)
        assert sum(map(torch.numel, scope["model"].parameters())) == pick["params"]


def test_the_front_holds_exactly_what_nothing_beats():
    rng = np.random.default_rng(0)
    results = [
        SimpleNamespace(arch="", params=size, score=size / 10 + rng.normal())
        for size in rng.integers(30, size=100)
    ]
    unbeaten = [
        one
        for one in results
        if not any(other.params <= one.params and other.score > one.score for other in results)
    ]
    assert findings.pareto_front(results) == sorted(unbeaten, key=lambda one: -one.score)


def test_a_table_is_refused_with_the_command_that_takes_it(tmp_path, refusal):
    np.savez(tmp_path / "table.npz", X=np.eye(20), y=np.arange(20) % 2)
    arguments = "--dataset", tmp_path / "table.npz", "--out", tmp_path / "r.html"
    assert "entangle measure" in refusal("report", *arguments)
