"""What the four published segmenters share: one working scale, cleaning nuclei, and growing cells round them."""

from collections.abc import Callable

import cv2
import numpy as np
from skimage.morphology import disk, remove_small_holes
from skimage.segmentation import watershed

from smearflow.arrays import Array, Labels, Mask, Rgb
from smearflow.images.colour import glass_colour
from smearflow.images.resample import rescale, resize
from smearflow.segmentation.instances import components

PX_PER_UM = 6.0
LEAST_NUCLEUS_UM2 = 12.5
_MOST_CELL_UM2 = 900.0
_LEAST_LOBE_UM2, _MOST_LOBE_UM2 = 3.0, 30.0
_LOBE_GAP_UM = 1.5
_MOST_CYTOPLASM_UM = 7.0
_RED_CELL_CORE_UM = 2.2
_LEAST_DENSITY = 0.15  # in green, of a pixel whose hue can be told
_NUCLEAR_SHARE = 0.7  # of the greatest density, above which a pixel is surely nucleus
_LEAST_HUE_CONTRAST = 0.08  # between red cells and nuclei
_RED_HUE_WITHIN = 0.45  # of that contrast
_MOST_RED_ROUGHNESS = 2.5  # times the red cells' own; granules are rougher
_LEAST_CHROMATIN_SHARE = 0.55  # of the nuclei's density in red


def morph(mask: Mask, operation: int, radius_um: float) -> Mask:
    """One of OpenCV's morphological operations with a disc, on a mask at PX_PER_UM.

    Parameters
    ----------
    mask : (height, width) bool array
        At PX_PER_UM, which is 6 px/µm.
    operation : int
        Such as `cv2.MORPH_OPEN`.
    radius_um : float
        The disc's. It is at least one pixel.

    Returns
    -------
    (height, width) bool array

    Examples
    --------
    >>> point = np.pad([[True]], 10)
    >>> int(morph(point, cv2.MORPH_DILATE, 1.0)[10].sum())  # 6 pixels each way
    13
    """
    return cv2.morphologyEx(mask.view(np.uint8), operation, disk(max(1, round(radius_um * PX_PER_UM)))).view(bool)


def distance_um(mask: Mask) -> Array:
    """From each pixel of a mask to the nearest one outside it.

    Parameters
    ----------
    mask : (height, width) bool array
        At PX_PER_UM, which is 6 px/µm.

    Returns
    -------
    (height, width) float32 array
        In µm, and 0 outside the mask.

    Examples
    --------
    >>> float(distance_um(np.pad(np.ones((11, 11), bool), 1)).max())
    1.0
    """
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5) / PX_PER_UM


def red_cells(rgb: Rgb) -> Mask:
    """The smooth areas that have the hue of this picture's red cells. None of the papers says how it leaves them out.

    Hue is each colour's share of the optical density, which is the same where red cells overlap.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
        At PX_PER_UM.

    Returns
    -------
    (height, width) bool array
        All False if the red cells' hue cannot be told from the nuclei's.
    """
    density = np.log(glass_colour(rgb) / np.maximum(rgb, 1), dtype=np.float32)
    smooth = cv2.GaussianBlur(density, (0, 0), 0.2 * PX_PER_UM)
    hue = smooth / np.maximum(smooth.sum(axis=2, keepdims=True), 0.01)
    stained = morph(smooth[..., 1] > _LEAST_DENSITY, cv2.MORPH_ERODE, 0.3)
    if not stained.any():
        return stained
    # Nuclei absorb the most green. What is well stained and lies far from them is red cells, unless it has their hue.
    nuclear = morph(smooth[..., 1] > _NUCLEAR_SHARE * smooth[..., 1].max(), cv2.MORPH_OPEN, 0.5)
    far = stained & (smooth[..., 1] > 2 * _LEAST_DENSITY) & (distance_um(~nuclear) > _MOST_CYTOPLASM_UM)
    if far.sum() < LEAST_NUCLEUS_UM2 * PX_PER_UM**2 or not nuclear.any():
        return np.zeros_like(stained)
    red_hue = np.median(hue[far], axis=0)
    contrast = np.linalg.norm(red_hue - np.median(hue[nuclear], axis=0))
    if contrast < _LEAST_HUE_CONTRAST:
        return np.zeros_like(stained)
    alike = stained & (np.linalg.norm(hue - red_hue, axis=2) < _RED_HUE_WITHIN * contrast)
    green = np.ascontiguousarray(density[..., 1])
    roughness = cv2.GaussianBlur(np.abs(green - cv2.medianBlur(green, 5)), (0, 0), 0.5 * PX_PER_UM)
    alike &= roughness < _MOST_RED_ROUGHNESS * np.median(roughness[far])
    return morph(morph(alike, cv2.MORPH_OPEN, 0.7), cv2.MORPH_DILATE, 0.5)


def without_granules(dark: Mask, rgb: Rgb) -> Mask:
    """What is dark and also absorbs red light as chromatin does, which an eosinophil's granules do not.

    Parameters
    ----------
    dark : (height, width) bool array
        The pixels that may be nucleus.
    rgb : (height, width, 3) uint8 array
        At PX_PER_UM.

    Returns
    -------
    (height, width) bool array
        A part of `dark`.

    Examples
    --------
    >>> rgb, dark = np.full((60, 60, 3), 240, np.uint8), np.zeros((60, 60), bool)
    >>> rgb[:20, :20], rgb[:20, 40:], dark[:20, :20], dark[:20, 40:] = (70, 40, 140), (220, 70, 80), True, True
    >>> without_granules(dark, rgb)[10, [10, 50]].tolist()  # purple, and orange
    [True, False]
    """
    if not dark.any():
        return dark
    density = np.log(glass_colour(rgb)[0] / np.maximum(cv2.GaussianBlur(rgb[..., 0], (0, 0), 0.2 * PX_PER_UM), 1))
    chromatin: Mask = dark & (density > _LEAST_CHROMATIN_SHARE * np.quantile(density[dark], 0.75))
    return chromatin


def whole_nuclei(dark: Mask) -> Labels:
    """Number the nuclei, lobes of one nucleus alike, and drop platelets and specks.

    Parameters
    ----------
    dark : (height, width) bool array
        The pixels that may be nucleus, at PX_PER_UM.

    Returns
    -------
    (height, width) integer array
        Nuclei of 12.5 to 900 µm². Their numbers may have gaps.

    Examples
    --------
    >>> dark = np.zeros((60, 200), bool)
    >>> dark[10:46, 10:46] = dark[10:46, 52:88] = dark[20:32, 170:182] = True  # two lobes 1 µm apart, and a platelet
    >>> whole_nuclei(dark)[25, [25, 70, 175]].tolist()
    [1, 1, 0]
    """
    solid = remove_small_holes(morph(dark, cv2.MORPH_CLOSE, 0.2), max_size=round(LEAST_NUCLEUS_UM2 * PX_PER_UM**2))
    lobes = components(morph(solid, cv2.MORPH_OPEN, 0.3), _LEAST_LOBE_UM2 * PX_PER_UM**2) > 0
    reach = morph(lobes, cv2.MORPH_DILATE, _LOBE_GAP_UM)
    groups = components(reach, 0) * lobes
    # What is too large for a platelet and too small for a whole nucleus is a lobe on a long thread.
    sizes_um2 = np.bincount(groups.ravel()) / PX_PER_UM**2
    lone = ((sizes_um2 >= LEAST_NUCLEUS_UM2) & (sizes_um2 < _MOST_LOBE_UM2))[groups] & lobes
    labels = components(reach | (distance_um(~lone) < 2.5 * _LOBE_GAP_UM), 0) * lobes
    areas_um2 = np.bincount(labels.ravel()) / PX_PER_UM**2
    kept: Labels = labels * ((areas_um2 >= LEAST_NUCLEUS_UM2) & (areas_um2 < _MOST_CELL_UM2))[labels]
    return kept


def cells_around(nuclei: Labels, stained: Mask, red: Mask) -> Labels:
    """The stained ground round each nucleus, without the `red` cells, and cut at the necks where others adjoin it.

    Parameters
    ----------
    nuclei : (height, width) integer array
        From `whole_nuclei`, at PX_PER_UM.
    stained, red : (height, width) bool arrays
        What is not glass, and what is red cells.

    Returns
    -------
    (height, width) integer array
        Each cell, with its nucleus's number.

    Examples
    --------
    >>> radius_um = np.hypot(*(np.indices((100, 100)) - 50)) / PX_PER_UM
    >>> cells = cells_around((radius_um < 3).astype(np.int32), radius_um < 6, red=radius_um < 0)
    >>> round(cells.sum() / PX_PER_UM**2 / np.pi)  # a disc of radius 6 µm
    36
    """
    if not nuclei.any():
        return nuclei
    body = remove_small_holes((stained & ~red) | (nuclei > 0), max_size=round(LEAST_NUCLEUS_UM2 * PX_PER_UM**2))
    body = morph(body, cv2.MORPH_OPEN, 1.0) | (nuclei > 0)
    depth, away = distance_um(body), distance_um(nuclei == 0)
    cores = components(depth > _RED_CELL_CORE_UM, 0)
    others = ((cores > 0) & ~np.isin(cores, cores[nuclei > 0])) | (away > _MOST_CYTOPLASM_UM)
    other = nuclei.max() + 1
    cells: Labels = watershed(-depth, np.where(others, other, nuclei), mask=body)
    return np.asarray(cells * (cells != other))


def at_working_scale(
    rgb: Rgb, px_per_um: float, method: Callable[[Rgb], tuple[Labels, Labels]]
) -> tuple[Labels, Labels]:
    """Run a method at PX_PER_UM, and give its cells, numbered from 1, at the image's own size.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    px_per_um : float
        The image's scale, in px/µm. It is enlarged at most threefold.
    method : callable
        Takes the rescaled image, and gives its numbered cells and nuclei. It is not called for a blank image.

    Returns
    -------
    cell_mask, nucleus_mask : (height, width) uint16 arrays
        Each pixel holds its cell's number, or 0.
    """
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
