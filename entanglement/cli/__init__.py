"""The ``entangle`` command. Each subcommand is one file here."""

import click

from entanglement.common.commands import Program, version_option


@click.group(cls=Program)
@version_option
def main() -> None:
    """Measure how hard a labelled data set is, and where."""
