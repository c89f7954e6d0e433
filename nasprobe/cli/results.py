"""``nasprobe results``: what a store holds."""

from pathlib import Path

import click

from entanglement.common import UserPath, emit, format_table, number, paragraph, version_option
from nasprobe.cli.options import out_option
from nasprobe.running.store import StoreContents, best_rows, merit
from nasprobe.running.store import results as read_results

SHOWN = ("space", "method", "task", "method_version", "seed")


@click.command()
@click.argument("store", type=UserPath())
@click.option("--key", help="Keep only the settings whose key starts so.")
@out_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@version_option
def results(store: Path, key: str | None, out: Path | None, as_json: bool) -> None:
    """List and export what a --store holds, under any settings and method version."""
    contents = read_results(store, key=key, out=out)
    emit(contents.to_dict(), _describe(contents, out), as_json)


def _describe(contents: StoreContents, out: Path | None) -> str:
    if not contents.groups:
        return f"{contents.settings['store']} holds no results."
    table, differences = [], []
    for key, settings, rows in contents.groups:
        best = merit(best_rows(rows)[0][1]) if rows else None
        named = (settings.get(name, "-") for name in SHOWN)
        table.append([key[:8], *named, f"{len(rows):,}", number(best, ".5g")])
        own = [f"{n}={settings[n]}" for n in contents.differing() if settings.get(n) is not None]
        differences += [paragraph(f"{key[:8]}  {', '.join(own)}")] if own else []
    header = ["key", "space", "method", "task", "version", "seed", "rows", "best"]
    parts = [format_table(header, table, 4)]
    if differences:
        parts.append("\n".join(["They also differ in:", *differences]))
    guide = "Each line is one set of settings. Scores compare only within a line. "
    guide += f"The rows are in {out}." if out else "--out exports the rows, and --key picks a line."
    return "\n\n".join([*parts, paragraph(guide)])
