"""Preloaded by the tests' Dask workers. A file's name says what goes wrong when it is read.

`poison` always kills its worker, and `once` does so once. `dropped` loses its connection once. `slow` never ends, and
`stuck` cannot even be interrupted. `bug` meets an error whose text is its path.
"""

import os
import time
from pathlib import Path

from smearflow.storage import sources

picture_of = sources.picture_of


def is_first_time(path):
    mark = path.with_suffix(".survived")
    first = not mark.exists()
    mark.touch()
    return first


def faulty(source, *arguments):
    path = Path(source["path"])
    if path.stem == "poison" or (path.stem == "once" and is_first_time(path)):
        os._exit(1)
    if path.stem == "dropped" and is_first_time(path):
        raise ConnectionResetError(source["path"])
    if path.stem == "bug":
        raise KeyError(source["path"])
    while path.stem == "slow":
        time.sleep(0.05)
    if path.stem == "stuck":
        time.sleep(3600)
    return picture_of(source, *arguments)


def dask_setup(worker):
    sources.picture_of = faulty
