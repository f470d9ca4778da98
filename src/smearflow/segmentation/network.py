"""The default segmenter: the outlining network's white cells, drawn at the image's own resolution."""

import cv2
import numpy as np
from scipy import ndimage

from smearflow.arrays import Array, Labels, Rgb
from smearflow.networks import NUCLEUS, PLATELET, WHITE
from smearflow.segmentation import instances
from smearflow.segmentation.maps import Maps

_GIANT_PLATELET_UM2 = (20.0, 90.0)  # from 5 µm across, a platelet is of a size with a small lymphocyte
_GIANT_PLATELET_FILL = 0.88  # of its convex hull; a clump is more ragged


def _giant_platelets(maps: Maps, taken: Labels) -> list[Array]:
    least, most = (area * maps.px_per_um**2 for area in _GIANT_PLATELET_UM2)
    mask = (maps.logits[PLATELET] > 0) & (taken == 0)
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [
        outline
        for outline in outlines
        if least <= (area := cv2.contourArea(outline)) <= most
        and area > _GIANT_PLATELET_FILL * cv2.contourArea(cv2.convexHull(outline))
    ]


def _filled(mask: Array) -> Array:
    """The largest piece of a mask, without holes."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    result = np.zeros(mask.shape, np.uint8)
    if outlines:
        cv2.drawContours(result, [max(outlines, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return result.view(bool)


def segment(rgb: Rgb, maps: Maps) -> tuple[Labels, Labels]:
    small = instances.white_cells(maps.logits, maps.px_per_um)
    white_count = int(small.max())
    for number, outline in enumerate(_giant_platelets(maps, small), white_count + 1):
        cv2.drawContours(small, [outline], 0, number, cv2.FILLED)
    cells, nuclei = np.zeros(rgb.shape[:2], np.uint16), np.zeros(rgb.shape[:2], np.uint16)
    zoom = np.array(small.shape) / rgb.shape[:2]
    count = 0
    for number, box in enumerate(ndimage.find_objects(small), 1):
        if box is None:
            continue
        around = tuple(slice(max(axis.start - 2, 0), axis.stop + 2) for axis in box)
        body = maps.logits[WHITE if number <= white_count else PLATELET][around]
        others = (small[around] != number) & (body > 0)
        layers = np.dstack([np.where(others, -body, body), maps.logits[NUCLEUS][around]])
        # The logits are enlarged, not the mask, so that the outline is smooth.
        origin = np.array([axis.start for axis in around])
        start = (origin / zoom).astype(int)
        stop = np.minimum(np.ceil((origin + body.shape) / zoom).astype(int), rgb.shape[:2])
        shift = (start + 0.5) * zoom - 0.5 - origin
        view = np.array([[zoom[1], 0, shift[1]], [0, zoom[0], shift[0]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        large = cv2.warpAffine(
            layers, view, (stop - start)[::-1].tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        window = slice(start[0], stop[0]), slice(start[1], stop[1])
        cell = _filled(large[..., 0] > 0) & (cells[window] == 0)
        if cell.any():
            count += 1
            cells[window][cell] = count
            nuclei[window][cell & (large[..., 1] > 0)] = count
    return cells, nuclei
