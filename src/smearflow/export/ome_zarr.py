"""OME-Zarr 0.5: each image with its pixel size, and its cell and nucleus masks as labels.

ome-zarr-py writes the metadata. The pixels go through Zarr block by block: ome-zarr-py's `write_image` and
`write_labels` take over twice as long on an analyser's pictures.
"""

import math
from typing import Any

import numpy as np
import zarr
from ome_zarr import writer  # type: ignore[import-untyped]
from ome_zarr.format import FormatV05  # type: ignore[import-untyped]

from smearflow.arrays import Array
from smearflow.errors import ImageError
from smearflow.export import per_image
from smearflow.export.folder import ExportFolder
from smearflow.export.per_image import ImageJob
from smearflow.export.selection import Selection
from smearflow.images.regions import Window, blocks
from smearflow.images.resample import resize
from smearflow.storage import reviewed_cells, sources, stitching

_FORMAT = FormatV05()
_BLOCK_PX, _CHUNK_PX = 4096, 1024
_REDUCTIONS = (4, 16, 64, 256)
_LABELS = ("cells", "nuclei")
_AXES = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", "unit": "micrometer"} for name in "yx")]
_CHANNELS = [
    {"label": name, "color": colour, "active": True, "window": {"min": 0, "max": 255, "start": 0, "end": 255}}
    for name, colour in (("red", "FF0000"), ("green", "00FF00"), ("blue", "0000FF"))
]


class _Pyramid:
    """An image's levels, each a quarter as wide as the last."""

    def __init__(self, group: zarr.Group, name: str, image: dict[Any, Any], channels: int, dtype: str) -> None:
        width, height = int(image["width"]), int(image["height"])
        steps = [1, *(step for step in _REDUCTIONS if max(width, height) > step * _CHUNK_PX // 2)]
        self._levels, datasets = {}, []
        for number, step in enumerate(steps):
            shape = (channels, math.ceil(height / step), math.ceil(width / step))
            chunks = (channels, *(min(side, _CHUNK_PX, _BLOCK_PX // step * 4) for side in shape[1:]))
            self._levels[step] = group.create_array(
                str(number), shape=shape, dtype=dtype, chunks=chunks, dimension_names=("c", "y", "x")
            )
            size_um = image["pixel_size_um"] * step
            scale = {"type": "scale", "scale": [1.0, size_um, size_um]}
            datasets.append({"path": str(number), "coordinateTransformations": [scale]})
        metadata = {"pixel_size_source": image["pixel_size_source"]}
        if channels > 1:
            metadata["omero"] = {"channels": _CHANNELS}
        writer.write_multiscales_metadata(group, datasets, _FORMAT, _AXES, name=name, metadata=metadata)

    def write(self, window: Window, values: Array) -> None:
        """Write a block of (channels, y, x) to every level. Colours are averaged, and labels are not."""
        for step, level in self._levels.items():
            small = values[:, ::step, ::step]
            height, width = small.shape[1:]
            if len(values) > 1 and step > 1:
                small = np.stack([resize(np.ascontiguousarray(plane), width, height) for plane in values])
            top, left = window.top // step, window.left // step
            level[:, top : top + height, left : left + width] = small


def _label_pyramids(root: zarr.Group, job: ImageJob) -> list[_Pyramid]:
    colours: list[dict[str, Any]] = []
    properties: list[dict[str, Any]] = []
    for cell in job.cells:
        name, colour = per_image.class_of(cell)
        colours.append({"label-value": cell["cell"], "rgba": [*colour, 255]})
        properties.append({"label-value": cell["cell"], "class": name, "cell_id": cell["cell_id"]})
    labels, pyramids = root.create_group("labels", attributes={"ome": {"version": _FORMAT.version}}), []
    for name in _LABELS:
        pyramids.append(_Pyramid(labels.create_group(name), name, job.image, 1, "uint32"))
        writer.write_label_metadata(
            labels, name, colours or None, properties or None, _FORMAT, source={"image": "../../"}
        )
    return pyramids


def _write_image(job: ImageJob) -> None:
    image, rows, read = job.image, job.index_rows(), sources.reader(job.image)
    root = zarr.create_group(job.path, overwrite=True)
    pixels, labels = (
        _Pyramid(root, job.path.name.removesuffix(".ome.zarr"), image, 3, "uint8"),
        _label_pyramids(root, job),
    )
    numbers = np.array([cell["cell"] for cell in job.cells], int)
    for window in blocks(int(image["width"]), int(image["height"]), _BLOCK_PX):
        pixels.write(window, np.moveaxis(read(window), 2, 0))
        masks = stitching.stitch(job.snapshot.directory, rows, window, numbers)
        if any(cell["added"] for cell in job.cells):
            reviewed_cells.draw_added(job.snapshot, image["image_id"], masks[0], masks[1], window.left, window.top)
        for pyramid, mask in zip(labels, masks, strict=True):
            if mask.any():
                pyramid.write(window, (mask * np.isin(mask, numbers))[None])


def write(selection: Selection, folder: ExportFolder) -> list[str]:
    """Write `SAMPLE/IMAGE.ome.zarr` for each image, and return those whose source files could not be read.

    Parameters
    ----------
    selection : Selection
        The samples to write, and whether anonymously.
    folder : ExportFolder
        Where the files go.

    Returns
    -------
    list of str
        A sentence for each failure.
    """
    failures = []
    for job in per_image.jobs(selection, folder, ".ome.zarr"):
        try:
            _write_image(job)
        except ImageError as error:
            failures.append(job.failure(error))
    return failures
