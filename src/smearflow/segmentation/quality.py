"""Whether an image is fit to be counted, and if not, why."""

import cv2
import numpy as np

from smearflow.networks import NUCLEUS, RED, WHITE
from smearflow.segmentation.maps import Maps

NO_SMEAR, TOO_COARSE = "no smear", "too coarse"
LEAST_PX_PER_UM = 3.0
MOST_BLUR_UM = 0.75
_MOST_SCALE_DISAGREEMENT = 1.5
_LEAST_COVER = 0.01
_FINE_UM, _COARSE_UM = 0.25, 1.0


def blur_um(maps: Maps) -> float:
    """The width of the steepest edges, as a Gaussian's σ, from how much more blurring flattens them."""
    top, left = (max(side - 400, 0) // 2 for side in maps.rgb.shape[:2])
    green = maps.rgb[top : top + 400, left : left + 400, 1].astype(np.float32)
    steepness = []
    for sigma_um in (_FINE_UM, _COARSE_UM):
        smooth = cv2.GaussianBlur(green, (0, 0), sigma_um * maps.px_per_um)
        slopes = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))[::2, ::2].ravel()
        steepness.append(float(np.partition(slopes, rank := int(0.98 * len(slopes)))[rank]) + 1e-6)
    ratio = max((steepness[0] / steepness[1]) ** 2, 1.01)
    return float(np.sqrt(max(_COARSE_UM**2 - ratio * _FINE_UM**2, 0) / (ratio - 1)))


def _channels_swapped(maps: Maps) -> bool:
    """Every Romanowsky stain makes nuclei absorb more red than blue."""
    pixels = maps.rgb[::2, ::2]
    nuclei = pixels[maps.logits[NUCLEUS, ::2, ::2] > 0]
    glass = pixels[(maps.logits[RED, ::2, ::2] < 0) & (maps.logits[WHITE, ::2, ::2] < 0)]
    if min(len(nuclei), len(glass)) < 30:
        return False
    red, _, blue = np.log((glass.mean(axis=0) + 1) / (nuclei.mean(axis=0) + 1))
    return bool(blue > 1.8 * red and blue > 0.5)


def problem(maps: Maps) -> str:
    """Empty for a usable image."""
    if ((maps.logits[RED, ::2, ::2] > 0) | (maps.logits[WHITE, ::2, ::2] > 0)).mean() < _LEAST_COVER:
        return NO_SMEAR
    if maps.image_px_per_um < LEAST_PX_PER_UM:
        return TOO_COARSE
    if abs(np.log(maps.estimated_px_per_um / maps.image_px_per_um)) > np.log(_MOST_SCALE_DISAGREEMENT):
        return "pixel size does not fit the cells"
    if blur_um(maps) > MOST_BLUR_UM:
        return "out of focus"
    return "red and blue channels swapped" if _channels_swapped(maps) else ""
