"""Writing a figure whose text may be in any script, and is never read as mathematics."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from entanglement.common.console import printable
from entanglement.common.files import atomic_path


def save_figure(
    path: Path, draw: Callable[[dict[str, str]], Figure], names: Iterable[str] = ()
) -> dict[str, str]:
    """Save ``draw(stand_ins)``, and return the stand-ins: numbers for names that no font can draw.

    An SVG needs none, since its text stays text and the viewer brings the fonts.
    """
    names, families = list(names), list(rcParams["font.family"])
    missing = set(printable("".join(names))) if path.suffix.lower() != ".svg" else set()
    missing -= _letters(findfont(FontProperties()))
    for font in fontManager.ttflist:
        # The "last resort" font has a box for every letter.
        usable = missing and "Last Resort" not in font.name and Path(font.fname).exists()
        if usable and (drawn := missing & _letters(font.fname)):
            families.append(font.name)
            missing -= drawn
    stand_ins = {name: f"#{n}" for n, name in enumerate(names, 1) if missing & set(name)}
    style: Any = {"font.family": families, "svg.fonttype": "none"}
    with rc_context(style), warnings.catch_warnings(), atomic_path(path) as scratch:
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        draw(stand_ins).savefig(scratch, dpi=120)
    return stand_ins


def _letters(font_file: str) -> set[str]:
    return set(map(chr, get_font(font_file).get_charmap()))
