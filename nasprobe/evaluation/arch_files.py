"""Architectures listed in a file: one to a line, or in the columns of a table."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from entanglement.common import InputError
from entanglement.data import PREVIEW_LINES, Table, bare_number, read_table

STRING_COLUMNS = ("arch", "architecture", "arch_str", "genotype")
ARCH_COLUMNS = (*STRING_COLUMNS, "index", "ops", "edges")
HEADER = re.compile(rf"(^|[,;\t])[\s\"]*({'|'.join(ARCH_COLUMNS)})[\s\"]*($|[,;\t])", re.IGNORECASE)
BINARY_TABLES = (".xlsx", ".xls", ".ods", ".parquet")
NB101_CELL = re.compile(r"i[13m]*o:", re.IGNORECASE)
NB201_CELL = re.compile(r"~\d|conv_\dx\d|skip_connect|avg_pool")
FACTORY = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*(\(.*\))?")


def read_archs(path: Path, parse: Callable[[str], str]) -> list[str]:
    """Every architecture in the file, through ``parse``. An error names the line."""
    if path.suffix.lower() == ".json":
        raise InputError(f"Can't read {path}: give one architecture a line, or a .csv table.")
    is_binary = path.suffix.lower() in BINARY_TABLES
    listed = [] if is_binary else _lines(path)
    if is_binary or any(HEADER.search(text) for _, text in listed[:PREVIEW_LINES]):
        table = read_table(path, ARCH_COLUMNS)
        listed = list(zip(table.lines, archs_in(table)[0], strict=True))
    if not listed:
        raise InputError(f"{path} lists no architecture. Write one on each line.")
    archs = []
    for line, text in listed:
        try:
            archs.append(parse(text))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return archs


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    texts = (line.partition("#")[0].strip().strip("\"',") for line in lines)
    return [(number, text) for number, text in enumerate(texts, start=1) if text]


def find_column(table: Table, *names: str) -> int | None:
    """The first of ``names`` that the table has, in any letter case."""
    for name in names:
        found = [n for n, each in enumerate(table.columns) if each.casefold() == name.casefold()]
        if len(found) > 1:
            raise InputError(f"{table.name} has more than one column {name!r}. Keep one of them.")
        if found:
            return found[0]
    return None


def is_text(table: Table, column: int) -> bool:
    """Whether most of the column's first cells are neither numbers nor blank."""
    cells = table.text(column, blanks=True)[:PREVIEW_LINES]
    return 2 * sum(bool(cell) and bare_number(cell) is None for cell in cells) > len(cells)


def archs_in(table: Table, taken: Collection[int] = ()) -> tuple[list[str], list[int]]:
    """Each row's architecture, and the columns that it came from. Strings win over an index."""
    if (arch := find_column(table, *STRING_COLUMNS)) is not None:
        return list(table.text(arch)), [arch]
    ops, edges = find_column(table, "ops"), find_column(table, "edges")
    if ops is not None and edges is not None:
        graphs = zip(table.text(ops), map(_edges, table.text(edges)), strict=True)
        return [":".join(graph) for graph in graphs], [ops, edges]
    texts = [n for n in range(len(table.columns)) if n not in taken and is_text(table, n)]
    known = [n for n in texts if _is_known(table.text(n, blanks=True)[0])]
    index = find_column(table, "index")
    if index is not None and not known:
        return _indices(table, index), [index]
    if len(columns := known or texts) == 1:
        return list(table.text(columns[0])), columns
    raise InputError(
        f"{table.name} needs a column 'arch', a column 'index', or the columns 'ops' and 'edges'. "
        f"Its columns are: {', '.join(table.columns)}."
    )


def _is_known(text: str) -> bool:
    return bool(NB201_CELL.search(text) or NB101_CELL.match(text) or FACTORY.fullmatch(text))


def _edges(text: str) -> str:
    # A spreadsheet saves the lone edge 01 as the number 1.
    return ",".join(edge.zfill(2) for edge in re.split(r"[\s,]+", text))


def _indices(table: Table, column: int) -> list[str]:
    found = [whole_number(cell) for cell in table.text(column)]
    table.refuse(column, [index is None for index in found], ". An index is digits only.")
    return list(map(str, found))


def whole_number(cell: str) -> int | None:
    # pandas may write 12 as 12.0, whereas 12.000 may be twelve thousand.
    found = re.fullmatch(r"(\d+)([.,]00?)?", cell)
    return int(found[1]) if found else None
