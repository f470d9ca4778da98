"""Where the reports lie, and which state of each sample they show."""

import json
from collections.abc import Mapping
from typing import Any

from smearflow.storage.directory import StoreDirectory

INDEX = "reports/index.html"
_REVISIONS = "reports/revisions.json"


def has_index(directory: StoreDirectory) -> bool:
    return (directory.root / INDEX).exists()


def revisions(directory: StoreDirectory) -> dict[str, int]:
    """By `sample_id`, for the pages that exist."""
    try:
        noted: dict[str, int] = json.loads((directory.root / _REVISIONS).read_bytes())
    except FileNotFoundError, ValueError:
        return {}
    pages = set(directory.names("reports"))
    return {key: revision for key, revision in noted.items() if f"{key}.html" in pages}


def put_page(directory: StoreDirectory, sample_id: str, html: str) -> None:
    directory.put(f"reports/{sample_id}.html", html.encode(), durable=False)


def put_index(directory: StoreDirectory, html: str, shown: Mapping[Any, int]) -> None:
    """Also removes the pages of samples that are no more."""
    for gone in revisions(directory).keys() - shown.keys():
        directory.remove(f"reports/{gone}.html")
    directory.put(INDEX, html.encode())
    directory.put(_REVISIONS, json.dumps(shown).encode())
