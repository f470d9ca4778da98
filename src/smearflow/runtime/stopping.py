"""End a long-running command cleanly, on Ctrl-C or at a service manager's request."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def stoppable() -> Iterator[Callable[[], bool]]:
    """Leave the block, with no error, on Ctrl-C or SIGTERM. For the main thread.

    Yields
    ------
    was_asked : callable
        Whether either has come. Prefect swallows an interrupt that falls into the last moments of a flow run.
    """
    requests = []

    def interrupt(number: int, _: object) -> None:
        requests.append(number)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with suppress(KeyboardInterrupt):
            yield lambda: bool(requests)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def until_stopped() -> None:
    """Say how to stop, and wait for Ctrl-C or SIGTERM."""
    with stoppable():
        print("Ctrl-C stops.", flush=True)
        while True:
            time.sleep(1)
