"""The default segmenter: the segmentation network's white cells, drawn at the image's own resolution."""

import cv2
import numpy as np
from scipy import ndimage

from smearflow.arrays import Array, Box, Labels, Mask, Rgb
from smearflow.networks.shipped import NUCLEUS, PLATELET, WHITE
from smearflow.segmentation import instances
from smearflow.segmentation.maps import Maps

_LEAST_NUCLEUS_UM2, _LEAST_ANUCLEATE_UM2 = 2.0, 40.0
_SPECK_UM2, _HOLE_UM2 = 1.0, 3.0
_GIANT_PLATELET_UM2 = (20.0, 90.0)  # from 5 µm across, a platelet is of a size with a small lymphocyte


def _giant_platelets(maps: Maps, taken: Labels) -> list[Array]:
    least, most = (area * maps.px_per_um**2 for area in _GIANT_PLATELET_UM2)
    mask = (maps.logits[PLATELET] > instances.PLATELET_LEVEL) & (taken == 0)
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [
        outline for outline in outlines if least <= cv2.contourArea(outline) <= most and instances.is_compact(outline)
    ]


def _without_anucleate(cells: Labels, maps: Maps) -> Labels:
    """A piece with no nucleus is some of its neighbour's cytoplasm or, if it is small and alone, no white cell."""
    areas = np.bincount(cells[cells > 0], minlength=1) / maps.px_per_um**2
    nuclear = np.bincount(cells[maps.logits[NUCLEUS] > 0], minlength=len(areas)) / maps.px_per_um**2
    bare = np.flatnonzero(nuclear[1:] < _LEAST_NUCLEUS_UM2) + 1
    boxes = instances.boxes(cells) if len(bare) else {}
    for number in bare.tolist():
        around = _grown(boxes[number])
        piece = cells[around] == number
        neighbours = cells[around][ndimage.binary_dilation(piece) & ~piece]
        neighbours = neighbours[(neighbours > 0) & (nuclear[neighbours] >= _LEAST_NUCLEUS_UM2)]
        cut = any(axis.start == 0 or axis.stop == side for axis, side in zip(boxes[number], cells.shape, strict=True))
        if len(neighbours) and not cut:
            cells[around][piece] = np.bincount(neighbours).argmax()
        elif areas[number] < _LEAST_ANUCLEATE_UM2:
            cells[around][piece] = 0
    return cells


def _grown(box: Box) -> Box:
    rows, columns = (slice(max(axis.start - 2, 0), axis.stop + 2) for axis in box)
    return rows, columns


def _filled(mask: Array) -> Array:
    """The largest piece of a mask, without holes."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    result = np.zeros(mask.shape, np.uint8)
    if outlines:
        cv2.drawContours(result, [max(outlines, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return result.view(bool)


def _without_specks(mask: Array, px_per_um: float) -> Array:
    """Drop a nucleus's specks, and fill its small holes, which are nucleoli or pale chromatin."""
    outlines, tree = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for outline, (*_, parent) in zip(outlines, tree[0] if outlines else (), strict=True):
        if cv2.contourArea(outline) < (_SPECK_UM2 if parent < 0 else _HOLE_UM2) * px_per_um**2:
            cv2.drawContours(mask.view(np.uint8), [outline], 0, int(parent >= 0), cv2.FILLED)
    return mask


def _enlarged(layers: list[Array], box: Box, zoom: Array, shape: tuple[int, ...]) -> tuple[Box, list[Mask]]:
    """The window of the image that a box of the maps shows, and where in it some logits are positive.

    The logits are enlarged, not their masks, so that the outlines are smooth.
    """
    origin = np.array([axis.start for axis in box])
    start = (origin / zoom).astype(int)
    stop = np.minimum(np.ceil((origin + layers[0].shape) / zoom).astype(int), shape)
    shift = (start + 0.5) * zoom - 0.5 - origin
    view, size = np.array([[zoom[1], 0, shift[1]], [0, zoom[0], shift[0]]]), (stop - start)[::-1].tolist()
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    masks = [cv2.warpAffine(layer, view, size, flags=flags, borderMode=cv2.BORDER_REPLICATE) > 0 for layer in layers]
    return (slice(start[0], stop[0]), slice(start[1], stop[1])), masks


def segment(rgb: Rgb, maps: Maps) -> tuple[Labels, Labels]:
    """Outline an image's white cells and giant platelets.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    maps : Maps
        The segmentation network's answer for that image.

    Returns
    -------
    cell_mask, nucleus_mask : (height, width) uint16 array
        Both number the cells from 1.
    """
    small = _without_anucleate(instances.white_cells(maps.logits, maps.px_per_um), maps)
    white_count = int(small.max())
    for number, outline in enumerate(_giant_platelets(maps, small), white_count + 1):
        cv2.drawContours(small, [outline], 0, number, cv2.FILLED)
    cells, nuclei = np.zeros(rgb.shape[:2], np.uint16), np.zeros(rgb.shape[:2], np.uint16)
    zoom = np.array(small.shape) / rgb.shape[:2]
    count = 0
    for number, box in instances.boxes(small).items():
        around = _grown(box)
        body = maps.logits[WHITE if number <= white_count else PLATELET][around]
        own = np.where((small[around] != number) & (body > 0), -body, body)
        window, (in_body, in_nucleus) = _enlarged([own, maps.logits[NUCLEUS][around]], around, zoom, cells.shape)
        cell = _filled(in_body) & (cells[window] == 0)
        if cell.any():
            count += 1
            cells[window] += cell * np.uint16(count)
            nuclei[window] += (_without_specks(cell & in_nucleus, maps.image_px_per_um) & cell) * np.uint16(count)
    return cells, nuclei
