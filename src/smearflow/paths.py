"""Local paths and s3:// URLs, behind one interface."""

import os
from pathlib import Path

from upath import UPath


def locate(location: str | os.PathLike[str]) -> str:
    """A URL as it is, or a local path made absolute."""
    text = os.fspath(location)
    return text.rstrip("/") if "://" in text else Path(text).expanduser().resolve().as_posix()


def open_path(location: str) -> Path | UPath:
    """A path object for a local path or a URL."""
    # Other processes write there too, so no listing may be remembered.
    return UPath(location, use_listings_cache=False) if "://" in location else Path(location)
