"""What the four published segmenters share: one working scale, tidying nuclei, and growing cells round them."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import disk, remove_small_holes
from skimage.segmentation import watershed

from smearflow.arrays import Array, Labels, Mask, Rgb
from smearflow.images.resample import rescale, resize
from smearflow.segmentation.instances import components

PX_PER_UM = 6.0
LEAST_NUCLEUS_UM2 = 12.5
_MOST_CELL_UM2 = 900.0
_LEAST_LOBE_UM2 = 3.0
_LOBE_GAP_UM = 1.2
_MOST_CYTOPLASM_UM = 7.0
_RED_CELL_CORE_UM = 2.2


def morph(mask: Mask, operation: int, radius_um: float) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), operation, disk(max(1, round(radius_um * PX_PER_UM)))).view(bool)


def distance_um(mask: Mask) -> Array:
    """From each pixel of a mask to the nearest one outside it."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5) / PX_PER_UM


def whole_nuclei(dark: Mask) -> Labels:
    """Number the nuclei, lobes of one nucleus alike, and drop platelets and specks."""
    solid = remove_small_holes(morph(dark, cv2.MORPH_CLOSE, 0.2), max_size=round(_LEAST_LOBE_UM2 * PX_PER_UM**2))
    lobes = components(morph(solid, cv2.MORPH_OPEN, 0.3), _LEAST_LOBE_UM2 * PX_PER_UM**2) > 0
    labels = components(morph(lobes, cv2.MORPH_DILATE, _LOBE_GAP_UM), 0) * lobes
    areas_um2 = np.bincount(labels.ravel()) / PX_PER_UM**2
    kept: Labels = labels * ((areas_um2 >= LEAST_NUCLEUS_UM2) & (areas_um2 < _MOST_CELL_UM2))[labels]
    return kept


def cells_around(nuclei: Labels, stained: Mask) -> Labels:
    """The stained ground round each nucleus, cut at the necks where red cells adjoin it."""
    if not nuclei.any():
        return nuclei
    body = morph(ndimage.binary_fill_holes(stained | (nuclei > 0)), cv2.MORPH_OPEN, 0.5) | (nuclei > 0)
    depth, away = distance_um(body), distance_um(nuclei == 0)
    cores = components(depth > _RED_CELL_CORE_UM, 0)
    others = ((cores > 0) & ~np.isin(cores, cores[nuclei > 0])) | (away > _MOST_CYTOPLASM_UM)
    other = nuclei.max() + 1
    cells: Labels = watershed(-depth, np.where(others, other, nuclei), mask=body)
    return np.asarray(cells * (cells != other))


def at_working_scale(
    rgb: Rgb, px_per_um: float, method: Callable[[Rgb], tuple[Labels, Labels]]
) -> tuple[Labels, Labels]:
    """Run a method at PX_PER_UM, and give its cells, numbered from 1, at the image's own size."""
    small = rescale(rgb, min(PX_PER_UM / px_per_um, 3))
    cells, nuclei = np.zeros((2, *rgb.shape[:2]), np.uint16)
    if len(np.unique(small[..., 1] // 4)) < 12:  # too flat to have classes of pixels
        return cells, nuclei
    found, found_nuclei = method(small)
    height, width = cells.shape
    inside, in_nucleus = (resize((mask > 0).astype(np.float32), width, height) > 0.5 for mask in (found, found_nuclei))
    spread = np.where(found > 0, found, cv2.dilate(found.astype(np.uint16), np.ones((3, 3)))).astype(np.uint16)
    large: Labels = cv2.resize(spread, (width, height), interpolation=cv2.INTER_NEAREST_EXACT) * inside
    present = np.bincount(large.ravel()) > 0
    present[0] = False
    cells[:] = (np.cumsum(present) * present)[large]
    return cells, cells * in_nucleus
