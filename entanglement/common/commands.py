"""What the two command lines have in common: options, error handling and printing."""

import atexit
import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from entanglement.common.console import showing_progress
from entanglement.common.errors import InputError, Misuse
from entanglement.common.files import check_apart, to_json, user_path
from entanglement.common.version import VERSION


class UserPath(click.Path):
    """A ``Path`` with its ``~`` expanded, which shells leave alone in quotes and after ``=``."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return Path(str(super().convert(user_path(value), param, ctx)))


FILE = UserPath(dir_okay=False)
# These hold a path or something else, such as the name of a data set or of a column.
MAYBE_PATHS = ("data", "dataset", "against", "label")
OBJECTS_BETWEEN_COLLECTIONS = 50_000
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


def _sparing_inputs(command: Callable) -> Callable:
    """Before a command starts, check each of its ``FILE`` options against all its other paths."""

    @functools.wraps(command)
    def checked(**given: Any) -> Any:
        parameters = click.get_current_context().command.params
        paths = {
            param: given[param.name]
            for param in parameters
            if param.name in MAYBE_PATHS or (param.name and getattr(param.type, "file_okay", False))
        }
        for option, path in paths.items():
            if isinstance(option, click.Option) and option.type is FILE and isinstance(path, Path):
                check_apart(path, [paths[other] for other in paths if other is not option])
        return command(**given)

    return checked


def _guarding_stdout(command: Callable) -> Callable:
    """Only `emit` reaches stdout. What a user's own code prints must not end up in the JSON."""

    @functools.wraps(command)
    def guarded(**given: Any) -> Any:
        click.get_current_context().meta["stdout"] = sys.stdout
        with contextlib.redirect_stdout(sys.stderr):
            return command(**given)

    return guarded


# Every command takes these, as ``seed, jobs, device, data_dir, as_json``.
common_options = stacked(
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Random seed."),
    click.option("--jobs", type=click.IntRange(1), help="Cores to use.  [default: all]"),
    click.option("--device", default="cpu", help="cpu, cuda or cuda:N."),
    click.option(
        "--data-dir",
        type=UserPath(file_okay=False),
        help="Folder of named data sets.  [default: $NASPROBE_DATA, else the user's cache]",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
    version_option,
    _sparing_inputs,
    _guarding_stdout,
)


# As ``drop`` and ``embed``, which ``load_dataset`` takes as they come.
encoding_options = stacked(
    click.option(
        "--drop", multiple=True, metavar="COLUMN", help="Leave a table's column out. Repeatable."
    ),
    click.option(
        "--embed",
        metavar="MODEL",
        help="Embed images or text with this Hugging Face model: a name or a folder.",
    ),
)
target_kind_option = click.option(
    "--target-kind",
    type=click.Choice(["classes", "numbers"]),
    help="Settle labels that could be either.  [default: by their values]",
)
# As ``group`` and ``time``, which ``load_dataset`` takes as they come.
holdout_options = stacked(
    click.option(
        "--group",
        metavar="COLUMN",
        help="Keep each of these groups on one side of a split, or 'none'.  [default: detected]",
    ),
    click.option(
        "--time",
        metavar="COLUMN",
        help="Test on the latest rows by this column, or 'none'.  [default: detected]",
    ),
)


def chosen_data(options: dict[str, Any], default: str | None = None) -> str:
    """Take the data set's name or path out of ``options``, whichever way it was given."""
    given = {options.pop("data"), options.pop("dataset")} - {None}
    if len(given) > 1:
        raise click.UsageError("DATA and --dataset differ. Give only one of them.")
    data = given.pop() if given else default
    if data is None:
        raise click.UsageError("Missing DATA: give a data set's name or path.")
    return data


class Program(click.Group):
    """A command group that shows progress, and ends on bad input with one message."""

    def __init__(self, *args: Any, **options: Any) -> None:
        settings = {"help_option_names": ["-h", "--help"], "show_default": True}
        super().__init__(*args, context_settings={**settings, "max_content_width": 100}, **options)

    def __call__(self, *args: Any, **options: Any) -> Any:
        """As a process of its own, in which the collector need not walk torch again and again."""
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        return super().__call__(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with showing_progress():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a pager or `head` stops reading
        except Misuse as error:
            raise click.UsageError(str(error)) from error
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt:
            click.echo("\nStopped.", err=True)
            ctx.exit(130)


def emit(payload: Mapping[str, Any], text: str, as_json: bool) -> None:
    """Print a result as JSON or as ``text``, and its ``warnings`` on stderr."""
    for warning in payload["warnings"]:
        click.echo(f"Warning: {warning}", err=True)
    with contextlib.redirect_stdout(click.get_current_context().meta.get("stdout", sys.stdout)):
        click.echo(to_json(payload) if as_json else text)
