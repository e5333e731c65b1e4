"""The `psychoval` command. Each subcommand is the function `command` of the module with its name."""

import gc
import io
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

from psychoval import __version__
from psychoval.errors import PsychovalError
from psychoval.progress import show_progress

COMMANDS = (
    "demo",
    "init",
    "validate",
    "score",
    "link",
    "model",
    "simulate",
    "export",
    "reproduce",
    "qualify",
)
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"psychoval {__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Validate a patient questionnaire, model its total score over time and plan trials."""


def _for_users(command: Callable[..., None]) -> Callable[..., None]:
    """With progress, and with a message in place of a traceback for what the user can put right."""

    @wraps(command)
    def guarded(**arguments: Any) -> None:
        stdout = sys.stdout  # the progress display would send results to standard error
        try:
            with show_progress(), redirect_stdout(stdout):
                return command(**arguments)
        except (PsychovalError, OSError) as error:
            message = str(error)
        except MemoryError:
            message = "This machine has too little free memory for these data."
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(1)

    return guarded


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and give its exit code."""
    app = typer.Typer(
        callback=_top,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print patients' data
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in COMMANDS:
        app.command(name)(_for_users(import_module(f"psychoval.cli.{name}").command))
    try:
        app([str(argument) for argument in arguments], prog_name="psychoval")
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console may lack a user's letters. A file must not, and Windows would give it a local code page.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    # Most objects belong to the libraries and last to the end. Looking through them took a tenth of a run.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
