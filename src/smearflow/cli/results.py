"""The command that opens the review page."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from typer import Option, Typer

from smearflow.cli import options as o

Port = Annotated[int, Option(metavar="N", help="The review page's port; 0 for any that is free.")]
_REVIEW_PORT = 8765

commands = Typer()


def _until_stopped(check: Callable[[], object] = lambda: None) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print("Ctrl-C stops.", flush=True)
        while True:
            time.sleep(1)
            check()


@commands.command()
def review(store: o.Store, port: Port = _REVIEW_PORT) -> None:
    """See and correct a store's cells in the browser."""
    from smearflow.review.app import serving
    from smearflow.storage.store import open_store

    with serving(open_store(store), port) as address:
        print(f"Review: {address}")
        _until_stopped()
