"""How people write blanks, numbers and categories in a table's cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from entanglement.common import FORMULA_STARTS

BLANKS = ("", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "none", "?", ".", "-", "\u2013")
TRUTH_VALUES = {"true": "1", "false": "0"}
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(([.,])\d{3})(\2\d{3})*")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*([.,]\d+)?")
_DECORATION = re.compile(r"\s*[%$\u20ac\u00a3\u00a5]\s*|(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_ACCOUNTANTS_MINUS = re.compile(r"^\(([\d.,]+)\)$|^([\d.,]+)-$")


def clean(cell: str) -> str:
    """A cell without padding, and without the apostrophe that keeps a formula from running."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell[:1] == "'" and cell.startswith(FORMULA_STARTS, 1) else cell


def spelling(cell: str) -> str:
    """What ``Male``, ``male`` and ``MALE.`` have in common. One letter's case may be a code."""
    plain = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    return plain.rstrip(". ") if len(cell) > 1 else cell


def matches(cells: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each cell's place in ``known``: -1 if it is new, and -2 if it could be two of them."""

    def unpadded(cell: str) -> str:
        return TRUTH_VALUES.get(cell.lower()) or re.sub(r"^0+(?=\d[\d.]*$)", "", cell)

    def as_parsed(name: str) -> str:  # pandas and spreadsheets read 01 as 1, and 2.50 as 2.5
        is_number = NUMBER.fullmatch(name) and "," not in name
        return f"{float(name):.15g}" if is_number else unpadded(name)

    places = [-1] * len(cells)
    for of_cell, of_known in (unpadded, as_parsed), (spelling, spelling), (str, str):
        counts = Counter(keys := list(map(of_known, known)))
        closer = {key: n if counts[key] == 1 else -2 for n, key in enumerate(keys)}
        places = [closer.get(of_cell(cell), n) for cell, n in zip(cells, places, strict=True)]
    return places


def bare_number(cell: str) -> str | None:
    """The number in a cell, without currency, percent sign or spaces; ``None`` if it is text."""
    if NUMBER.fullmatch(cell):
        return cell
    bare = _DECORATION.sub("", unicodedata.normalize("NFKC", cell)).replace("\N{MINUS SIGN}", "-")
    bare = _ACCOUNTANTS_MINUS.sub(r"-\1\2", bare)
    is_number = NUMBER.fullmatch(bare) or _GROUPED.fullmatch(bare)
    return bare if is_number else TRUTH_VALUES.get(cell.lower())
