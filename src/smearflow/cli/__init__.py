"""The `smearflow` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
import traceback

import typer

from smearflow.cli import analysis, export, learning, networks, results, serve, store, validation
from smearflow.errors import SmearflowError

app = typer.Typer(
    help="Outline, measure, type and count the white cells in blood smear images. For research, not for diagnosis.",
    epilog="Exit status: 0 all done; 1 finished, but some files were refused; 2 could not run.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (analysis, results, export, validation, serve, store, learning, networks):
    app.add_typer(module.commands)


def main() -> None:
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
