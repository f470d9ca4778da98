"""The first stage: find the scale and every cell, and note where each white cell lies."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import cv2
import numpy as np
from scipy import ndimage

from smearflow.arrays import Columns, Labels
from smearflow.differential import counting
from smearflow.images.read import Picture
from smearflow.networks import shipped
from smearflow.red_cells import tables
from smearflow.segmentation import maps, quality, segmenters

_MOST_CUT = 0.4  # of a whole cell's diameter may lie along the image's edge: over 98% of it is then in view


def _centroid(moments: dict[str, float], box: tuple[slice, ...]) -> tuple[float, float]:
    return box[1].start + moments["m10"] / moments["m00"], box[0].start + moments["m01"] / moments["m00"]


@dataclass(frozen=True)
class Segmented:
    cell_mask: Labels
    nucleus_mask: Labels
    maps: maps.Maps
    pixel_size_source: str

    @property
    def px_per_um(self) -> float:
        return self.maps.image_px_per_um

    @cached_property
    def problem(self) -> str:
        return quality.problem(self.maps)

    @cached_property
    def red_cells(self) -> Columns:
        return tables.red_cells(self.maps)

    @cached_property
    def platelets(self) -> Columns:
        return tables.platelets(self.maps)

    @cached_property
    def boxes(self) -> list[tuple[slice, ...]]:
        return list(ndimage.find_objects(self.cell_mask))

    @cached_property
    def cells(self) -> Columns:
        """`x` and `y` are the nucleus's centroid, which a smudge's streaks do not drag.

        Crops centre on the whole cell.
        """
        height, width = self.cell_mask.shape
        rows = []
        for number, box in enumerate(self.boxes, 1):
            mask = self.cell_mask[box] == number
            moments = cv2.moments(mask.view(np.uint8))
            area = moments["m00"]
            sides = (box[0].start == 0, mask[0]), (box[0].stop == height, mask[-1])
            ends = (box[1].start == 0, mask[:, 0]), (box[1].stop == width, mask[:, -1])
            cut = sum(np.count_nonzero(line) for at_edge, line in (*sides, *ends) if at_edge)
            nuclear = cv2.moments((self.nucleus_mask[box] == number).view(np.uint8))
            points = (_centroid(own if own["m00"] else moments, box) for own in (nuclear, moments))
            rows.append((*chain(*points), cut <= _MOST_CUT * 2 * np.sqrt(area / np.pi)))
        x, y, crop_x, crop_y, whole = np.array(rows).reshape(-1, 5).T
        return {
            "cell": np.arange(1, len(rows) + 1, dtype=np.int32),
            "x": x,
            "y": y,
            "crop_x": crop_x,
            "crop_y": crop_y,
            "whole": whole > 0,
            "central": counting.central(x, y, width, height, self.px_per_um),
        }

    @cached_property
    def layout(self) -> str:
        height, width = self.cell_mask.shape
        if not counting.is_analyser_sized(width, height, self.px_per_um):
            return counting.FIELD
        if self.cells["central"].any():
            return counting.SINGLE_CELL
        # An analyser also saves large platelets. With nothing at its centre, the image is a small field.
        off_centre = np.hypot(self.platelets["x"] - width / 2, self.platelets["y"] - height / 2) / self.px_per_um
        return counting.SINGLE_CELL if (off_centre < 2).any() else counting.FIELD


def segment(picture: Picture, segmenter: str = "network", pixel_size_um: float | None = None) -> Segmented:
    segmenters.check(segmenter)
    size_um, source = picture.scale(pixel_size_um)
    found = maps.predict(shipped.load(shipped.SEGMENTATION), picture.rgb, 1 / size_um if size_um else None)
    if quality.is_other_picture(found):
        found.logits[:] = -9
    return Segmented(*segmenters.get(segmenter)(picture.rgb, found), found, source)
