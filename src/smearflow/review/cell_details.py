"""What the close-up says of one white cell."""

import numpy as np
import pandas as pd

from smearflow.arrays import Array
from smearflow.cell_types import LABELS
from smearflow.images.regions import region_of
from smearflow.review.open_sample import OpenSample, Row
from smearflow.review.plain import Record
from smearflow.storage import batches, reviewed_cells

_LEAST_SHOWN_PROBABILITY = 0.005
_MOST_SHOWN_TYPES = 3
# column: (title, format)
_MEASUREMENTS = {
    "cell_diameter_um": ("Diameter", "{:.1f} µm"),
    "cell_area_um2": ("Area", "{:.0f} µm²"),
    "nucleus_area_um2": ("Nucleus", "{:.0f} µm²"),
    "nucleus_to_cell_ratio": ("N:C ratio", "{:.2f}"),
    "nucleus_circularity": ("Circularity", "{:.2f}"),
    "nucleus_lobes": ("Lobes", "{:.0f}"),
}


def points(outline: Array) -> list[float]:
    """An outline as the page draws it: x, y, x, y, ... in pixels."""
    return list(np.asarray(outline, float).round(1).tolist())


def stored(sample: OpenSample, cell_id: str, table: str) -> Row:
    """A cell's row of a batch table. Only the batch that has it is read."""
    shape, rows = sample.shape(cell_id), sample.snapshot.with_results
    added = reviewed_cells.added(sample.snapshot, table)
    found = added[added.cell_id == cell_id]
    if found.empty:
        rows = rows[rows.image_id == shape["image_id"]]
        if len(rows) > 1:
            rows = rows[rows.region == region_of(shape["cell"])]
        found = batches.gather(sample.snapshot.directory, table, rows).to_pandas()
        found = found[found.cell == shape["cell"]]
    return found.to_dict("records")[0] if len(found) else {}


def details(sample: OpenSample, cell_id: str) -> Record:
    """A cell's outlines, likeliest types and main measurements."""
    shape, answer = sample.shape(cell_id), stored(sample, cell_id, "types")
    features = stored(sample, cell_id, "features")
    likeliest = sorted(zip(LABELS, map(float, answer["probabilities"]), strict=True), key=lambda pair: -pair[1])
    return {
        "outline": points(shape["outline"]),
        "nuclei": [points(ring) for ring in stored(sample, cell_id, "outlines")["nucleus_outlines"]],
        "likeliest": [pair for pair in likeliest[:_MOST_SHOWN_TYPES] if pair[1] >= _LEAST_SHOWN_PROBABILITY],
        "custom": answer["custom_label"] if isinstance(answer["custom_label"], str) else None,
        "measurements": [
            (title, style.format(features[name]))
            for name, (title, style) in _MEASUREMENTS.items()
            if pd.notna(features.get(name))
        ],
    }
