import base64
import html
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image

from nasprobe import write_report
from nasprobe.picking import race

AWKWARD = "<img src=x>", "=1+1 $x^$ \N{CJK UNIFIED IDEOGRAPH-732B}\x07"


@pytest.fixture(autouse=True)
def no_training(monkeypatch):
    monkeypatch.setattr(race, "train", pytest.fail)


def test_a_report_on_a_folder_of_grey_images(tmp_path, run_json, monkeypatch):
    rng = np.random.default_rng(0)
    for brightness, name in enumerate(AWKWARD):
        (tmp_path / "cifar10" / name).mkdir(parents=True)
        for number in range(20):
            pixels = rng.integers(100, size=(20 + number, 50), dtype=np.uint8) + 80 * brightness
            Image.fromarray(pixels).save(tmp_path / "cifar10" / name / f"{number}.png")

    monkeypatch.chdir(tmp_path)
    options = "--image-size", 8, "--out", "r.html", "--store", "s.db", "--jobs", 1
    output = run_json("report", "--dataset", "./cifar10", *options)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert AWKWARD[0] not in page
    assert html.escape(AWKWARD[0]) in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"] * 3
    boundary = ElementTree.fromstring(base64.b64decode(re.findall(r'base64,([^"]+)', page)[0]))
    assert AWKWARD[1][:-1] in "".join(boundary.itertext())
    assert output["views"][0]["index"] is None
    assert output["views"][0]["entanglement"] == output["hardest_pair"]["entanglement"] == 0
    assert output["intrinsic_dimension"].keys() == {"mle", "two_nn", "fisher_s"}
    assert "linear model" in output["answer"]

    snippets = re.findall(r"<pre><code>(.*?)</code>", page, re.DOTALL)
    for snippet, result in zip(snippets, output["results"], strict=True):
        scope = {}
        exec(html.unescape(snippet), scope)
        assert scope["network"](torch.zeros(2, 1, 8, 8)).shape == (2, 2)
        assert sum(map(torch.numel, scope["network"].parameters())) == result["params"]
        assert {"index", "score", "fisher_s", "f_mean"} <= result.keys()


def test_the_data_decides_the_answer(rings, tmp_path):
    X, y = rings
    curved = write_report((X, y), tmp_path / "r.html", jobs=1)
    noise = write_report((X, np.random.default_rng(0).permutation(y)), tmp_path / "r.html", jobs=1)
    assert "mlp" in curved["answer"]
    best = [row["score"] for row in curved["results"][:3]]
    assert best == sorted(best, reverse=True)
    text = re.sub("(?s)<style>.*</style>|<[^>]+>", " ", (tmp_path / "r.html").read_text("utf-8"))
    assert not re.findall(r"[a-z]\.[A-Z][a-z]+ ", text)  # sentences that run together
    assert "chance" in noise["answer"]
    assert ("at chance" in str(curved["warnings"]), "at chance" in str(noise["warnings"])) == (
        False,
        True,
    )


def test_a_report_on_numbers(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3))
    straight = write_report((X, X @ [1, 2, 3]), tmp_path / "r.html", jobs=1)
    curved = write_report((X, X[:, 0] * X[:, 1]), tmp_path / "r.html", jobs=1)
    assert ("linear model" in straight["answer"], "mlp" in curved["answer"]) == (True, True)
    assert curved["hardest_pair"] is None
    assert "classes=1)" in curved["results"][0]["rebuild"]
    assert "a number to predict" in (tmp_path / "r.html").read_text("utf-8")
