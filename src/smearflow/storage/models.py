"""Copies, in the store, of the models and backbones that its results came from, where every worker can reach them."""

import hashlib
import json
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smearflow.arrays import Array
from smearflow.classification import sample_model
from smearflow.networks import shipped
from smearflow.storage import batches
from smearflow.storage.directory import StoreDirectory

if TYPE_CHECKING:
    from smearflow.classification.model import Model

_CODE_VERSION = 1  # raise it when a change to the classification code moves labels, and stores will classify again
_CHAMPIONS = "models/per-sample.json"
_NETWORK = "network.onnx"
_VECTORS = pa.schema({"content_hash": pa.string(), "vector": pa.list_(pa.float32())})


def digest(files: Mapping[str, bytes]) -> str:
    """Twelve hexadecimal digits that stand for a model's files, and name its folder."""
    return hashlib.sha256(b"".join(hashlib.sha256(files[name]).digest() for name in sorted(files))).hexdigest()[:12]


def keep(directory: StoreDirectory, files: Mapping[str, bytes]) -> str:
    """Store a model's files under their digest, which is returned."""
    key = digest(files)
    for name in files.keys() - set(directory.names(f"models/{key}")):
        directory.put(f"models/{key}/{name}", files[name])
    return key


def files_of(directory: StoreDirectory, key: str) -> dict[str, bytes]:
    """The files that `keep` stored."""
    return {name: (directory.root / "models" / key / name).read_bytes() for name in directory.names(f"models/{key}")}


def version(files: Mapping[str, bytes] | None) -> str:
    """What classifies a cell: always the built-in network, and perhaps a user's model too."""
    return f"{_CODE_VERSION}-{shipped.digest(shipped.CLASSIFIER)}" + (f"+{digest(files)}" if files else "")


@lru_cache(2)
def load(directory: StoreDirectory, model_version: str) -> Model:
    """The user's model in a version that `version` gave."""
    from smearflow.classification.model import Model  # scikit-learn is slow to import

    return Model.from_files(files_of(directory, model_version.partition("+")[2]))


def refitted(directory: StoreDirectory, files: Mapping[str, bytes]) -> dict[str, bytes] | None:
    """The files that `keep_refitted` stored in place of these, if any."""
    note = directory.root / "models" / "refitted" / digest(files)
    return files_of(directory, note.read_text()) if note.exists() else None


def keep_refitted(directory: StoreDirectory, files: Mapping[str, bytes], new_files: Mapping[str, bytes]) -> None:
    """Store a model that was fitted again, to be used in place of the one in `files`."""
    directory.put(f"models/refitted/{digest(files)}", keep(directory, new_files).encode())


def champions(directory: StoreDirectory) -> dict[str, str]:
    """By name: the digest of each per-sample model that scores all of the store's samples."""
    try:
        return dict(json.loads((directory.root / _CHAMPIONS).read_bytes()))
    except FileNotFoundError:
        return {}


def set_champion(directory: StoreDirectory, name: str, files: Mapping[str, bytes]) -> None:
    """Let a name's new champion score the store's samples, or nothing under that name if it is a model of cells."""
    before = champions(directory)
    after = {other: key for other, key in before.items() if other != name}
    if sample_model.FILE in files:
        after[name] = keep(directory, files)
    if after != before:
        directory.put(_CHAMPIONS, json.dumps(after, sort_keys=True).encode())


def scoring_version(directory: StoreDirectory) -> str:
    """Changes whenever the models that score the store's samples do."""
    return json.dumps([shipped.digest(sample_model.SHIPPED_APL), champions(directory)])


def backbone(directory: StoreDirectory, key: str) -> bytes:
    """The ONNX that `keep_backbone` stored."""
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
    """The ONNX of the backbone that was stored for a `source`, if any."""
    note = directory.root / "backbones" / "sources" / source
    return backbone(directory, note.read_text()) if note.exists() else None


def keep_vectors(directory: StoreDirectory, key: str, vectors: Mapping[str, Array]) -> None:
    """A backbone's features of some images, by content hash."""
    table = pa.table([list(vectors), list(vectors.values())], schema=_VECTORS)
    directory.put_table(f"backbones/{key}/{batches.new_name()}.parquet", table, plain=True)


def vectors(directory: StoreDirectory, key: str, wanted: Collection[str]) -> dict[str, Array]:
    """By content hash: the stored features of those of the wanted images that have them."""
    found: dict[str, Array] = {}
    for name in directory.names(f"backbones/{key}"):
        if name.endswith(".parquet"):
            table = directory.get_table(f"backbones/{key}/{name}")
            rows = zip(table["content_hash"].to_pylist(), table["vector"].to_numpy(), strict=True)
            found |= {content: np.array(vector) for content, vector in rows if content in wanted}
    return found


def forget_vectors(directory: StoreDirectory, content_hashes: Collection[str]) -> None:
    """Delete every backbone's features of some images."""
    unwanted = pa.array(list(content_hashes), pa.string())
    for key in directory.names("backbones"):
        for name in directory.names(f"backbones/{key}"):
            if name.endswith(".parquet"):
                table = directory.get_table(f"backbones/{key}/{name}")
                kept = table.filter(pc.invert(pc.is_in(table["content_hash"], unwanted)))
                if len(kept) < len(table):
                    directory.put_table(f"backbones/{key}/{name}", kept, plain=True)
