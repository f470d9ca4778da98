"""Run the stale stages of one index row. Each returns the row's new values and leaves its tables in `parts`."""

from dataclasses import dataclass, field

import numpy as np

from smearflow.analysis import classifying, segmenting
from smearflow.arrays import Array, Columns, Labels
from smearflow.cell_types import NOT_WHITE
from smearflow.classification import builtin
from smearflow.differential import counting, red_cells
from smearflow.features import masks as feature_masks
from smearflow.features.sets import feature_set
from smearflow.images import regions
from smearflow.images.encode import jpeg
from smearflow.images.read import Picture
from smearflow.segmentation import monolayer, quality
from smearflow.storage import masks, models, sources
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import Row
from smearflow.storage.writer import Part
from smearflow.tasks import records


def survey(row: Row) -> tuple[Row, list[Row], Part]:
    """A slide's own row, a row for each region to read, and its overview."""
    slide = sources.slide_of(row)
    size_um, source = Picture(np.empty(0), slide.pixel_size_um).scale(row["pixel_size_option_um"])
    size_um = size_um or monolayer.estimate_pixel_size_um(slide)
    found = monolayer.survey(slide, size_um, skip_thick=row["kind"] == regions.SLIDE)
    problem = quality.TOO_COARSE if 1 / size_um < quality.LEAST_PX_PER_UM else "" if found.regions else "no monolayer"
    shared = {
        "width": slide.width,
        "height": slide.height,
        "pixel_size_um": size_um,
        "pixel_size_source": source,
        "layout": counting.FIELD,
    }
    windows = [] if problem else found.regions
    parts = [shared | window._asdict() | {"region": number} for number, window in enumerate(windows, 1)]
    return (
        shared | {"problem": problem, "n_cells": 0},
        parts,
        {"subject": ["overview"], "jpeg": [jpeg(found.overview, 80)]},
    )


@dataclass
class Stages:
    row: Row
    parts: dict[str, Part] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.picture = sources.picture_of(self.row)
        self.origin, self.step = 0j, 1
        if self.row["region"]:
            window, self.step = regions.read_window(self.row)
            self.origin = complex(window.left, window.top) + (self.step - 1) / 2 * (1 + 1j)
        self._starts = dict(zip(("x", "y", "crop_x", "crop_y"), (self.origin.real, self.origin.imag) * 2, strict=True))

    def _in_file(self, table: Columns) -> Columns:
        return table | {name: table[name] * self.step + start for name, start in self._starts.items() if name in table}

    def _owned(self, table: Columns, slack_px: int = 0) -> Array:
        if not self.row["region"]:
            return np.ones(len(table["x"]), bool)
        placed = self._in_file(table)
        return regions.own_window(self.row).grown(slack_px).holds(placed["x"], placed["y"])

    def _keep(self, cells: Columns, cell_mask: Labels, nucleus_mask: Labels, px_per_um: float) -> None:
        """`cells` has `cell`, `x` and `y` as in the picture and its masks."""
        self.cells, self.cell_mask, self.nucleus_mask, self.px_per_um = cells, cell_mask, nucleus_mask, px_per_um
        self.numbers = regions.cell_numbers(self.row["region"], cells["cell"])

    def segment(self) -> None:
        given_um = None if self.row["region"] else self.row["pixel_size_option_um"]
        self._found = segmenting.segment(self.picture, self.row["segmenter"], given_um)

    def outline(self) -> Row:
        found = self._found
        owned = self._owned(found.cells, round(regions.SEAM_UM * found.px_per_um * self.step))
        cell_mask, nucleus_mask = found.cell_mask, found.nucleus_mask
        if not owned.all():
            kept = np.r_[0, found.cells["cell"] * owned].astype(cell_mask.dtype)
            cell_mask, nucleus_mask = kept[cell_mask], kept[nucleus_mask]
        cells, red, platelets = (
            {name: values[chosen] for name, values in table.items()}
            for table, chosen in (
                (found.cells, owned),
                *((t, self._owned(t)) for t in (found.red_cells, found.platelets)),
            )
        )
        self._keep(cells, cell_mask, nucleus_mask, found.px_per_um)
        drawn = records.outlines(found, owned, self.picture.rgb, self.origin, self.step)
        self.parts["outlines"] = {**self._in_file(cells), "cell": self.numbers, **drawn}
        self.parts["red_cells"] = self._in_file(red) | {"radii": records.packed_radii(red)}
        self.parts["platelets"] = self._in_file(platelets)
        self.parts["pictures"] = records.gallery(self.picture.rgb, red, platelets, found.px_per_um)
        values: Row = {
            "problem": found.problem,
            "n_cells": len(self.numbers),
            "red_tallies": red_cells.tally(red, platelets),
        }
        if self.row["region"]:
            return values
        height, width = cell_mask.shape
        scale = {"pixel_size_um": 1 / found.px_per_um, "pixel_size_source": found.pixel_size_source}
        return values | scale | {"width": width, "height": height, "layout": found.layout}

    def recall(self, directory: StoreDirectory, stored: Columns) -> None:
        """Take the outlines from the store in place of drawing them."""
        row, (height, width) = self.row, self.picture.rgb.shape[:2]
        pair = np.zeros((2, height, width), np.uint16)
        if row["mask_array"]:
            pair = masks.read(
                directory, row["outline_batch"], row["mask_array"], row["mask_slot"], slice(height), slice(width)
            )
        cells = stored | {name: (stored[name] - start) / self.step for name, start in self._starts.items()}
        cells["cell"] = stored["cell"] - regions.cell_numbers(row["region"], np.zeros(1, np.int32))
        self._keep(cells, pair[0], pair[1], 1 / (row["pixel_size_um"] * self.step))

    def measure(self) -> None:
        chosen = feature_set(self.row["features"])
        _, values = feature_masks.measure_cells(
            self.picture.rgb, self.cell_mask, self.nucleus_mask, chosen, self.px_per_um
        )
        self.parts["features"] = {"cell": self.numbers, "values": values}

    def classify(self, directory: StoreDirectory) -> Row:
        crops = classifying.crops(self.picture.rgb, self.cells, self.px_per_um)
        typed = classifying.classify_crops(crops)
        self.parts["embeddings"] = {
            "cell": self.numbers,
            "embedding": typed.embeddings,
            "builtin_probabilities": typed.probabilities,
        }
        columns, of_image = typed.columns(), None
        if self.row["model"] != builtin.NAME:
            from smearflow.analysis import custom  # scikit-learn is slow to import, and a default run does without it

            seen = custom.AnalysedImage(
                self.picture.rgb,
                self.cell_mask,
                self.nucleus_mask,
                self.px_per_um,
                self.row["segmenter"],
                crops,
                typed,
            )
            columns, of_image = custom.classify_cells(models.load(directory, self.row["model_version"]), seen)
        self.parts["types"] = {"cell": self.numbers, **columns}
        white = self._owned(self.cells) & self.cells["whole"] & ~np.isin(columns["label"], NOT_WHITE)
        return {"custom_label": of_image, "n_white": int(np.count_nonzero(white))}
