"""Run a module as a process that ends when its parent does, however that ends.

The parent holds this process's standard input open and never writes to it.
"""

import os
import runpy
import sys
import threading

import psutil


def _end_with_parent() -> None:
    os.read(0, 1)
    for descendant in psutil.Process().children(recursive=True):
        try:
            descendant.kill()
        except psutil.NoSuchProcess:
            continue
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
