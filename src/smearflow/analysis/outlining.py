"""The first stage: find the scale and every cell, and note where each white cell lies."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from smearflow import networks
from smearflow.arrays import Columns, Labels
from smearflow.differential import counting
from smearflow.images.read import Picture
from smearflow.red_cells import tables
from smearflow.segmentation import maps, quality, segmenters

_MOST_CUT = 0.4  # of a whole cell's diameter may lie along the image's edge: over 98% of it is then in view


@dataclass(frozen=True)
class Outlined:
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
        height, width = self.cell_mask.shape
        rows = []
        for number, box in enumerate(self.boxes, 1):
            mask = self.cell_mask[box] == number
            moments = cv2.moments(mask.view(np.uint8))
            area = moments["m00"]
            sides = (box[0].start == 0, mask[0]), (box[0].stop == height, mask[-1])
            ends = (box[1].start == 0, mask[:, 0]), (box[1].stop == width, mask[:, -1])
            cut = sum(np.count_nonzero(line) for at_edge, line in (*sides, *ends) if at_edge)
            x, y = box[1].start + moments["m10"] / area, box[0].start + moments["m01"] / area
            rows.append((x, y, cut <= _MOST_CUT * 2 * np.sqrt(area / np.pi)))
        x, y, whole = np.array(rows).reshape(-1, 3).T
        return {
            "cell": np.arange(1, len(rows) + 1, dtype=np.int32),
            "x": x,
            "y": y,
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


def outline(picture: Picture, segmenter: str = "network", pixel_size_um: float | None = None) -> Outlined:
    size_um, source = picture.scale(pixel_size_um)
    found = maps.predict(networks.load(networks.OUTLINER), picture.rgb, 1 / size_um if size_um else None)
    return Outlined(*segmenters.get(segmenter)(picture.rgb, found), found, source)
