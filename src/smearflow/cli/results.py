"""The command that opens the review page."""

from typing import Annotated

from typer import Option, Typer

from smearflow.cli import options as o

Port = Annotated[int, Option(metavar="N", help="The review page's port; 0 for any that is free.")]
_REVIEW_PORT = 8765

commands = Typer()


@commands.command()
def review(store: o.Store, port: Port = _REVIEW_PORT) -> None:
    """Review, correct and sign a store's samples in the browser."""
    from smearflow.review.app import serving
    from smearflow.runtime.stopping import until_stopped
    from smearflow.storage.store import open_store

    with serving(open_store(store), port) as address:
        print(f"Review: {address}")
        until_stopped()
