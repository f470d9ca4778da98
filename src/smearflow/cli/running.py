"""Start what a flow needs, all at once, and stop it afterwards."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from smearflow.runtime import server

if TYPE_CHECKING:
    from smearflow.cli.terminal import Terminal


@contextmanager
def started(
    store: str | None,
    workers: int | None,
    scheduler: str | None,
    *,
    most_workers: int | None = None,
    stderr: bool = False,
) -> Iterator[tuple[Terminal, str | None]]:
    """Yields the terminal, and the address of the Dask scheduler if there is one yet.

    With `most_workers` the local workers start now, while the server does. Without, the flow starts them if it has
    work.
    """
    from smearflow.runtime import cluster

    count = cluster.worker_count(workers, scheduler)
    with ExitStack() as stack:
        wait_for_server = stack.enter_context(server.prefect_server(store))
        if most_workers and not scheduler:
            scheduler = stack.enter_context(cluster.local_cluster(min(count, most_workers)))
        from smearflow.cli.terminal import Terminal
        from smearflow.runtime.progress import watched_by

        for name in ("distributed", "EventsWorker", "tifffile", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        terminal = Terminal(stderr=stderr)
        stack.enter_context(watched_by(terminal))
        stack.callback(terminal.end_bar)
        wait_for_server()
        stack.callback(server.flush)
        yield terminal, scheduler
