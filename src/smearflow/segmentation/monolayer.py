"""Survey a slide from a coarse level: its scale, and the regions where red cells lie in one layer."""

from dataclasses import dataclass

import cv2
import numpy as np

from smearflow.arrays import Array, Rgb
from smearflow.images.regions import SIDE_UM, Window, blocks
from smearflow.images.resample import resize
from smearflow.images.slides import Slide
from smearflow.networks import shipped
from smearflow.segmentation import maps

_OVERVIEW_PX = 1200
_PIXELS_AT_ONCE = 3000
_COARSE_PX_PER_REGION = (48, 128)
_MOST_COARSE_PIXELS = 30_000_000
_LEVELS = 64
_DENSITIES = -np.log((np.arange(_LEVELS) + 0.5) / _LEVELS)
_STAINED = 0.1  # optical density, in green, above the glass
_LEAST_COVER, _MOST_COVER = 0.01, 0.88
_PROBES, _PROBE_PX = 7, 1400


@dataclass(frozen=True)
class Survey:
    """The regions of a slide that are worth reading, and a small picture of all of it."""

    regions: list[Window]  # in an order of which any beginning is spread over the whole monolayer
    overview: Rgb


def estimate_pixel_size_um(slide: Slide) -> float:
    """The median of the network's estimates at the places with the most contrast, among some spread over the slide.

    Parameters
    ----------
    slide : Slide
        One whose file gives no scale.

    Returns
    -------
    float
        The width in µm of one pixel of its finest level.
    """
    places = blocks(slide.width, slide.height, _PROBE_PX)
    places = [places[at] for at in _spread(len(places))[:60]]
    places.sort(key=lambda window: -slide.read(window, 8)[..., 1].std())
    network = shipped.load(shipped.SEGMENTATION)
    return 1 / float(
        np.median([maps.estimate(network, slide.read(window)).image_px_per_um for window in places[:_PROBES]])
    )


def _spread(count: int) -> Array:
    return np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1)


def _cover(histograms: Array) -> Array:
    """The share of each region that cells cover, from its histogram of green."""
    shares = histograms / histograms.sum(axis=1, keepdims=True)
    darker = shares.cumsum(axis=1)
    palest, darkest = (_DENSITIES[(darker >= level).argmax(axis=1)] for level in (0.9, 0.1))
    textured = darkest - palest > _STAINED
    # Unscanned parts are pure white, so the glass is taken from between the cells.
    glass = np.quantile(palest[textured], 0.2) if textured.any() else np.median(palest)
    open_glass = textured & (palest < glass + _STAINED)
    cell = np.median(darkest[open_glass]) - glass if open_glass.any() else 2 * _STAINED
    cover: Array = shares[:, glass + max(0.35 * cell, 0.8 * _STAINED) < _DENSITIES].sum(axis=1)
    return cover


def survey(slide: Slide, pixel_size_um: float, *, skip_thick: bool) -> Survey:
    """Choose a slide's regions.

    Parameters
    ----------
    slide : Slide
    pixel_size_um : float
        Of its finest level.
    skip_thick : bool
        Whether to leave out bare glass and thick smear.

    Returns
    -------
    Survey
        Squares of about 200 µm, in pixels of the finest level, and an overview 1,200 pixels long.
    """
    side = round(SIDE_UM / pixel_size_um / 16) * 16
    count = -(-slide.width // side) * -(-slide.height // side)
    step = side / np.clip(np.sqrt(_MOST_COARSE_PIXELS / count), *_COARSE_PX_PER_REGION)
    per_block = max(1, int(_PIXELS_AT_ONCE * slide.width / slide.level_for(step).width / side))
    zoom = _OVERVIEW_PX / max(slide.width, slide.height)
    overview = np.zeros((max(1, round(slide.height * zoom)), max(1, round(slide.width * zoom)), 3), np.uint8)
    windows, histograms = [], []
    for block in blocks(slide.width, slide.height, side * per_block):
        coarse = slide.read(block, step)
        left, top, right, bottom = (round(edge * zoom) for edge in block)
        if right > left and bottom > top:
            overview[top:bottom, left:right] = resize(coarse, right - left, bottom - top)
        for y in range(block.top, block.bottom, side):
            for x in range(block.left, block.right, side):
                row, column = (
                    min(int(offset / step), size - 1)
                    for offset, size in zip((y - block.top, x - block.left), coarse.shape, strict=False)
                )
                part = coarse[row : row + round(side / step), column : column + round(side / step)]
                windows.append(Window(x, y, x + side, y + side).clip(slide.width, slide.height))
                histograms.append(cv2.calcHist([part], [1], None, [_LEVELS], [0, 256]).ravel())
    cover = _cover(np.array(histograms))
    chosen = np.flatnonzero((cover > _LEAST_COVER) & (cover < _MOST_COVER) if skip_thick else cover >= 0)
    return Survey([windows[at] for at in chosen[_spread(len(chosen))]], overview)
