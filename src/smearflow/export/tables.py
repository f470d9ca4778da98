"""Samples, cells, features and each sample's medians, as CSV or Parquet."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from smearflow.cell_types import NOT_WHITE
from smearflow.export.text import to_csv
from smearflow.features.sets import feature_set
from smearflow.storage.store import Store
from smearflow.storage.writer import feature_schema

_ROWS_AT_ONCE = 5000


def _tables(store: Store) -> Iterator[tuple[str, pd.DataFrame]]:
    cells, features = store.cells(), store.features()
    yield from {"samples": store.samples(), "images": store.images(), "cells": cells, "features": features}.items()
    white = cells.counted & ~cells.label.isin(NOT_WHITE)
    values = features.drop(columns="cell_id")[white]
    by_type = values.groupby([cells["sample"][white], cells.group[white]]).median()
    overall = values.groupby([cells["sample"][white], pd.Series("all", values.index, name="group")]).median()
    yield "medians", pd.concat([overall, by_type]).sort_index().copy().reset_index()
    yield from {"red_cells": store.red_cells(), "platelets": store.platelets()}.items()


def write_csv(store: Store, out: Path) -> list[str]:
    for name, table in _tables(store):
        # The byte-order mark tells Excel that this is UTF-8.
        with (out / f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            for start in range(0, max(len(table), 1), _ROWS_AT_ONCE):
                file.write(to_csv(table.iloc[start : start + _ROWS_AT_ONCE], header=not start))
    return []


def write_parquet(store: Store, out: Path) -> list[str]:
    described = {field.name: field for field in feature_schema(feature_set("full").columns)}
    for name, table in _tables(store):
        plain = pa.Table.from_pandas(table, preserve_index=False)
        schema = pa.schema(
            [described.get(field.name, field) if name in ("features", "medians") else field for field in plain.schema]
        )
        pq.write_table(plain.cast(schema), out / f"{name}.parquet", compression="zstd")
    return []
