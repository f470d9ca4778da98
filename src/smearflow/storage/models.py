"""Copies, in the store, of the models and backbones that its results came from, where every worker can reach them."""

import hashlib
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from smearflow.arrays import Array
from smearflow.networks import shipped
from smearflow.storage import batches
from smearflow.storage.directory import StoreDirectory

if TYPE_CHECKING:
    from smearflow.classification.model import Model

_NETWORK = "network.onnx"
_VECTORS = pa.schema({"content_hash": pa.string(), "vector": pa.list_(pa.float32())})


def _digest(files: Mapping[str, bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(files[name]).digest() for name in sorted(files))).hexdigest()[:12]


def keep(directory: StoreDirectory, files: Mapping[str, bytes]) -> None:
    folder = f"models/{_digest(files)}"
    for name in files.keys() - set(directory.names(folder)):
        directory.put(f"{folder}/{name}", files[name])


def version(files: Mapping[str, bytes] | None) -> str:
    """What types a cell: always the built-in network, and perhaps a user's model too."""
    return shipped.digest(shipped.CLASSIFIER) + (f"+{_digest(files)}" if files else "")


@lru_cache(2)
def load(directory: StoreDirectory, model_version: str) -> Model:
    from smearflow.classification.model import Model  # scikit-learn is slow to import

    folder = f"models/{model_version.partition('+')[2]}"
    return Model.from_files({name: (directory.root / folder / name).read_bytes() for name in directory.names(folder)})


def backbone(directory: StoreDirectory, key: str) -> bytes:
    return (directory.root / "backbones" / key / _NETWORK).read_bytes()


def keep_backbone(directory: StoreDirectory, onnx: bytes, source: str | None = None) -> str:
    """Store a backbone under its digest, which is returned. `source` lets `exported` find it again."""
    key = hashlib.sha256(onnx).hexdigest()[:12]
    if _NETWORK not in directory.names(f"backbones/{key}"):
        directory.put(f"backbones/{key}/{_NETWORK}", onnx)
    if source:
        directory.put(f"backbones/sources/{source}", key.encode())
    return key


def exported(directory: StoreDirectory, source: str) -> bytes | None:
    note = directory.root / "backbones" / "sources" / source
    return backbone(directory, note.read_text()) if note.exists() else None


def keep_vectors(directory: StoreDirectory, key: str, vectors: Mapping[str, Array]) -> None:
    """A backbone's features of some images, by content hash."""
    table = pa.table([list(vectors), list(vectors.values())], schema=_VECTORS)
    directory.put_table(f"backbones/{key}/{batches.new_name()}.parquet", table, plain=True)


def vectors(directory: StoreDirectory, key: str, wanted: Collection[str]) -> dict[str, Array]:
    found: dict[str, Array] = {}
    for name in directory.names(f"backbones/{key}"):
        if name.endswith(".parquet"):
            table = directory.get_table(f"backbones/{key}/{name}")
            rows = zip(table["content_hash"].to_pylist(), table["vector"].to_numpy(), strict=True)
            found |= {content: np.array(vector) for content, vector in rows if content in wanted}
    return found
