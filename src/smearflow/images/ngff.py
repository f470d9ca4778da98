"""The scenes of an OME-Zarr (NGFF) folder. ome-zarr-py reads each version's metadata, and zarr the pixels."""

import dataclasses
import re
from collections.abc import Sequence
from functools import partial
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np

from smearflow.arrays import Array
from smearflow.errors import ImageError
from smearflow.images import faults
from smearflow.images.regions import Window, blocks
from smearflow.images.scenes import RGB_ORDER, UM_PER_UNIT, Level, Scene, array_window, colour_order
from smearflow.paths import open_path

_AS_OME_TIFF = "Export it again as OME-Zarr 0.4 or later, or as OME-TIFF."


def _attributes(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def _multiscale(group: Any, entry: dict[str, Any]) -> Any:
    """One of a group's pyramids as ome-zarr-py reads it. That takes only the first, and needs the optional version."""
    import zarr
    from ome_zarr import OMEZarrMultiscale  # type: ignore[import-untyped]  # slow to import

    attributes: dict[str, Any]
    if "ome" in group.attrs:
        attributes = {"ome": {"version": _attributes(group).get("version", "0.5"), "multiscales": [entry]}}
    else:
        axes = entry.get("axes")
        version = "0.2" if not axes else "0.3" if isinstance(axes[0], str) else "0.4"
        attributes = {"multiscales": [entry | {"version": version}]}
    view = zarr.AsyncGroup(dataclasses.replace(group.metadata, attributes=attributes), group.store_path)
    try:
        return OMEZarrMultiscale.from_ome_zarr(zarr.Group(view))
    except KeyError as error:
        raise faults.damaged(f"its level {error} is missing") from error
    except ValueError as error:
        cause = " ".join(str(error).partition("[type=")[0].split())  # the rest may quote a patient's name
        raise ImageError(f"its OME-Zarr metadata is not valid ({cause}). {_AS_OME_TIFF}") from error


def _read(arrays: Sequence[Any], axes: str, order: Sequence[int], level: int, window: Window) -> Array:
    """A window, unless a chunk of it is lost. A chunk that is left out reads as the fill value, as does a lost one."""
    array, coarsest = arrays[level], arrays[-1]
    values = array_window(array, axes, order, window)
    side = min(array.chunks[axes.index("Y")], array.chunks[axes.index("X")])
    shrink = array.shape[axes.index("X")] / coarsest.shape[axes.index("X")]
    left, top = window.left // side * side, window.top // side * side
    for chunk in blocks(window.right - left, window.bottom - top, side):
        part = chunk.moved(left, top).overlap(window)
        empty = (values[part.moved(-window.left, -window.top).slices][::4, ::4, :3] == array.fill_value).all((0, 1))
        if not empty.any() or min(part.width, part.height) < 8 * shrink:
            continue
        inner = Window(*(round(edge / shrink) for edge in part)).grown(-3)
        overview = array_window(coarsest, axes, order, inner).astype(np.float32)
        shown_elsewhere = coarsest is not array and cv2.meanStdDev(overview)[1].max() > 0.02 * overview.max() > 0
        if shown_elsewhere or (not empty.all() and not array.fill_value):
            raise faults.damaged(f"the chunk at x={part.left}, y={part.top} of level {level} is missing")
    return values


def _scene(group: Any, entry: dict[str, Any], name: str) -> Scene:
    multiscale = _multiscale(group, entry)
    finest = multiscale.images[0]
    types, units = finest.axes_types or {}, finest.axes_units or {}
    axes = "".join("C" if types.get(axis) == "channel" else axis[0].upper() for axis in finest.axes)
    if not {"X", "Y"} <= set(axes):
        raise ImageError(f"its axes are {', '.join(finest.axes)}, with no x and y. {_AS_OME_TIFF}")
    steps = [step["scale"] for step in entry.get("coordinateTransformations") or [] if "scale" in step]
    scale = np.prod([[finest.scale[axis] for axis in finest.axes], *steps], axis=0)
    width_um, height_um = (
        float(scale[index]) * UM_PER_UNIT.get(units.get(finest.axes[index], ""), 0) for index in map(axes.index, "XY")
    )
    channels = _attributes(group).get("omero", {}).get("channels", [])
    colours = [int(re.sub("[^0-9a-f]", "", str(one.get("color")).lower())[:6] or "0", 16) for one in channels]
    order = colour_order([channel.get("label") for channel in channels], colours) or RGB_ORDER
    arrays = [group[dataset.path] for dataset in multiscale.metadata.datasets]
    levels = [
        Level(array.shape[axes.index("X")], array.shape[axes.index("Y")], partial(_read, arrays, axes, order, level))
        for level, array in enumerate(arrays)
    ]
    spacing_um = (width_um, height_um) if width_um else None
    return Scene(levels, spacing_um, name=name or entry.get("name") or "", tiled=True, from_scanner=True)


def _series_names(path: str) -> dict[str, str]:
    """bioformats2raw numbers its groups, and keeps their names in an XML file."""
    description = open_path(f"{path}/OME/METADATA.ome.xml")
    images = ElementTree.fromstring(description.read_bytes()).findall("{*}Image") if description.exists() else []
    return {str(number): image.get("Name", "") for number, image in enumerate(images)}


def scenes(path: str) -> list[Scene]:
    """The scenes of an OME-Zarr folder: its own pyramids, or those of the groups in it.

    Parameters
    ----------
    path : str
        The folder's path or URL.

    Returns
    -------
    list of Scene
        No pixel is decoded yet.

    Raises
    ------
    ImageError
        If it is no OME-Zarr group, is a plate, or lacks a series.
    """
    import zarr

    try:
        root = zarr.open_group(path, mode="r")
    except (zarr.errors.GroupNotFoundError, zarr.errors.ContainsArrayError) as error:
        raise ImageError(f"it is no OME-Zarr group, or its hidden files were not copied. {_AS_OME_TIFF}") from error
    if "plate" in _attributes(root):
        raise ImageError("it is a plate, whose wells may be different patients. Export each well by itself.")
    if "multiscales" in _attributes(root):
        return [_scene(root, entry, "") for entry in _attributes(root)["multiscales"]]
    names, groups = _series_names(path), dict(root.groups())
    if missing := sorted(set(names) - set(groups)):
        raise faults.damaged(f"its series {missing[0]} is missing")
    return [
        _scene(groups[key], entry, names.get(key) or f"{key} {entry.get('name', '')}")
        for key in sorted(groups, key=lambda key: (len(key), key))
        for entry in _attributes(groups[key]).get("multiscales", [])
    ]
