"""The classifier's examples: each labelled cell, found, scaled and cut out as `analyze_image` would."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage

from smearflow.arrays import Array, Labels, Mask, Rgb
from smearflow.cell_types import COARSE, LABELS, type_named
from smearflow.errors import InputError
from smearflow.images.colour import glass_colour
from smearflow.images.resample import square_around
from smearflow.networks import shipped
from smearflow.networks.training import datasets, parallel
from smearflow.networks.training.datasets import CUT_OUT, DataSet
from smearflow.networks.training.density import Palette
from smearflow.segmentation import instances, maps, network

KEPT_UM, KEPT_PX = 26.4, 176  # a little wider and finer than the classifier's crop, which is turned and zoomed from it
BLANK_GLASS = np.full(3, 235.0)  # what a cell that was cut out is taken to have lain on
_BLACK = 16
_CROPS_PER_PALETTE = 200


@dataclass(frozen=True)
class CellCrops:
    """Arrays with a row for each row of `table`.

    Attributes
    ----------
    table : DataFrame
        `lab`, `dataset`, `path`, `sample`, `split`, `label` (empty for a cell that has only a box), `found`
        (whether the segmentation network finds the cell) and `radius_um`.
    layers : Array
        (cells, KEPT_PX, KEPT_PX, 5) in uint8: RGB, the cell and its nucleus. The masks are model-labelled.
    crops : Array
        The crops that the classifier gets in inference.
    glass : Array
        (cells, 3): the colour of the bare glass.
    """

    table: pd.DataFrame
    layers: Array
    crops: Array
    glass: Array

    def palette(self, rows: Array) -> Palette:
        """The colours of some of the cells, by their positions."""
        return Palette.of(self.layers[rows[:: 1 + len(rows) // _CROPS_PER_PALETTE], ..., :3].copy())


def cut_out_cell(rgb: Rgb) -> Mask:
    """The cell of a picture that is otherwise black."""
    cell: Mask = ndimage.binary_fill_holes(ndimage.binary_opening(rgb.max(axis=2) > _BLACK, iterations=2))
    return cell


def _labelled_cell(cells: Labels, nuclei: Labels, marked: Mask | None) -> int:
    """The cell under the mark; without one, the only cell, or else the nearest to the centre within a fifth."""
    count = int(cells.max())
    if marked is not None:
        return instances.most_under(cells, marked)
    if count <= 1:
        return count
    distances = []
    for number in range(1, count + 1):
        middle = np.argwhere(nuclei == number if (nuclei == number).any() else cells == number).mean(axis=0)
        distances.append(np.linalg.norm(middle - np.array(cells.shape) / 2))
    return int(np.argmin(distances)) + 1 if min(distances) < min(cells.shape) / 5 else 0


def _cut(segmentation: Path, dataset: DataSet, path: str, mask: str, box: list[int]) -> tuple[Array, ...]:
    rgb, marked = datasets.read_rgb(dataset, path), None
    if mask:
        marked = datasets.read_mask(dataset, mask) > 0
    elif box:
        marked = np.zeros(rgb.shape[:2], bool)
        marked[box[1] : box[3], box[0] : box[2]] = True
    predicted = maps.predict(shipped.load(segmentation), rgb, None)
    cells, nuclei = network.segment(rgb, predicted)
    number = _labelled_cell(cells, nuclei, marked)
    cell, nucleus = ((labels == number) & (number > 0) for labels in (cells, nuclei))
    px_per_um = predicted.image_px_per_um if number else dataset.px_per_um
    if dataset.kind == CUT_OUT:
        cell = cut_out_cell(rgb)
    region = next(region for region in (cell, marked, np.ones_like(cell)) if region is not None and region.any())
    y, x = np.argwhere(region).mean(axis=0)
    masks = np.dstack([cell, nucleus]) * np.uint8(255)
    kept, kept_masks = (square_around(image, x, y, KEPT_UM * px_per_um, KEPT_PX) for image in (rgb, masks))
    # A mirror image of the cell past the picture's edge is not the cell.
    pieces = cv2.connectedComponents((kept_masks[..., 0] > 0).view(np.uint8))[1]
    kept_masks *= (pieces == instances.most_under(pieces, np.pad(np.ones((20, 20), bool), KEPT_PX // 2 - 10)))[
        ..., None
    ]
    crop = square_around(rgb, x, y, shipped.CROP_UM * px_per_um, shipped.CROP_PX)
    glass = BLANK_GLASS if dataset.kind == CUT_OUT else glass_colour(kept)
    return np.dstack([kept, kept_masks]), crop, glass, np.array(number > 0), np.sqrt(cell.sum() / np.pi) / px_per_um


def labelled_cells(sets: Sequence[DataSet]) -> pd.DataFrame:
    """Every labelled cell of `train` and `val`, and every boxed white cell of `train`, whose type is not known."""
    labels = datasets.read_table(sets, "labels", with_val=True)
    named = labels.label.map(type_named)
    if len(unknown := labels[named.isna()]):
        row = unknown.iloc[0]
        raise InputError(f"{row.lab} has the label {row.label!r}. Use one of {', '.join([*LABELS, *COARSE])}.")
    boxes = datasets.read_table(sets, "boxes").query("kind == 'white_cell'")
    corners = boxes[["x0", "y0", "x1", "y1"]].to_numpy(int).clip(min=0).tolist()
    parts = [
        labels.assign(label=named, box=[[]] * len(labels)),
        boxes[["path", "split", "lab", "dataset"]].assign(label="", sample="", mask="", box=corners),
    ]
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def prepare(table: pd.DataFrame, segmentation: Path) -> CellCrops:
    """Cut out the cells of a table from `labelled_cells`, with the segmentation network in an ONNX file."""
    jobs = ((segmentation, row.dataset, row.path, row.mask, row.box) for row in table.itertuples())
    layers, crops, glass, found, radius_um = map(np.stack, zip(*parallel.starmap(_cut, jobs), strict=True))
    return CellCrops(table.drop(columns=["mask", "box"]).assign(found=found, radius_um=radius_um), layers, crops, glass)
