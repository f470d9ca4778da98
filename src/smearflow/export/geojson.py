"""One FeatureCollection per image, as QuPath reads it."""

import json
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from smearflow.arrays import Array
from smearflow.cell_types import COLOURS
from smearflow.export import places
from smearflow.storage.corrections import NOT_A_CELL
from smearflow.storage.store import Store


def _area(rings: list[Array]) -> shapely.Geometry:
    """Outlines run through the middles of the edge pixels, and QuPath counts from the pixels' corners."""
    corners = [np.reshape(ring, (-1, 2)) + 0.5 for ring in rings]
    shapes = [
        shapely.make_valid(shapely.Polygon(points)) if len(points) > 2 else shapely.MultiPoint(points)
        for points in corners
    ]
    return shapely.union_all(shapely.buffer(shapes, 0.5, cap_style="square", join_style="mitre", mitre_limit=1.5))


def _geometry(area: shapely.Geometry) -> dict[str, Any]:
    polygons = [part for part in shapely.get_parts(shapely.set_precision(area, 0.25)) if part.area]
    return dict(
        shapely.orient_polygons(polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)).__geo_interface__
    )


def _feature(cell: dict[Any, Any]) -> dict[str, Any]:
    whole = _area([cell["outline"]])
    nucleus = shapely.set_precision(_area(list(cell["nucleus_outlines"])).intersection(whole), 0.25)
    properties = {
        "objectType": "cell",
        "classification": {"name": cell["label"], "color": list(bytes.fromhex(COLOURS[cell["label"]][1:]))},
        "measurements": {
            name: round(float(cell[name]), 4) for name in ("confidence", "p_blast", "counted", "unfamiliar")
        },
        "metadata": {"cell_id": cell["cell_id"]},
    }
    feature = {
        "type": "Feature",
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, cell["cell_id"])),
        "geometry": _geometry(whole),
    }
    return feature | ({"nucleusGeometry": _geometry(nucleus)} if nucleus.area else {}) | {"properties": properties}


def write(store: Store, out: Path) -> list[str]:
    for sample_id, images in places.per_sample(store, out, ".geojson"):
        cells = store.cells(sample_id).merge(store.per_cell("outlines", sample_id, ["outline", "nucleus_outlines"]))
        by_image = dict(iter(cells[cells.label != NOT_A_CELL].groupby("image_id")))
        for path, image in images.items():
            features = [_feature(cell) for cell in by_image.get(image["image_id"], cells[:0]).to_dict("records")]
            path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return []
