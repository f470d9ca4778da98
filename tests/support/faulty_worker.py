"""Preloaded by the tests' Dask workers: a file named `poison` always kills its worker, and `once` does so once."""

import os
from pathlib import Path

from smearflow.storage import sources

picture_of = sources.picture_of


def deadly(row):
    path = Path(row["path"])
    if path.stem == "poison":
        os._exit(1)
    if path.stem == "once" and not path.with_suffix(".survived").exists():
        path.with_suffix(".survived").touch()
        os._exit(1)
    return picture_of(row)


def dask_setup(worker):
    sources.picture_of = deadly
