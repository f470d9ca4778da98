"""Whether an image is fit to be counted, and if not, why."""

import cv2
import numpy as np

from smearflow.arrays import Array, Mask
from smearflow.images.exposure import lit_glass
from smearflow.networks.shipped import NUCLEUS, RED, WHITE
from smearflow.segmentation.maps import Maps

NO_SMEAR, TOO_COARSE, TOO_DARK = "no smear", "too coarse", "too dark"
LEAST_PX_PER_UM = 3.0
MOST_BLUR_UM = 0.75
_MOST_SCALE_DISAGREEMENT = 1.5
_LEAST_COVER, _SPARSE_COVER, _LEAST_GLASS, _UNLIT = 0.005, 0.12, 0.6, 50
_FINE_UM, _COARSE_UM = 0.25, 1.0
_LEAST_NUCLEUS_PX, _LEAST_RED_PX = 30, 100  # at 2 px/µm
_DARKER_THAN_RED = 1.5  # in optical density
_MOST_DARK = 40  # of 255: a picture that stays below it had too little light to be brightened
_LEAST_BLANK = 0.8  # the share of the surround that is of one colour, where a cell was cut out


def blur_um(maps: Maps) -> float:
    """The width of the steepest edges, as a Gaussian's σ, from how much more blurring flattens them.

    Parameters
    ----------
    maps : Maps
        Only the middle 400 × 400 pixels of its picture are read.

    Returns
    -------
    float
        In µm. Above MOST_BLUR_UM the image is out of focus.

    Examples
    --------
    >>> edge = cv2.GaussianBlur(np.pad(np.full((100, 50, 3), 200, np.uint8), ((0, 0), (50, 0), (0, 0))), (0, 0), 5)
    >>> round(blur_um(Maps(edge, np.empty(0), image_px_per_um=10, estimated_px_per_um=10, zoom=1)), 1)
    0.5
    """
    top, left = (max(side - 400, 0) // 2 for side in maps.rgb.shape[:2])
    green = maps.rgb[top : top + 400, left : left + 400, 1].astype(np.float32)
    steepness = []
    for sigma_um in (_FINE_UM, _COARSE_UM):
        smooth = cv2.GaussianBlur(green, (0, 0), sigma_um * maps.px_per_um)
        slopes = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))[::2, ::2].ravel()
        steepness.append(float(np.partition(slopes, rank := int(0.996 * len(slopes)))[rank]) + 1e-6)
    ratio = max((steepness[0] / steepness[1]) ** 2, 1.01)
    return float(np.sqrt(max(_COARSE_UM**2 - ratio * _FINE_UM**2, 0) / (ratio - 1)))


def _blueness(density: Array) -> float:
    """By how much more red than blue some pixels absorb, as a share of the green that they absorb."""
    red, green, blue = density.mean(axis=0)
    return float((red - blue) / max(green, 0.05))


def _channels_swapped(maps: Maps) -> bool:
    """Romanowsky stains make nuclei blue or purple, and hardly ever redder than the red cells."""
    pixels, found = maps.rgb[::2, ::2], maps.logits[:, ::2, ::2] > 0
    glass = lit_glass([pixels]).astype(np.float32)
    red = np.log((glass + 1) / (pixels[found[RED] & ~found[WHITE]][::5] + np.float32(1)))
    nuclear = found[NUCLEUS]
    has_red = len(red) >= _LEAST_RED_PX / 5
    unrecognised = has_red and nuclear.sum() < _LEAST_NUCLEUS_PX
    if unrecognised:  # the network may not know a nucleus in these colours, but it is still the darkest thing
        dark = (glass[1] + 1) / (pixels[..., 1] + np.float32(1)) > np.exp(_DARKER_THAN_RED * np.median(red[:, 1]))
        dark &= pixels.max(axis=2) > _UNLIT
        nuclear = cv2.morphologyEx(dark.view(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8)).view(bool)
    if nuclear.sum() < _LEAST_NUCLEUS_PX:
        return False
    of_nuclei = _blueness(np.log((glass + 1) / (pixels[nuclear] + np.float32(1))))
    if not has_red:
        return of_nuclei < -0.25
    of_red = _blueness(red)
    if unrecognised:  # red cells that overlap are dark too
        return of_nuclei < min(-0.05, of_red - 0.1) and of_red > -0.15
    return of_nuclei < min(-0.04, of_red + 0.15) or of_nuclei < min(0.2, of_red - 0.3)


def _cover(maps: Maps) -> Mask:
    covered: Mask = (maps.logits[RED, ::2, ::2] > 0) | (maps.logits[WHITE, ::2, ::2] > 0)
    return covered


def is_other_picture(maps: Maps) -> bool:
    """Whether a picture is of something else than a smear: it has few cells, and no even glass between them.

    Whatever looks like a cell there is none. A cell that was cut out, on black or on any one colour, is a smear all the
    same.

    Parameters
    ----------
    maps : Maps
        The segmentation network's output for one image.

    Returns
    -------
    bool
    """
    covered = _cover(maps)
    if covered.mean() > _SPARSE_COVER:
        return False
    between = maps.rgb[::2, ::2][~covered][::7].astype(np.float32)
    blank = np.abs(between - np.median(between, axis=0)).max(axis=1) <= 3
    if blank.mean() > _LEAST_BLANK and np.count_nonzero(maps.logits[NUCLEUS, ::2, ::2] > 0) >= _LEAST_NUCLEUS_PX:
        return False
    lit = between[between.max(axis=1) > _UNLIT]  # an eyepiece's dark ring says nothing
    if not len(lit):
        return True
    density = np.log((np.quantile(lit, 0.7, axis=0) + 1) / (lit + 1))
    return bool(((np.ptp(density, axis=1) < 0.15) & (density.max(axis=1) < 0.5)).mean() < _LEAST_GLASS)


def problem(maps: Maps) -> str:
    """Why an image is unfit to be counted, in a few words, or "" if it is fit.

    Parameters
    ----------
    maps : Maps
        The segmentation network's output for one image.

    Returns
    -------
    str
        The first that holds of: too dark, no smear, too coarse (under 3 px/µm), a pixel size that does not fit the
        cells, out of focus, and red and blue channels swapped.

    Examples
    --------
    >>> problem(Maps(np.full((64, 64, 3), 20, np.uint8), np.empty(0), 10, 10, zoom=1))
    'too dark'
    """
    if 0 < maps.rgb[::8, ::8].max() < _MOST_DARK:
        return TOO_DARK
    if _cover(maps).mean() < _LEAST_COVER:
        return NO_SMEAR
    if maps.image_px_per_um < LEAST_PX_PER_UM:
        return TOO_COARSE
    if abs(np.log(maps.estimated_px_per_um / maps.image_px_per_um)) > np.log(_MOST_SCALE_DISAGREEMENT):
        return "pixel size does not fit the cells"
    if blur_um(maps) > MOST_BLUR_UM:
        return "out of focus"
    return "red and blue channels swapped" if _channels_swapped(maps) else ""
