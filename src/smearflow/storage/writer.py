"""Collect one batch's results, image by image, and write them as that batch's files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from smearflow.arrays import Array
from smearflow.features.catalogue import Column
from smearflow.storage import batches, schemas
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.masks import MaskWriter

Part = Mapping[str, Array | Sequence[Any]]


def _column(pieces: list[Any], kind: pa.DataType) -> pa.Array:
    if not isinstance(pieces[0], np.ndarray):
        return pa.array(chain.from_iterable(pieces), kind)
    values = np.concatenate(pieces)
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.astype(np.float32).ravel(), values.shape[1]).cast(kind)
    if values.dtype.kind == "V":
        return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values.tobytes())])
    return pa.array(values.astype(kind.to_pandas_dtype()), kind, from_pandas=True)


def _feature_field(column: Column) -> pa.Field:
    described = {
        "definition": column.statistic.definition,
        "unit": column.statistic.unit,
        "source": column.statistic.source,
    }
    return pa.field(column.name, pa.float64(), metadata=described | {"family": column.family})


def feature_schema(columns: Sequence[Column]) -> pa.Schema:
    """Columns of features, each with its definition, unit, source and family."""
    return pa.schema(map(_feature_field, columns))


class BatchWriter:
    """One worker's batch. Nothing names its files until the flow commits their rows."""

    def __init__(self, directory: StoreDirectory) -> None:
        self.directory, self.name = directory, batches.new_name()
        self.masks = MaskWriter(directory, self.name)
        self._parts: dict[str, list[tuple[str, int, Part]]] = defaultdict(list)

    def add(self, table: str, content_hash: str, region: int, columns: Part) -> None:
        """For `features`, the columns are `cell` and the matrix `values`."""
        self._parts[table].append((content_hash, region, columns))

    def touch(self, table: str) -> None:
        """See that the batch has this table, even if without rows."""
        self._parts.setdefault(table, [])

    def write(self, feature_columns: Sequence[Column]) -> None:
        """Write the masks and every table. `feature_columns` names the columns of the features' `values`."""
        self.masks.flush()
        for table, parts in self._parts.items():
            schema = schemas.TABLES[table][1]
            if not parts:
                batches.write(self.directory, table, self.name, schema.empty_table())
                continue
            hashes, regions, columns = zip(*parts, strict=True)
            counts = [len(part[schema.names[-1]]) for part in columns]
            arrays = [
                pa.array(hashes, pa.string()).take(np.repeat(np.arange(len(counts)), counts)),
                pa.array(np.repeat(regions, counts), pa.int32()),
            ]
            arrays += [_column([part[field.name] for part in columns], field.type) for field in list(schema)[2:]]
            if table == "features":
                values = np.concatenate([part["values"] for part in columns]).T.copy()
                arrays += [pa.array(column, from_pandas=True) for column in values]
                schema = pa.unify_schemas([schema, feature_schema(feature_columns)])
            batches.write(self.directory, table, self.name, pa.table(arrays, schema=schema))
