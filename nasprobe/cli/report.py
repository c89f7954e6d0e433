"""``nasprobe report``: one page on a data set, and on the networks that suit it."""

from typing import Any

import click

from entanglement.common import FILE, common_options, emit, paragraph, split_option
from nasprobe.cli.pick import choosing_options


@click.command()
@click.option("--dataset", default="digits", help="Labelled data: a name or a path.")
@click.option("--minutes", type=float, default=5, help="The training time to choose networks for.")
@choosing_options
@split_option
@click.option("--out", type=FILE, default="report.html", help="The page to write.")
@common_options
def report(as_json: bool, **options: Any) -> None:
    """Write one page: how hard the data is, and what suits it. No candidate is trained."""
    from nasprobe.picking.preview import write_report

    found = write_report(**options)
    lines = f"{found['answer']}.", *found["advice"], f"Open {options['out']} in a browser."
    emit(found, "\n".join(map(paragraph, lines)), as_json)
