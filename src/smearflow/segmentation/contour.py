"""Rosin's threshold for nuclei, then colour transfer and an active contour for each cell.

After "Automated Decision Support System for Detection of Leukemia from Peripheral Blood Smear Images". Its constants
are in pixels of an unstated size; they are read here at 20 px/µm.
"""

import cv2
import numpy as np
from scipy import ndimage
from skimage.filters import threshold_multiotsu
from skimage.segmentation import morphological_chan_vese

from smearflow.arrays import Array, Labels, Mask, Rgb
from smearflow.segmentation import classical
from smearflow.segmentation.classical import PX_PER_UM, morph
from smearflow.segmentation.instances import components
from smearflow.segmentation.maps import Maps

_MARGIN_UM = 5.5
_BACKGROUND_GREY = 218
_TEMPLATE_MEAN, _TEMPLATE_SD = np.array([186.0, 143.0, 126.0]), np.array([60.0, 12.0, 21.0])  # 8-bit Lab
_CONTOUR_STEPS = 30


def rosin_threshold(histogram: Array) -> int:
    """The level farthest below the line from the histogram's peak to its last bin.

    Parameters
    ----------
    histogram : (levels,) array
        Pixels at each level, with one peak and a tail to its right.

    Returns
    -------
    int
        An index of `histogram`.

    Examples
    --------
    >>> rosin_threshold(np.array([0, 9, 4, 1, 1, 1]))
    3
    """
    peak = int(histogram.argmax())
    tail = histogram[peak:]
    return peak + int((np.linspace(tail[0], tail[-1], len(tail)) - tail).argmax())


def nucleus_threshold(green: Array) -> int:
    """The level of an 8-bit green channel up to which a pixel is nucleus.

    Parameters
    ----------
    green : (height, width) uint8 array
        With nuclei, red cells and glass in it.

    Returns
    -------
    int
        From 0 to 255.

    Examples
    --------
    >>> green = np.random.default_rng(0).normal([40, 150, 230], 8, (1000, 3)).clip(0, 255).astype(np.uint8)
    >>> 40 < nucleus_threshold(green) < 150  # between the nuclei and the red cells
    True
    """
    # The paper's histogram ends at 150, below its red cells. Here it ends where this image's red cells begin.
    end = int(threshold_multiotsu(green, 3)[0]) + 1
    histogram = ndimage.gaussian_filter1d(np.bincount(green.ravel(), minlength=256).astype(float), 2)[:end]
    # The paper goes on to the histogram's mode below this level, which leaves out the paler half of a nucleus.
    return rosin_threshold(histogram)


def _nuclei(rgb: Rgb, red: Mask) -> Labels:
    green = np.ascontiguousarray(rgb[..., 1])
    dark = morph(classical.without_granules((green <= nucleus_threshold(green)) & ~red, rgb), cv2.MORPH_CLOSE, 0.2)
    pieces = components(dark, 0)
    area_um2 = np.bincount(pieces.ravel())[pieces] / PX_PER_UM**2
    closed = morph(dark & (area_um2 <= 62.5), cv2.MORPH_CLOSE, 0.7) | morph(
        dark & (area_um2 > 62.5), cv2.MORPH_CLOSE, 0.4
    )
    return classical.whole_nuclei(closed)


def transfer_colour(rgb: Rgb) -> Rgb:
    """Give each Lab channel the template's mean and spread.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
        The surroundings of one nucleus.

    Returns
    -------
    (height, width, 3) uint8 array

    Examples
    --------
    >>> dark, pale = np.full((4, 4, 3), 60, np.uint8), np.full((4, 4, 3), 200, np.uint8)
    >>> np.array_equal(transfer_colour(dark), transfer_colour(pale))
    True
    """
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    moved = (lab - lab.mean(axis=(0, 1))) / np.maximum(lab.std(axis=(0, 1)), 1) * _TEMPLATE_SD + _TEMPLATE_MEAN
    return np.asarray(cv2.cvtColor(moved.clip(0, 255).astype(np.uint8), cv2.COLOR_Lab2RGB))


def _start(nucleus: Mask) -> Mask:
    """The hull of the nucleus and its quarter turn, grown by as much cytoplasm as its size and shape suggest."""
    outlines, _ = cv2.findContours(nucleus.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    points = np.concatenate(outlines)[:, 0]
    area_um2, perimeter_um = nucleus.sum() / PX_PER_UM**2, sum(cv2.arcLength(o, True) for o in outlines) / PX_PER_UM
    circularity = 4 * np.pi * area_um2 / perimeter_um**2
    middle = np.array(ndimage.center_of_mass(nucleus))[::-1]
    turned = ((points - middle) @ np.array([[0, 1], [-1, 0]]) + middle).round().astype(np.int32)
    hull = cv2.fillConvexPoly(np.zeros(nucleus.shape, np.uint8), cv2.convexHull(np.vstack([points, turned])), 1)
    if area_um2 < 150 and circularity > 0.8:  # small and round
        radius_um = 1.0
    elif area_um2 < 125 and circularity < 0.7:  # lobed
        radius_um = 1.5
    else:
        radius_um = 2.25
    return morph(hull.view(bool), cv2.MORPH_DILATE, radius_um)


def _method(rgb: Rgb) -> tuple[Labels, Labels]:
    red = classical.red_cells(rgb)
    nuclei = _nuclei(rgb, red)
    cells, margin = nuclei.copy(), round(_MARGIN_UM * PX_PER_UM)
    for number, box in enumerate(ndimage.find_objects(nuclei), 1):
        if box:
            crop = tuple(slice(max(axis.start - margin, 0), axis.stop + margin) for axis in box)
            grey, nucleus = cv2.cvtColor(transfer_colour(rgb[crop]), cv2.COLOR_RGB2GRAY), nuclei[crop] == number
            grey[(grey > _BACKGROUND_GREY) | red[crop]] = 0
            grey[nucleus] = grey.max()  # or the contour, seeking what is bright, would leave a dark nucleus out
            inside = morphological_chan_vese(grey, _CONTOUR_STEPS, _start(nucleus), smoothing=2) > 0
            pieces = components(morph(ndimage.binary_fill_holes(inside | nucleus), cv2.MORPH_OPEN, 1.5) | nucleus, 0)
            cells[crop][np.isin(pieces, pieces[nucleus]) & (cells[crop] == 0)] = number
    return cells, nuclei


def segment(rgb: Rgb, maps: Maps) -> tuple[Labels, Labels]:
    """Segment the white cells of a picture.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    maps : Maps
        Only its scale is used.

    Returns
    -------
    cell_mask, nucleus_mask : (height, width) uint16 arrays
        Each pixel holds its cell's number, or 0.

    Examples
    --------
    >>> from smearflow.simulator.smear import single_cell
    >>> rgb = single_cell(np.random.default_rng(0), "lymphocyte").rgb
    >>> cell_mask, nucleus_mask = segment(rgb, Maps(rgb, np.empty(0), 10, 10, zoom=1))  # at 10 px/µm
    >>> int(cell_mask.max()), int(nucleus_mask[180, 180])
    (1, 1)
    """
    return classical.at_working_scale(rgb, maps.image_px_per_um, _method)
