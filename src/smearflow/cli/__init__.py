"""The `smearflow` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
import traceback
from typing import Annotated

import typer

import smearflow
from smearflow.cli import analysis, export, learning, networks, results, serve, store, validation
from smearflow.errors import SmearflowError

app = typer.Typer(
    help="Segment, measure, classify and count the white cells in blood smear images. For research, not for diagnosis.",
    epilog="Exit status: 0 all done; 1 finished, but some files were refused; 2 could not run.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (analysis, results, export, validation, serve, store, learning, networks):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"smearflow {smearflow.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line, and turn errors into a message and exit status 2."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")  # its logs still reach the server
    os.environ.setdefault("RUST_LOG", "off")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app(prog_name="smearflow")
    except SmearflowError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except Exception:  # status 1 would say that the run finished
        traceback.print_exc()
        sys.exit(2)
