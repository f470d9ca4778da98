"""Start what a flow needs, all at once, and stop it afterwards."""

import logging
from collections.abc import Callable, Iterator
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
    meanwhile: Callable[[], object] = lambda: None,
) -> Iterator[tuple[Terminal, str | None]]:
    """Have a Prefect server and a terminal for the length of the block.

    Parameters
    ----------
    store : str or None
        If `smearflow serve` runs on it, its server is used.
    workers, scheduler
        As the user gave them. Pass them on to the flow too.
    most_workers : int, optional
        So many local workers start now, while the server does. The flow adds more if it needs them.
    stderr : bool
        Print on standard error.
    meanwhile : callable
        Called while the server starts: for slow imports, and for checks that should not wait for it.

    Yields
    ------
    terminal : Terminal
        It also gets the flow's progress.
    scheduler : str or None
        As given.
    """
    with ExitStack() as stack:
        wait_for_server = stack.enter_context(server.prefect_server(store))
        from smearflow.runtime import cluster
        from smearflow.runtime.workers import warming_up

        count = cluster.worker_count(workers, scheduler)
        if most_workers and not scheduler:
            stack.enter_context(warming_up(min(count, most_workers)))
        meanwhile()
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
