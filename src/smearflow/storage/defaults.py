"""The options that a store gives its new samples: those that were last given for the whole store.

The pixel size and the way of counting are not among them, since they describe one camera's pictures.
"""

import json
from dataclasses import asdict, dataclass, field

from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import Index

FILE = "defaults.json"
OPTIONS = ["segmenter", "features", "model"]


@dataclass(frozen=True)
class Defaults:
    """A store's settings.

    Attributes
    ----------
    options : dict
        Some of OPTIONS, with their values.
    masks : list of str
        Every pattern of ready masks that the store has been given, so that those files are never taken for images.
    """

    options: dict[str, str] = field(default_factory=dict)
    masks: list[str] = field(default_factory=list)


def read(directory: StoreDirectory) -> Defaults:
    """The store's settings. A store that has not recorded any has those of its newest result."""
    try:
        return Defaults(**json.loads((directory.root / FILE).read_bytes()))
    except FileNotFoundError:
        rows = Index(directory).history([*OPTIONS, "written_ns"]).dropna()
        return Defaults({name: rows[name][rows.written_ns.idxmax()] for name in OPTIONS} if len(rows) else {})


def write(directory: StoreDirectory, defaults: Defaults) -> None:
    """Record the settings, unless they are recorded already."""
    if not (directory.root / FILE).exists() or read(directory) != defaults:
        directory.put(FILE, json.dumps(asdict(defaults), indent=1).encode())
