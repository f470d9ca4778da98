"""The first stage: find the scale and every cell, and note where each white cell lies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from smearflow.arrays import Box, Columns, Labels, Mask, Rgb
from smearflow.differential import counting
from smearflow.errors import InputError, SmearflowError
from smearflow.images.masks import read_pair
from smearflow.images.read import ImageLike, Picture
from smearflow.networks import shipped
from smearflow.red_cells import tables
from smearflow.segmentation import instances, maps, quality, segmenters

type UsersSegmenter = Callable[[Rgb, float], tuple[ImageLike, ImageLike | None]]

_MOST_CUT = 0.4  # of a whole cell's diameter may lie along the image's edge: over 98% of it is then in view
_PLATELET_OFF_CENTRE_UM = 2
_SUBJECT_SHARE = 1 / 3  # a cell that fills so much of a picture is what it shows, wherever its nucleus lies
_NOTHING_THERE = -9  # as a logit
_MOST_CELL_NUMBER = 9_999  # higher numbers are those of a slide's regions


def _centroid(moments: dict[str, float], box: Box) -> tuple[float, float]:
    return box[1].start + moments["m10"] / moments["m00"], box[0].start + moments["m01"] / moments["m00"]


def _length_on_edge(mask: Mask, box: Box, shape: tuple[int, ...]) -> int:
    """How many pixels of a cell lie on the image's edge. `mask` is the cell within its `box`."""
    rows, columns = box
    sides = [
        (rows.start == 0, mask[0]),
        (rows.stop == shape[0], mask[-1]),
        (columns.start == 0, mask[:, 0]),
        (columns.stop == shape[1], mask[:, -1]),
    ]
    return sum(int(np.count_nonzero(line)) for is_edge, line in sides if is_edge)


@dataclass(frozen=True)
class Segmented:
    """An image's masks, and all that follows from them. Each part is worked out when it is first asked for."""

    cell_mask: Labels
    nucleus_mask: Labels
    maps: maps.Maps
    pixel_size_source: str

    @property
    def px_per_um(self) -> float:
        """The image's scale."""
        return self.maps.image_px_per_um

    @cached_property
    def problem(self) -> str:
        """Why the image is unfit to be counted, or an empty string."""
        return quality.problem(self.maps)

    @cached_property
    def red_cells(self) -> Columns:
        """A row for each red cell."""
        return tables.red_cells(self.maps)

    @cached_property
    def platelets(self) -> Columns:
        """A row for each platelet."""
        return tables.platelets(self.maps)

    @cached_property
    def boxes(self) -> dict[int, Box]:
        """Each white cell's bounding box, by its number. The numbers of users' masks may have gaps."""
        return instances.boxes(self.cell_mask)

    @cached_property
    def cells(self) -> Columns:
        """A row for each white cell.

        `x` and `y` are the nucleus's centroid, which a smudge's streaks do not drag. Crops centre on the whole cell.
        """
        height, width = self.cell_mask.shape
        rows = []
        for number, box in self.boxes.items():
            mask = self.cell_mask[box] == number
            of_cell = cv2.moments(mask.view(np.uint8))
            of_nucleus = cv2.moments((self.nucleus_mask[box] == number).view(np.uint8))
            centre = _centroid(of_cell, box)
            position = _centroid(of_nucleus, box) if of_nucleus["m00"] else centre
            diameter_px = 2 * np.sqrt(of_cell["m00"] / np.pi)
            is_whole = _length_on_edge(mask, box, (height, width)) <= _MOST_CUT * diameter_px
            rows.append((*position, *centre, is_whole, of_cell["m00"]))
        x, y, crop_x, crop_y, whole, area_px = np.array(rows).reshape(-1, 6).T
        central = counting.central(x, y, width, height, self.px_per_um)
        if not central.any() and area_px.max(initial=0) > _SUBJECT_SHARE * width * height:
            central[area_px.argmax()] = True
        return {
            "cell": np.array(list(self.boxes), np.int32),
            "x": x,
            "y": y,
            "crop_x": crop_x,
            "crop_y": crop_y,
            "whole": whole > 0,
            "central": central,
        }

    @cached_property
    def layout(self) -> str:
        """Whether this is an analyser's picture of one cell, or a field."""
        height, width = self.cell_mask.shape
        if not counting.is_analyser_sized(width, height, self.px_per_um):
            return counting.FIELD
        if self.cells["central"].any():
            return counting.SINGLE_CELL
        # An analyser also saves large platelets. With nothing at its centre, the image is a small field.
        off_centre = np.hypot(self.platelets["x"] - width / 2, self.platelets["y"] - height / 2) / self.px_per_um
        return counting.SINGLE_CELL if (off_centre < _PLATELET_OFF_CENTRE_UM).any() else counting.FIELD


def _predict(picture: Picture, pixel_size_um: float | None) -> tuple[maps.Maps, str]:
    size_um, source = picture.scale(pixel_size_um)
    found = maps.predict(shipped.load(shipped.SEGMENTATION), picture.rgb, 1 / size_um if size_um else None)
    if quality.is_other_picture(found):
        found.logits[:] = _NOTHING_THERE
    return found, source


def _adopt(rgb: Rgb, found: maps.Maps, cell_mask: ImageLike, nucleus_mask: ImageLike | None) -> tuple[Labels, Labels]:
    """Someone else's masks, in the form that ours have: a nucleus lies within its cell, and has its number."""
    from smearflow.features import masks  # numba is slow to import, and our own segmenters do without it

    cells, nuclei = read_pair(cell_mask, nucleus_mask, rgb.shape[:2])
    if nucleus_mask is None and not nuclei.any():
        _, nuclei = segmenters.get("network")(rgb, found)
    else:
        masks.check_nuclei(cells, nuclei)
    cells = masks.numbered(cells, found.image_px_per_um)
    if cells.max() > _MOST_CELL_NUMBER:
        cells = np.searchsorted(np.union1d(cells, np.zeros(1, cells.dtype)), cells)
        if cells.max() > _MOST_CELL_NUMBER:
            raise InputError(f"The cell mask has over {_MOST_CELL_NUMBER:,} cells. It must hold the white cells only.")
    cells = cells.astype(np.uint16)
    return cells, cells * (nuclei != 0)


def with_masks(
    picture: Picture, pixel_size_um: float | None, cell_mask: ImageLike, nucleus_mask: ImageLike | None = None
) -> Segmented:
    """Take the white cells from ready masks. The network still finds the red cells, and any nuclei that are not given.

    Parameters
    ----------
    picture : Picture
        The image.
    pixel_size_um : float or None
        Without it, the scale comes from the picture's metadata or is estimated.
    cell_mask, nucleus_mask : path or (height, width) array
        Each cell keeps its number, if all are below 10,000.

    Returns
    -------
    Segmented
    """
    found, source = _predict(picture, pixel_size_um)
    return Segmented(*_adopt(picture.rgb, found, cell_mask, nucleus_mask), found, source)


def _users_masks(function: UsersSegmenter, rgb: Rgb, found: maps.Maps) -> tuple[Labels, Labels]:
    masks = function(rgb.copy(), 1 / found.image_px_per_um)  # a copy, since later stages read these pixels
    name = getattr(function, "__name__", function)
    if not isinstance(masks, tuple | list) or len(masks) != 2:
        raise SmearflowError(f"The segmenter {name} must return two masks: the cells' and the nuclei's.")
    try:
        return _adopt(rgb, found, *masks)
    except InputError as error:  # the image is not at fault, so it must not be refused
        raise SmearflowError(f"The masks from the segmenter {name} cannot be used. {error}") from error


def segment(
    picture: Picture, segmenter: str | UsersSegmenter = "network", pixel_size_um: float | None = None
) -> Segmented:
    """Find a picture's scale and its cells.

    Parameters
    ----------
    picture : Picture
        The image.
    segmenter : str or callable
        What outlines the white cells: a name, or `function(rgb, pixel_size_um) -> (cell_mask, nucleus_mask)`.
    pixel_size_um : float, optional
        Without it, the scale comes from the picture's metadata or is estimated.

    Returns
    -------
    Segmented
    """
    if isinstance(segmenter, str) and (extension := segmenters.extension(segmenter)):
        segmenter = extension.function
    found, source = _predict(picture, pixel_size_um)
    if isinstance(segmenter, str):
        return Segmented(*segmenters.get(segmenter)(picture.rgb, found), found, source)
    return Segmented(*_users_masks(segmenter, picture.rgb, found), found, source)
