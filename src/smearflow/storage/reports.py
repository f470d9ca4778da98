"""Where the reports lie, and which state of each sample they show."""

import json
from collections.abc import Mapping
from typing import Any

from smearflow.storage.layout import Layout

INDEX = "reports/index.html"
_REVISIONS = "reports/revisions.json"


def has_index(layout: Layout) -> bool:
    return (layout.root / INDEX).exists()


def revisions(layout: Layout) -> dict[str, int]:
    """By `sample_id`, for the pages that exist."""
    try:
        noted: dict[str, int] = json.loads((layout.root / _REVISIONS).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    pages = set(layout.names("reports"))
    return {key: revision for key, revision in noted.items() if f"{key}.html" in pages}


def put_page(layout: Layout, sample_id: str, html: str) -> None:
    layout.put(f"reports/{sample_id}.html", html.encode(), durable=False)


def put_index(layout: Layout, html: str, shown: Mapping[Any, int]) -> None:
    """Also removes the pages of samples that are no more."""
    for gone in revisions(layout).keys() - shown.keys():
        layout.remove(f"reports/{gone}.html")
    layout.put(INDEX, html.encode())
    layout.put(_REVISIONS, json.dumps(shown).encode())
