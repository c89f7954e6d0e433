"""The ``nasprobe`` command."""

import sys
from pathlib import Path

import click

from entanglement.common import Program, version_option
from nasprobe.cli.evaluation import calibrate, evaluate
from nasprobe.cli.layers import layers
from nasprobe.cli.pick import pick, predict, report
from nasprobe.cli.ranking import score, search
from nasprobe.cli.results import results


@click.group(cls=Program)
@version_option
def main() -> None:
    """Choose a neural architecture without training it."""
    # Users name their own modules from the folder that they are in, as with `python -m`.
    sys.path.append(str(Path.cwd()))


main.add_command(score)
main.add_command(search)
main.add_command(layers)
main.add_command(calibrate)
main.add_command(evaluate)
main.add_command(pick)
main.add_command(predict)
main.add_command(report)
main.add_command(results)
