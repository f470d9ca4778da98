"""Local paths and s3:// URLs, behind one interface."""

import os
from pathlib import Path

from upath import UPath


def locate(location: str | os.PathLike[str]) -> str:
    """A URL as it is, or a local path made absolute.

    Parameters
    ----------
    location : str or path
        A leading `~` and links are resolved. It need not exist.

    Returns
    -------
    str
        With forward slashes, and none at the end.

    Examples
    --------
    >>> locate("s3://lab/smears/")
    's3://lab/smears'
    """
    text = os.fspath(location)
    return text.rstrip("/") if "://" in text else Path(text).expanduser().resolve().as_posix()


def open_path(location: str) -> Path | UPath:
    """A path object for a local path or a URL.

    Parameters
    ----------
    location : str
        As `locate` gives it.

    Returns
    -------
    Path or UPath
        A UPath for a URL.

    Examples
    --------
    >>> open_path("smears/p7/0.jpg").suffix
    '.jpg'
    """
    # Other processes write there too, so no listing may be remembered.
    return UPath(location, use_listings_cache=False) if "://" in location else Path(location)
