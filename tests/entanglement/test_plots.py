import json
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

from entanglement.cli import main
from entanglement.plots import draw_picture

NAMES = ["bell\x07", "猫", "plain"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = np.arange(60) % 3
    np.savez("d.npz", X=np.random.default_rng(0).normal(size=(60, 2)), y=np.array(NAMES)[y])
    line = ["measure", "d.npz", "--measures", "lsvc", "--jobs", "1", "--json", "--plot"]
    return lambda plot: json.loads(CliRunner().invoke(main, [*line, plot]).stdout)


def test_an_svg_is_valid_and_keeps_names_as_text(run):
    assert run("plot.svg")["warnings"] == []
    assert {"bell ", NAMES[1]} <= set(ElementTree.parse("plot.svg").getroot().itertext())


def test_names_that_no_font_can_draw_are_numbered_with_a_key(run, monkeypatch):
    from matplotlib.font_manager import fontManager

    bundled = [font for font in fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(fontManager, "ttflist", bundled)
    (key,) = run("plot.png")["warnings"]
    assert key.endswith(f"#3 is {NAMES[1]!r}.")


def test_a_picture_keeps_its_proportions():
    axes = Figure().add_subplot()
    draw_picture(axes, np.zeros((4, 8, 1)), "wide", 0.5, 0, fontsize=7)
    assert list(axes.images[0].get_extent()) == [0, 1, 1, 0.5]
