"""Run the segmentation network on an image of any size, and find the scale at which to do so."""

from dataclasses import dataclass

import cv2
import numpy as np

from smearflow.arrays import Array, Rgb
from smearflow.images.resample import rescale
from smearflow.networks.shipped import MAPS, SEGMENTATION_PX_PER_UM, SEGMENTATION_STRIDE, Network
from smearflow.scale import PIXEL_SIZE_RANGE_UM

_TILE_PX, _TILE_MARGIN_PX = 1024, 96
_LEAST_SIDE_PX = 96
_FIRST_GUESS_PX_PER_UM = 10.0
_PROBE_SIDE_PX = 320
_CLOSE_ENOUGH = 1.15
_PROBES = 4
_SCALE_CORRECTION = 0.975  # on held-out cells the network reads sharp images 1% too fine, and soft ones 5%


@dataclass(frozen=True)
class Maps:
    """The segmentation network's answer for an image, and the scale at which it was given."""

    rgb: Rgb  # the image at about SEGMENTATION_PX_PER_UM
    logits: Array  # (len(MAPS), height, width)
    image_px_per_um: float
    estimated_px_per_um: float  # of the image, whatever was given
    zoom: float  # map pixels per image pixel

    @property
    def px_per_um(self) -> float:
        """The scale of the maps themselves."""
        return self.image_px_per_um * self.zoom


def _pass(network: Network, rgb: Rgb) -> tuple[Array, float]:
    """The maps of an image as it stands, and its px/µm as the network sees it."""
    height, width = rgb.shape[:2]
    below, right = (max(_LEAST_SIDE_PX - side, -side % SEGMENTATION_STRIDE) for side in (height, width))
    logits, scale = network(cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_REFLECT)[None])
    log_scale, attention = scale[0]
    weights = np.exp(attention - attention.max())
    return logits[0, :, :height, :width], _SCALE_CORRECTION * SEGMENTATION_PX_PER_UM * float(
        np.exp(np.average(log_scale, weights=weights))
    )


def _tiled(network: Network, rgb: Rgb) -> tuple[Array, float]:
    height, width = rgb.shape[:2]
    if max(height, width) <= _TILE_PX:
        return _pass(network, rgb)
    logits, scales = np.empty((len(MAPS), height, width), np.float32), []
    step = _TILE_PX - 2 * _TILE_MARGIN_PX
    for y in range(0, height, step):
        for x in range(0, width, step):
            top, left = max(y - _TILE_MARGIN_PX, 0), max(x - _TILE_MARGIN_PX, 0)
            tile, seen = _pass(network, rgb[top : y + step + _TILE_MARGIN_PX, left : x + step + _TILE_MARGIN_PX])
            logits[:, y : y + step, x : x + step] = tile[:, y - top :, x - left :][:, :step, :step]
            scales.append(seen)
    return logits, float(np.median(scales))


def _middle(rgb: Rgb, side: int) -> Rgb:
    top, left = (max((length - side) // 2, 0) for length in rgb.shape[:2])
    return rgb[top : top + side, left : left + side]


def _fits(maps: Maps) -> bool:
    return 1 / _CLOSE_ENOUGH < maps.px_per_um / SEGMENTATION_PX_PER_UM < _CLOSE_ENOUGH


def estimate(network: Network, rgb: Rgb) -> Maps:
    """The maps of the image's middle, at one scale after another until the network's reading of the scale agrees.

    Parameters
    ----------
    network : Network
        The segmentation network.
    rgb : (height, width, 3) uint8 array

    Returns
    -------
    Maps
        Of the last probe, which is at most 80 µm wide.
    """
    px_per_um = float(np.clip(min(rgb.shape[:2]) / 24, SEGMENTATION_PX_PER_UM, _FIRST_GUESS_PX_PER_UM))
    for _ in range(_PROBES):
        zoom = SEGMENTATION_PX_PER_UM / px_per_um
        small = rescale(_middle(rgb, round(_PROBE_SIDE_PX / zoom)), zoom)
        logits, seen = _pass(network, small)
        px_per_um = float(np.clip(seen / zoom, 1 / PIXEL_SIZE_RANGE_UM[1], 1 / PIXEL_SIZE_RANGE_UM[0]))
        probe = Maps(small, logits, px_per_um, px_per_um, zoom)
        if _fits(probe):
            break
    return probe


def predict(network: Network, rgb: Rgb, px_per_um: float | None) -> Maps:
    """The maps of the whole image at the working scale. Without `px_per_um`, that is estimated.

    Parameters
    ----------
    network : Network
        The segmentation network.
    rgb : (height, width, 3) uint8 array
    px_per_um : float or None
        The image's scale.

    Returns
    -------
    Maps

    Examples
    --------
    >>> from smearflow.networks import shipped
    >>> predict(shipped.load(shipped.SEGMENTATION), np.zeros((200, 300, 3), np.uint8), 10.0).logits.shape
    (6, 80, 120)
    """
    if px_per_um is None:
        probe = estimate(network, rgb)
        if _fits(probe) and max(rgb.shape[:2]) <= round(_PROBE_SIDE_PX / probe.zoom):
            return probe
        px_per_um = probe.image_px_per_um
    most_zoom = float(np.clip(2 * _TILE_PX / max(rgb.shape[:2]), 1, 2))  # a coarse image must not swell without bound
    zoom = min(SEGMENTATION_PX_PER_UM / px_per_um, most_zoom)
    small = rescale(rgb, zoom)
    logits, seen = _tiled(network, small)
    return Maps(small, logits, px_per_um, seen / zoom, zoom)
