"""End a long-running command cleanly, on Ctrl-C or at a service manager's request."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def stoppable() -> Iterator[None]:
    """Leave the block, with no error, on Ctrl-C or SIGTERM. For the main thread."""
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def until_stopped() -> None:
    """Say how to stop, and wait for Ctrl-C or SIGTERM."""
    with stoppable():
        print("Ctrl-C stops.", flush=True)
        while True:
            time.sleep(1)
