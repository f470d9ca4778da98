"""What a laboratory has told its store: its settings file, and the false-call rates of its healthy samples."""

import hashlib
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from smearflow.differential import settings, sheet_values
from smearflow.differential.screen_fit import ScreenFit
from smearflow.differential.settings import AgeBand, Settings
from smearflow.networks import shipped
from smearflow.storage.directory import StoreDirectory

FILE = "laboratory.toml"
FALSE_CALLS = "false_calls.json"
FILES = (FILE, FALSE_CALLS)
_RULES_VERSION = 1  # raise it when the screen's rules change, and every verdict is derived again

_parse = lru_cache(8)(settings.parse)


def _content(directory: StoreDirectory, name: str) -> bytes:
    try:
        return (directory.root / name).read_bytes()
    except FileNotFoundError:
        return b""


def read(directory: StoreDirectory) -> Settings:
    """The store's settings as they are now: the built-in ones if it has no settings file."""
    return _parse(_content(directory, FILE), directory.url(FILE))


def band_of(directory: StoreDirectory, sample: Mapping[Any, Any]) -> AgeBand:
    """The ranges and limits for a row of `samples()`, by its `age`."""
    return read(directory).band(sheet_values.known(sample, "age"))


def own_fits(directory: StoreDirectory) -> dict[str, ScreenFit]:
    """By model version, the fits that hold the laboratory's own false-call rates."""
    stored = json.loads(_content(directory, FALSE_CALLS) or b"{}")
    return {version: ScreenFit(**values) for version, values in stored.items()}


def keep_own_fits(directory: StoreDirectory, fits: Mapping[str, ScreenFit]) -> None:
    """Store `fits` in place of what `own_fits` gave so far."""
    directory.put(FALSE_CALLS, json.dumps({version: vars(fit) for version, fit in fits.items()}, indent=2).encode())


def stamp(directory: StoreDirectory) -> int:
    """A number that changes with everything, other than a sample's own data, that its verdict depends on."""
    parts = [f"{_RULES_VERSION} {shipped.digest(shipped.CLASSIFIER)}".encode()]
    parts += [_content(directory, name) for name in FILES]
    return int.from_bytes(hashlib.sha256(b"\0".join(parts)).digest()[:7])
