"""Contrast enhancement, morphological reconstruction and a threshold.

After "Computer Aided Diagnostic System for Detection of Leukemia using Microscopic Images", which gives no constants.
"""

import cv2
import numpy as np
from skimage.filters import threshold_multiotsu
from skimage.morphology import disk, reconstruction

from smearflow.arrays import Labels, Rgb
from smearflow.segmentation import classical
from smearflow.segmentation.maps import Maps

_PROBE_UM = 0.7


def _method(rgb: Rgb) -> tuple[Labels, Labels]:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    low, high = np.quantile(grey, (0.005, 0.99))
    enhanced = np.clip((grey - low) * 255 / max(high - low, 1), 0, 255).astype(np.uint8)
    probe = disk(round(_PROBE_UM * classical.PX_PER_UM))
    opened = reconstruction(cv2.erode(enhanced, probe), enhanced).astype(np.uint8)
    smooth = reconstruction(cv2.dilate(opened, probe), opened, method="erosion").astype(np.uint8)
    if len(np.unique(smooth)) < 4:
        return np.zeros(grey.shape, np.int32), np.zeros(grey.shape, np.int32)
    dark, pale = threshold_multiotsu(smooth, 3)
    glass = (pale + np.median(smooth[smooth > pale])) / 2  # pale cytoplasm lies above Otsu's upper level
    red = classical.red_cells(rgb)
    nuclei = classical.whole_nuclei(classical.without_granules((smooth <= dark) & ~red, rgb))
    return classical.cells_around(nuclei, smooth < glass, red), nuclei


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
