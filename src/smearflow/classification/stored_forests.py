"""Load an estimator whose trees scikit-learn 1.9 stored, as store format 1 has them.

Trees are stored as they lie in memory, and scikit-learn 1.10 added categorical splits to that layout.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF

_SCHEMA = "schema.json"
_NUMERIC = -1  # a feature's number of categories, if it has none
_NO_CATEGORIES = ("categorical_features", "is_categorical_", "_categorical_encoder", "_categorical_counts")


def _older_trees(part: Any) -> Iterator[dict[str, Any]]:
    if isinstance(part, dict) and part.get("__loader__") == "TreeNode":
        if len(part["__reduce__"]["args"]["content"]) == 3:
            yield part
    elif isinstance(part, dict | list):
        for child in part.values() if isinstance(part, dict) else part:
            yield from _older_trees(child)


def _npy(array: Any) -> bytes:
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def _migrate(tree: dict[str, Any], files: dict[str, bytes]) -> None:
    arguments, name = tree["__reduce__"]["args"]["content"], tree["content"]["content"]["nodes"]["file"]
    older = np.load(io.BytesIO(files[name]))
    nodes = np.zeros(len(older), NODE_DTYPE)
    for field in older.dtype.names:
        nodes[field] = older[field]
    nodes["split_kind"] = np.where(older["left_child"] == TREE_LEAF, -1, 0)
    files[name] = _npy(nodes)
    files[f"categories-{name}"] = _npy(np.full(int(arguments[0]["content"]), _NUMERIC, np.intp))
    arguments.append(arguments[1] | {"file": f"categories-{name}", "__id__": -arguments[1]["__id__"]})


def load(content: bytes, trusted: list[str]) -> Any:
    """The estimator in a skops file, with any trees of the older layout migrated.

    Parameters
    ----------
    content : bytes
        The file.
    trusted : list of str
        The types that skops may load besides its own.

    Returns
    -------
    estimator
        As it was fitted.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        schema = json.loads(archive.read(_SCHEMA))
        if not (trees := list(_older_trees(schema))):
            return skops.io.loads(content, trusted)
        files = {name: archive.read(name) for name in archive.namelist()}
    for tree in trees:
        _migrate(tree, files)
    with zipfile.ZipFile(migrated := io.BytesIO(), "w") as archive:
        for name, data in (files | {_SCHEMA: json.dumps(schema).encode()}).items():
            archive.writestr(name, data)
    estimator = skops.io.loads(migrated.getvalue(), trusted)
    forest = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if isinstance(forest, RandomForestClassifier):
        for part in (forest, *forest.estimators_):
            vars(part).update(dict.fromkeys((*_NO_CATEGORIES, "_preprocessor")))
    return estimator
