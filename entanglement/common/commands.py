"""What the two command lines have in common: options, error handling and printing."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from entanglement.common.console import showing_progress
from entanglement.common.errors import InputError
from entanglement.common.files import to_json
from entanglement.common.version import VERSION

FILE = click.Path(dir_okay=False, path_type=Path)
PLOT_SUFFIXES = (".png", ".svg", ".pdf")

version_option = click.version_option(VERSION, message="nasprobe %(version)s")
split_option = click.option(
    "--split",
    type=click.Choice(["train", "test"], case_sensitive=False),
    default="train",
    help="The split of a named data set.",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."
)
plot_option = click.option("--plot", type=FILE, help="Draw to this .png, .svg or .pdf file.")


def stacked(*options: Callable) -> Callable:
    """Several click options as one decorator."""
    return lambda command: functools.reduce(lambda done, add: add(done), options[::-1], command)


# Every command takes these, as ``seed, jobs, device, data_dir, as_json``.
common_options = stacked(
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Random seed."),
    click.option("--jobs", type=click.IntRange(1), help="Cores to use.  [default: all]"),
    click.option("--device", default="cpu", help="cpu, cuda or cuda:N."),
    click.option(
        "--data-dir",
        type=click.Path(file_okay=False, path_type=Path),
        help="Folder of named data sets.  [default: $NASPROBE_DATA, else the user's cache]",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
    version_option,
)


class Program(click.Group):
    """A command group that shows progress, and ends on bad input with one message."""

    def __init__(self, *args: Any, **options: Any) -> None:
        settings = {"help_option_names": ["-h", "--help"], "show_default": True}
        super().__init__(*args, context_settings={**settings, "max_content_width": 100}, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with showing_progress():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a pager or `head` stops reading
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt:
            click.echo("\nStopped.", err=True)
            ctx.exit(130)


def emit(payload: Mapping[str, Any], text: str, as_json: bool) -> None:
    """Print a result as JSON or as ``text``, and its ``warnings`` on stderr."""
    for warning in payload["warnings"]:
        click.echo(f"Warning: {warning}", err=True)
    click.echo(to_json(payload) if as_json else text)
