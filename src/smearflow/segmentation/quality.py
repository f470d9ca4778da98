"""Whether an image is fit to be counted, and if not, why."""

import cv2
import numpy as np

from smearflow.arrays import Mask
from smearflow.networks.shipped import NUCLEUS, RED, WHITE
from smearflow.segmentation.maps import Maps

NO_SMEAR, TOO_COARSE = "no smear", "too coarse"
LEAST_PX_PER_UM = 3.0
MOST_BLUR_UM = 0.75
_MOST_SCALE_DISAGREEMENT = 1.5
_LEAST_COVER, _SPARSE_COVER, _LEAST_GLASS, _UNLIT = 0.005, 0.12, 0.6, 50
_FINE_UM, _COARSE_UM = 0.25, 1.0


def blur_um(maps: Maps) -> float:
    """The width of the steepest edges, as a Gaussian's σ, from how much more blurring flattens them."""
    top, left = (max(side - 400, 0) // 2 for side in maps.rgb.shape[:2])
    green = maps.rgb[top : top + 400, left : left + 400, 1].astype(np.float32)
    steepness = []
    for sigma_um in (_FINE_UM, _COARSE_UM):
        smooth = cv2.GaussianBlur(green, (0, 0), sigma_um * maps.px_per_um)
        slopes = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))[::2, ::2].ravel()
        steepness.append(float(np.partition(slopes, rank := int(0.996 * len(slopes)))[rank]) + 1e-6)
    ratio = max((steepness[0] / steepness[1]) ** 2, 1.01)
    return float(np.sqrt(max(_COARSE_UM**2 - ratio * _FINE_UM**2, 0) / (ratio - 1)))


def _channels_swapped(maps: Maps) -> bool:
    """Every Romanowsky stain makes nuclei absorb more red than blue."""
    pixels = maps.rgb[::2, ::2]
    nuclei, glass = pixels[maps.logits[NUCLEUS, ::2, ::2] > 0], pixels[~_cover(maps)]
    if min(len(nuclei), len(glass)) < 30:
        return False
    red, _, blue = np.log((glass.mean(axis=0) + 1) / (nuclei.mean(axis=0) + 1))
    return bool(blue > 1.8 * red and blue > 0.5)


def _cover(maps: Maps) -> Mask:
    covered: Mask = (maps.logits[RED, ::2, ::2] > 0) | (maps.logits[WHITE, ::2, ::2] > 0)
    return covered


def is_other_picture(maps: Maps) -> bool:
    """Few cells, and no even glass between them: whatever looks like a cell there is none."""
    covered = _cover(maps)
    if covered.mean() > _SPARSE_COVER:
        return False
    between = maps.rgb[::2, ::2][~covered][::7].astype(np.float32)
    lit = between[between.max(axis=1) > _UNLIT]  # an eyepiece's dark ring says nothing
    if not len(lit):
        return True
    density = np.log((np.quantile(lit, 0.7, axis=0) + 1) / (lit + 1))
    return bool(((np.ptp(density, axis=1) < 0.15) & (density.max(axis=1) < 0.5)).mean() < _LEAST_GLASS)


def problem(maps: Maps) -> str:
    """Empty for a usable image."""
    if _cover(maps).mean() < _LEAST_COVER:
        return NO_SMEAR
    if maps.image_px_per_um < LEAST_PX_PER_UM:
        return TOO_COARSE
    if abs(np.log(maps.estimated_px_per_um / maps.image_px_per_um)) > np.log(_MOST_SCALE_DISAGREEMENT):
        return "pixel size does not fit the cells"
    if blur_um(maps) > MOST_BLUR_UM:
        return "out of focus"
    return "red and blue channels swapped" if _channels_swapped(maps) else ""
