"""Spatial kernel fuzzy c-means into nucleus, cytoplasm and surround.

After "Feature Analysis and Automatic Identification of Leukemic Lineage Blast Cells and Reactive Lymphoid Cells from
Peripheral Blood Cell Images", which names the method and gives no constants.
"""

import cv2
import numpy as np

from smearflow.arrays import Array, Labels, Mask, Rgb
from smearflow.segmentation import classical
from smearflow.segmentation.maps import Maps

_WINDOW_UM = 0.8
_STEPS = 15
_KERNEL_SD = 2.0  # in spreads of the image's colours


def memberships(colours: Array, centres: Array, within: Mask | None = None) -> tuple[Array, Array]:
    """Cluster colours with a Gaussian kernel and a fuzziness of 2. Neighbours sway each pixel.

    Parameters
    ----------
    colours : (height, width, 3) float array
    centres : (clusters, 3) array
        Where the clusters start.
    within : (height, width) bool array, optional
        The pixels that move the centres; by default all.

    Returns
    -------
    memberships : (clusters, height, width) array
    centres : (clusters, 3) array

    Examples
    --------
    >>> colours = np.repeat([[[20.0] * 3] * 10 + [[200.0] * 3] * 10], 10, axis=0)
    >>> shares, centres = memberships(colours, np.array([[50.0] * 3, [150.0] * 3]))
    >>> centres[:, 0].round().tolist()
    [20.0, 200.0]
    """
    pixels, side = colours.reshape(-1, 3), 2 * round(_WINDOW_UM * classical.PX_PER_UM / 2) + 1
    spread, squares = _KERNEL_SD**2 * pixels.var(axis=0).sum(), (pixels**2).sum(axis=1)
    for _ in range(_STEPS):
        kernel = np.exp(-np.maximum(squares - 2 * centres @ pixels.T + (centres**2).sum(axis=1)[:, None], 0) / spread)
        shares = 1 / (1 - kernel + 1e-6)
        shares /= shares.sum(axis=0)
        shares *= np.stack([cv2.blur(plane.reshape(colours.shape[:2]), (side, side)).ravel() for plane in shares])
        shares /= shares.sum(axis=0)
        weights = shares**2 * kernel
        if within is not None:
            weights *= within.ravel()
        centres = weights @ pixels / (weights.sum(axis=1, keepdims=True) + 1e-9)
    return shares.reshape(-1, *colours.shape[:2]), centres


def _method(rgb: Rgb) -> tuple[Labels, Labels]:
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab).astype(np.float32) - 128
    pixels = lab.reshape(-1, 3)
    dark, light = (pixels[order].mean(axis=0) for order in np.array_split(pixels[:, 0].argsort(), 100)[::98][:2])
    shares, centres = memberships(lab, np.linspace(dark, light, 4, dtype=np.float32))
    cluster = shares[centres[:, 0].argsort()].argmax(axis=0)  # 0 is the darkest, 3 the glass
    red = classical.red_cells(rgb)
    nuclei = classical.whole_nuclei(classical.without_granules((cluster == 0) & ~red, rgb))
    cells = classical.cells_around(nuclei, cluster < 3, red)
    cytoplasm = (cells > 0) & (nuclei == 0)
    if not cytoplasm.any():
        return cells, nuclei
    # Red cells and glass drew the clusters to themselves. So the cells alone are clustered again, into two.
    centres = np.array([lab[nuclei > 0].mean(axis=0), lab[cytoplasm].mean(axis=0)])
    nuclear = (memberships(lab, centres, cells > 0)[0].argmax(axis=0) == 0) & (cells > 0)
    nuclei = classical.whole_nuclei(classical.without_granules(nuclear, rgb))
    return classical.cells_around(nuclei, cluster < 3, red), nuclei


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
