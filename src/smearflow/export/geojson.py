"""One FeatureCollection per image, as QuPath reads it."""

import json
import uuid
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import shapely

from smearflow.arrays import Array
from smearflow.errors import ImageError
from smearflow.export import per_image
from smearflow.export.folder import ExportFolder
from smearflow.export.selection import Selection
from smearflow.images import regions
from smearflow.storage import sources

_MEASUREMENTS = ("confidence", "p_blast", "counted", "unfamiliar", "to_review")
_UNPLACED = "Its outlines were written, but will be out of place in QuPath if the scanner recorded bounds."


class Frame(NamedTuple):
    """How smearflow's pixels lie against those that QuPath shows.

    QuPath crops a slide to its scanned bounds, whose corner is `origin`, and does not `stretch` oblong pixels.
    """

    origin: tuple[int, int] = (0, 0)
    stretch: tuple[float, float] = (1.0, 1.0)


def _frame(image: dict[Any, Any]) -> Frame:
    if image["kind"] != regions.IMAGE:
        slide = sources.slide_of(image)
        return Frame(slide.origin, slide.stretch)
    if image["pixel_size_source"] != "estimated":
        with suppress(ImageError):  # oblong pixels are too rare to ask for every source file
            return Frame(stretch=sources.picture_of(image, shrink=8).stretch)
    return Frame()


def _area(rings: list[Array]) -> shapely.Geometry:
    """Outlines run through the middles of the edge pixels, and QuPath counts from the pixels' corners."""
    corners = [np.reshape(ring, (-1, 2)) + 0.5 for ring in rings]
    shapes = [
        shapely.make_valid(shapely.Polygon(points)) if len(points) > 2 else shapely.MultiPoint(points)
        for points in corners
    ]
    return shapely.union_all(shapely.buffer(shapes, 0.5, cap_style="square", join_style="mitre", mitre_limit=1.5))


def _geometry(area: shapely.Geometry, frame: Frame) -> dict[str, Any]:
    placed = shapely.transform(area, lambda points: points / frame.stretch - frame.origin)
    polygons = [part for part in shapely.get_parts(shapely.set_precision(placed, 0.25)) if part.area]
    joined = polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
    return dict(shapely.orient_polygons(joined).__geo_interface__)


def _feature(cell: dict[Any, Any], frame: Frame) -> dict[str, Any]:
    whole = _area([cell["outline"]])
    nucleus = shapely.set_precision(_area(list(cell["nucleus_outlines"])).intersection(whole), 0.25)
    name, colour = per_image.class_of(cell)
    feature = {
        "type": "Feature",
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, cell["cell_id"])),
        "geometry": _geometry(whole, frame),
        "properties": {
            "objectType": "cell",
            "classification": {"name": name, "color": colour},
            "measurements": {name: round(float(cell[name]), 4) for name in _MEASUREMENTS},
            "metadata": {"cell_id": cell["cell_id"]},
        },
    }
    if nucleus.area:
        feature["nucleusGeometry"] = _geometry(nucleus, frame)
    return feature


def write(selection: Selection, folder: ExportFolder) -> list[str]:
    """Write `SAMPLE/IMAGE.geojson` for each image, and return the slides whose bounds could not be read.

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
    for job in per_image.jobs(selection, folder, ".geojson"):
        try:
            frame = _frame(job.image)
        except ImageError as error:
            frame = Frame()
            failures.append(job.failure(f"{error} {_UNPLACED}"))
        features = [_feature(cell, frame) for cell in job.cells]
        job.path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")
    return failures
