"""OME-Zarr 0.5: each image with its pixel size, and its cell and nucleus masks as labels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from smearflow.arrays import Array
from smearflow.cell_types import COLOURS
from smearflow.errors import ImageError
from smearflow.export import places
from smearflow.images.regions import Window, blocks
from smearflow.images.resample import resize
from smearflow.storage import sources, stitching
from smearflow.storage.corrections import NOT_A_CELL
from smearflow.storage.store import Store

_VERSION = "0.5"
_BLOCK, _CHUNK = 4096, 1024
_AXES = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", "unit": "micrometer"} for name in "yx")]
_WINDOW = {"min": 0, "max": 255, "start": 0, "end": 255}
_CHANNELS = [
    {"label": name, "color": colour, "active": True, "window": _WINDOW}
    for name, colour in (("red", "FF0000"), ("green", "00FF00"), ("blue", "0000FF"))
]


def _pyramid(
    group: zarr.Group, image: dict[Any, Any], channels: int, dtype: str, extra: dict[str, Any]
) -> Callable[[Window, Array], None]:
    """Make levels that shrink by four, and return what writes a block of (channels, y, x) to them all."""
    steps = [
        step for step in (1, 4, 16, 64, 256) if step == 1 or max(image["width"], image["height"]) > step * _CHUNK // 2
    ]
    levels, datasets = [], []
    for number, step in enumerate(steps):
        shape = (channels, -(-image["height"] // step), -(-image["width"] // step))
        chunks = (channels, *(min(side, _CHUNK, _BLOCK // step * 4) for side in shape[1:]))
        levels.append(
            group.create_array(str(number), shape=shape, dtype=dtype, chunks=chunks, dimension_names=("c", "y", "x"))
        )
        scale = [1.0, *[image["pixel_size_um"] * step] * 2]
        datasets.append({"path": str(number), "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    multiscale: dict[str, Any] = {
        "axes": _AXES,
        "datasets": datasets,
        "metadata": {"pixel_size_source": image["pixel_size_source"]},
    }
    group.attrs["ome"] = {"version": _VERSION, "multiscales": [multiscale], **extra}

    def write_block(window: Window, values: Array) -> None:
        for level, step in zip(levels, steps, strict=True):
            small = values[:, ::step, ::step]
            if channels > 1 and step > 1:
                small = np.stack([resize(np.ascontiguousarray(plane), *small.shape[:0:-1]) for plane in values])
            top, left = window.top // step, window.left // step
            level[:, top : top + small.shape[1], left : left + small.shape[2]] = small

    return write_block


def _write_image(store: Store, path: Path, image: dict[Any, Any], rows: pd.DataFrame, cells: pd.DataFrame) -> None:
    read = sources.reader(rows.iloc[0].to_dict())
    root = zarr.create_group(path, overwrite=True)
    write_pixels = _pyramid(root, image, 3, "uint8", {"omero": {"channels": _CHANNELS}})
    labels = root.create_group("labels", attributes={"ome": {"version": _VERSION, "labels": ["cells", "nuclei"]}})
    kept = cells[cells.label != NOT_A_CELL].to_dict("records")
    described = {
        "colors": [
            {"label-value": cell["cell"], "rgba": [*bytes.fromhex(COLOURS[cell["label"]][1:]), 255]} for cell in kept
        ],
        "properties": [
            {"label-value": cell["cell"], "class": cell["label"], "cell_id": cell["cell_id"]} for cell in kept
        ],
    }
    extra = {"image-label": (described if kept else {}) | {"source": {"image": "../../"}}}
    writers = [_pyramid(labels.create_group(name), image, 1, "uint32", extra) for name in ("cells", "nuclei")]
    numbers = np.array([cell["cell"] for cell in kept], int)
    for window in blocks(image["width"], image["height"], _BLOCK):
        write_pixels(window, np.moveaxis(read(window), 2, 0))
        for write_mask, mask in zip(writers, stitching.stitch(store.directory, rows, window, numbers), strict=True):
            if mask.any():
                write_mask(window, (mask * np.isin(mask, numbers))[None])


def write(store: Store, out: Path) -> list[str]:
    """Returns what could not be written, and why: the pixels come from the source files."""
    failures = []
    for sample_id, images in places.per_sample(store, out, ".ome.zarr"):
        cells, rows = store.cells(sample_id), store.snapshot(sample_id).with_results
        by_image, rows_of = cells.groupby("image_id").indices, rows.groupby("image_id").indices
        for path, image in images.items():
            try:
                _write_image(
                    store,
                    path,
                    image,
                    rows.iloc[rows_of[image["image_id"]]],
                    cells.iloc[by_image.get(image["image_id"], [])],
                )
            except ImageError as error:
                failures.append(f"{image['path']}: {error}")
    return failures
