"""A store of format 1, which the released code wrote from drawn images with write_released_store.py.

It has the samples p1 and p2 (patients A1 and B2) of four analyser pictures each. Every counted cell was corrected, one
of p1 then to a blast; one of p2 too, but that was undone. The `adapt` model ourlab has two versions from class folders,
and corrected has one from the corrections. p2 was reprocessed with ourlab. The images themselves are gone.
"""

import tarfile
from pathlib import Path


def unpack(folder):
    with tarfile.open(Path(__file__).with_name("released_store.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / "store"
