"""The laboratory's own cell classes, each mapped to a built-in type or to none: an immutable file per class."""

import json
import unicodedata
import uuid
from datetime import UTC, datetime
from functools import lru_cache

from smearflow.cell_types import COARSE, LABELS, spelling
from smearflow.errors import InputError
from smearflow.storage.actions import NOT_A_CELL, OTHER
from smearflow.storage.directory import StoreDirectory

FOLDER = "classes"
_LONGEST_NAME = 40


@lru_cache(1000)
def _definition(directory: StoreDirectory, file: str) -> dict[str, str]:
    definition: dict[str, str] = json.loads((directory.root / FOLDER / file).read_bytes())
    return definition


def read(directory: StoreDirectory) -> dict[str, str | None]:
    """By name, oldest first: the built-in type that each class counts as, or None."""
    classes: dict[str, str | None] = {}
    for file in directory.names(FOLDER):
        if file.endswith(".json") and file[0] != ".":
            definition = _definition(directory, file)
            classes.setdefault(definition["name"], definition["counts_as"])
    return classes


def define(directory: StoreDirectory, name: str, counts_as: str | None) -> str:
    """Add a class. Its mapping never changes, since counts and signatures rest on it.

    Parameters
    ----------
    directory : StoreDirectory
    name : str
        Such as "plasma cell".
    counts_as : str or None
        A built-in type. With None its cells are white cells of the group `other`.

    Returns
    -------
    str
        The name as it is stored.
    """
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not spelling(name) or len(name) > _LONGEST_NAME:
        raise InputError(f"A class needs a name of 1 to {_LONGEST_NAME} characters, with a letter or a digit.")
    if spelling(name) in (*LABELS, *COARSE, NOT_A_CELL, OTHER):
        raise InputError(f"{name!r} is a built-in type. Choose another name.")
    if counts_as is not None and counts_as not in LABELS:
        raise InputError(f"{counts_as!r} is no cell type. Choose among {', '.join(LABELS)}, or none.")
    for known, known_as in read(directory).items():
        if spelling(known) == spelling(name):
            if known_as != counts_as:
                raise InputError(f"The class {known!r} exists, and counts as {known_as or 'no built-in type'}.")
            return known
    file = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.json"
    directory.put(f"{FOLDER}/{file}", json.dumps({"name": name, "counts_as": counts_as}).encode())
    return name
