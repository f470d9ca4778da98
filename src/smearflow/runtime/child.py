"""Run a module as a process that ends when its parent does, however that ends.

Usage: ``python -m smearflow.runtime.child PARENT_PID MODULE [ARGUMENT ...]``
"""

import os
import runpy
import sys
import threading
import time
from contextlib import suppress

import psutil


def kill_descendants(process: psutil.Process) -> None:
    """Kill all that a process has started, and all that those have started."""
    for descendant in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            descendant.kill()


def _end_with(parent: psutil.Process) -> None:
    # Polling works on every system. A thread that waits on a pipe can hang imports on Windows.
    with suppress(psutil.NoSuchProcess):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    kill_descendants(psutil.Process())
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=[psutil.Process(int(sys.argv[1]))], daemon=True).start()
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
