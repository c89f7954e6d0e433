"""The ``entangle`` command. Each subcommand is one file here."""

import click

from entanglement.cli.audit import audit
from entanglement.cli.measure import measure
from entanglement.cli.prune import prune
from entanglement.cli.regress import regress
from entanglement.cli.samples import samples
from entanglement.cli.study import study
from entanglement.common import Program, version_option


@click.group(cls=Program)
@version_option
def main() -> None:
    """Measure how hard a labelled data set is, and where."""


main.add_command(measure)
main.add_command(audit)
main.add_command(prune)
main.add_command(samples)
main.add_command(study)
main.add_command(regress)
