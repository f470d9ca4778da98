"""Bring decoded pixels of any depth, layout and orientation to one form."""

from collections.abc import Sequence

import cv2
import numpy as np

from smearflow.arrays import Array, Rgb
from smearflow.errors import ImageError
from smearflow.images.resample import resize
from smearflow.scale import PIXEL_SIZE_RANGE_UM

MOST_PIXELS = 210_000_000
MOST_PAGES = 200
LEAST_SIDE_PX = 16
_SAME_FIELD_CORRELATION = 0.8


def check_size(width: int, height: int, pages: int = 1) -> None:
    """Refuse from the header alone, before any memory is taken."""
    if pages > MOST_PAGES:
        raise ImageError(f"it has more than {MOST_PAGES} pages. Save one field to a file.")
    if width * height * pages > MOST_PIXELS:
        size = f"{width:,} × {height:,} pixels" + (f" on each of {pages} pages" if pages > 1 else "")
        raise ImageError(
            f"it is too large: {size}, past the limit of {MOST_PIXELS // 10**6} megapixels. Save it as a tiled TIFF."
        )


def microscopic(pixel_size_um: float | None) -> float | None:
    """A pixel size from metadata, unless it is a screen's or a printer's."""
    low, high = PIXEL_SIZE_RANGE_UM
    return pixel_size_um if pixel_size_um and low <= pixel_size_um <= high else None


def brightest(values: Array) -> float:
    """The level of the glass, which a hot pixel or a burnt-in white scale bar does not raise."""
    some = values[::3, ::3]
    below_white = some[some != 2**16 - 1]
    return float(np.quantile(below_white, 0.995)) if below_white.size else float(2**16 - 1)


def eight_bit(values: Array, top: float | None = None) -> Array:
    """Scale by the depth that the values fill, since cameras put 10, 12 or 14 bits into 16.

    `top` is a whole slide's.
    """
    if values.dtype == np.uint8:
        return values
    top = brightest(values) if top is None else top
    if values.dtype.kind not in "uif" or not np.isfinite(top) or top > 2**16:
        raise ImageError(f"its pixel values ({values.dtype}, up to {top:g}) are no camera's. Save it in 8 or 16 bits.")
    full = (
        1.0 if values.dtype.kind == "f" and top < 1.5 else next(2**n - 1 for n in (8, 10, 12, 14, 16, 17) if top < 2**n)
    )
    return cv2.convertScaleAbs(
        values if values.dtype == np.uint16 else values.clip(0).astype(np.float32), alpha=255 / full
    )


def as_rgb(values: Array) -> Rgb:
    if values.ndim not in (2, 3) or (values.ndim == 3 and values.shape[2] > 4):
        raise ImageError(f"its pixels have the shape {values.shape}, not (height, width, 3). Give one RGB picture.")
    if min(values.shape[:2]) < LEAST_SIDE_PX:
        raise ImageError(f"it is too small to hold a cell: {values.shape[1]} × {values.shape[0]} pixels.")
    if values.ndim == 3 and values.shape[2] >= 3:
        rgb = np.ascontiguousarray(eight_bit(values[..., :3]))
        step = max(rgb.shape[:2]) // 24 + 1
        spots = rgb[::step, ::step].astype(np.int16)
        if np.abs(np.diff(spots)).max() > 2 or spots.std() < 8:  # a blank picture is empty, not monochrome
            return rgb
    raise ImageError(
        "it is monochrome (greyscale), and cell types are told by the stain's colours. Use a colour camera."
    )


def upright(rgb: Rgb, orientation: int) -> Rgb:
    """Apply an EXIF or TIFF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        rgb = rgb.swapaxes(0, 1)
    return np.ascontiguousarray(
        rgb[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    )


def sharpest(planes: Sequence[Rgb]) -> Rgb:
    """The plane of a focus stack that is best in focus."""
    if len(planes) == 1:
        return planes[0]
    best = int(np.argmax([cv2.Laplacian(cv2.GaussianBlur(p[..., 1], (0, 0), 1), cv2.CV_32F).var() for p in planes]))
    coarse = np.array([resize(plane[..., 1], 24, 24).ravel() for plane in planes], float)
    if not coarse.std(axis=1).all() or np.diagonal(np.corrcoef(coarse), 1).min() < _SAME_FIELD_CORRELATION:
        raise ImageError(f"its {len(planes)} pages show different fields, not one focus stack. Save one to a file.")
    return planes[best]
