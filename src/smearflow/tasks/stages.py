"""The stages of one image: segment, measure, classify. Each calls the science and shapes its answer for the store."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from smearflow.analysis import classifying, segmenting
from smearflow.arrays import Array, Columns, Labels, Rgb
from smearflow.cell_types import NOT_WHITE
from smearflow.differential import counting, red_cells
from smearflow.errors import ImageError
from smearflow.features.masks import measure_cells
from smearflow.features.sets import feature_set
from smearflow.images import regions
from smearflow.images.encode import jpeg
from smearflow.images.read import Picture
from smearflow.inputs.ready_masks import MaskFiles, is_masks
from smearflow.paths import open_path
from smearflow.segmentation import monolayer, quality
from smearflow.storage import masks, models, sources
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.sources import Source
from smearflow.storage.writer import Part
from smearflow.tasks import records
from smearflow.tasks.jobs import (
    ClassificationSummary,
    Geometry,
    SegmentationSummary,
    Settings,
    StoredOutlines,
    Surveyed,
)
from smearflow.tasks.placement import Placement

type Tables = dict[str, Part]  # by the name of a batch table, one image's rows


@dataclass(frozen=True)
class WhiteCells:
    """What segmentation gives, and the later stages need. Positions and numbers are those of the picture."""

    rgb: Rgb
    placement: Placement
    table: Columns  # at least `cell`, `x`, `y`, `crop_x`, `crop_y` and `whole`
    cell_mask: Labels
    nucleus_mask: Labels
    px_per_um: float

    @property
    def numbers(self) -> Array:
        """As the store has them."""
        return self.placement.numbers(self.table["cell"])


def survey(source: Source, settings: Settings, batch: str) -> tuple[Surveyed, Tables]:
    """Find a slide's scale and the regions worth reading, and draw its overview."""
    if is_masks(settings.segmenter):
        raise ImageError("it is read in regions, so it cannot take ready masks. Use a segmenter for it.")
    slide = sources.slide_of(source)
    size_um, size_source = Picture(np.empty(0), slide.pixel_size_um).scale(settings.pixel_size_um)
    size_um = size_um or monolayer.estimate_pixel_size_um(slide)
    found = monolayer.survey(slide, size_um, skip_thick=source["kind"] == regions.SLIDE)
    problem = "" if found.regions else "no monolayer"
    if 1 / size_um < quality.LEAST_PX_PER_UM:
        problem = quality.TOO_COARSE
    geometry = Geometry(slide.width, slide.height, size_um, size_source, counting.FIELD)
    overview: Part = {"subject": ["overview"], "jpeg": [jpeg(found.overview, 80)]}
    return Surveyed(batch, geometry, problem, [] if problem else found.regions), {"pictures": overview}


def segment(source: Source, picture: Picture, settings: Settings) -> segmenting.Segmented:
    """Run the segmenter, or read the image's ready masks."""
    given_um = None if source["region"] else settings.pixel_size_um  # a region has its slide's scale
    ready = MaskFiles.from_segmenter(settings.segmenter)
    if ready is None:
        return segmenting.segment(picture, settings.segmenter, given_um)
    files = ready.of(source["path"])
    for file in files:
        if not open_path(file).exists():
            raise ImageError(f"its mask {file} is not there.")
    return segmenting.with_masks(picture, given_um, *files)


def _rows(table: Columns, chosen: Array) -> Columns:
    return {name: values[chosen] for name, values in table.items()}


def outline(
    rgb: Rgb, found: segmenting.Segmented, placement: Placement
) -> tuple[WhiteCells, SegmentationSummary, Tables]:
    """Trace what was segmented. A region keeps only what lies in it, not in its margin."""
    owned = placement.owns(found.cells, round(regions.SEAM_UM * found.px_per_um * placement.step))
    table, cell_mask, nucleus_mask = _rows(found.cells, owned), found.cell_mask, found.nucleus_mask
    if not owned.all():
        kept = np.zeros(found.cells["cell"].max() + 1, cell_mask.dtype)
        kept[table["cell"]] = table["cell"]
        cell_mask, nucleus_mask = kept[cell_mask], kept[nucleus_mask]
    cells = WhiteCells(rgb, placement, table, cell_mask, nucleus_mask, found.px_per_um)
    red = _rows(found.red_cells, placement.owns(found.red_cells))
    platelets = _rows(found.platelets, placement.owns(found.platelets))
    tables: Tables = {
        "outlines": {
            **placement.in_file(table),
            "cell": cells.numbers,
            **records.outlines(found, table, rgb, placement),
        },
        "red_cells": placement.in_file(red) | {"radii": records.packed_radii(red)},
        "platelets": placement.in_file(platelets),
        "pictures": records.gallery(rgb, red, platelets, found.px_per_um),
    }
    geometry = None
    if not placement.region:
        height, width = cell_mask.shape
        geometry = Geometry(width, height, 1 / found.px_per_um, found.pixel_size_source, found.layout)
    summary = SegmentationSummary(geometry, found.problem, len(cells.numbers), red_cells.tally(red, platelets))
    return cells, summary, tables


def recall(directory: StoreDirectory, source: Source, rgb: Rgb, stored: StoredOutlines, table: Columns) -> WhiteCells:
    """Take an image's masks from the store in place of segmenting it. `table` is its stored cells."""
    height, width = rgb.shape[:2]
    if stored.mask_array is None or stored.mask_slot is None:
        pair = np.zeros((2, height, width), np.uint16)
    else:
        pair = masks.read(directory, stored.batch, stored.mask_array, stored.mask_slot, slice(height), slice(width))
    placement = Placement.of(source)
    px_per_um = 1 / (cast("float", source["pixel_size_um"]) * placement.step)  # a segmented image has its scale
    return WhiteCells(rgb, placement, placement.in_picture(table), pair[0], pair[1], px_per_um)


def measure(cells: WhiteCells, settings: Settings) -> Tables:
    """Each cell's features."""
    chosen = feature_set(settings.features)
    _, values = measure_cells(cells.rgb, cells.cell_mask, cells.nucleus_mask, chosen, cells.px_per_um)
    return {"features": {"cell": cells.numbers, "values": values}}


def classify(directory: StoreDirectory, cells: WhiteCells, settings: Settings) -> tuple[ClassificationSummary, Tables]:
    """Each cell's label and embedding, from the built-in network and then from any user's model."""
    crops = classifying.crops(cells.rgb, cells.table, cells.px_per_um)
    classified = classifying.classify_crops(crops)
    columns, of_image = classified.columns(), None
    if settings.model_version != settings.versions.classification:
        from smearflow.analysis import custom  # scikit-learn is slow to import, and a default run does without it

        image = custom.AnalysedImage(
            cells.rgb, cells.cell_mask, cells.nucleus_mask, cells.px_per_um, settings.segmenter, crops, classified
        )
        columns, of_image = custom.classify_cells(models.load(directory, settings.model_version), image)
    tables: Tables = {
        "embeddings": {
            "cell": cells.numbers,
            "embedding": classified.embeddings,
            "builtin_probabilities": classified.probabilities,
        },
        "types": {"cell": cells.numbers, **columns},
    }
    white = cells.placement.owns(cells.table) & cells.table["whole"] & ~np.isin(columns["label"], NOT_WHITE)
    return ClassificationSummary(int(np.count_nonzero(white)), of_image), tables
