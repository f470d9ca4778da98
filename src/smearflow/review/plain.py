"""Tables and pictures as values that JSON can carry."""

import base64
import json
from typing import Any

import pandas as pd

type Record = dict[str, Any]


def records(table: pd.DataFrame) -> list[Record]:
    """A table's rows, with None for what is missing, times as ISO text and three decimals.

    Examples
    --------
    >>> records(pd.DataFrame({"share": [0.12345, None]}))
    [{'share': 0.123}, {'share': None}]
    """
    rows: list[Record] = json.loads(table.to_json(orient="records", date_format="iso", double_precision=3))
    return rows


def data_url(jpeg: bytes) -> str:
    """A JPEG as the `src` of an image."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
