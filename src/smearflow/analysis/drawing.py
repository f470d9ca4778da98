"""An image with its white cells outlined and named."""

import cv2
import numpy as np

from smearflow.arrays import Columns, Labels, Rgb
from smearflow.cell_types import COLOURS
from smearflow.images.resample import rescale

_LEAST_SIDE_PX, _MOST_SIDE_PX = 500, 1200
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45
_SCALE_BAR_UM = 10
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def _outlines(mask: Labels, number: int, zoom: float) -> list[Labels]:
    found, _ = cv2.findContours((mask == number).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [np.rint((outline + 0.5) * zoom - 0.5).astype(np.int32) for outline in found]


def _caption(canvas: Rgb, text: str, x: int, y: int, colour: tuple[int, ...]) -> None:
    """White text on a coloured strip that is centred on x, ends at y, and stays within the canvas."""
    (width, height), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
    left = max(0, min(x - width // 2 - 3, canvas.shape[1] - width - 6))
    bottom = max(y, height + 7)
    cv2.rectangle(canvas, (left, bottom - height - 7), (left + width + 6, bottom), colour, cv2.FILLED)
    cv2.putText(canvas, text, (left + 3, bottom - 5), _FONT, _FONT_SCALE, _WHITE, 1, cv2.LINE_AA)


def annotated(rgb: Rgb, cell_mask: Labels, nucleus_mask: Labels, cells: Columns, pixel_size_um: float) -> Rgb:
    """Draw each cell's outlines, number and label, and a scale bar.

    Parameters
    ----------
    rgb : (height, width, 3) array
        The image. The drawing is scaled to between 500 and 1,200 pixels.
    cell_mask, nucleus_mask : (height, width) array
        Numbered as `cells["cell"]`.
    cells : dict of arrays
        `cell`, `label` and `counted`. A cell that is not counted has its label in brackets.
    pixel_size_um : float
        The width of one of the image's pixels.

    Returns
    -------
    (height, width, 3) uint8 array
        The drawing.
    """
    side = max(rgb.shape[:2])
    zoom = float(np.clip(side, _LEAST_SIDE_PX, _MOST_SIDE_PX)) / side
    canvas = rescale(rgb, zoom)
    for number, label, counted in zip(cells["cell"], cells["label"], cells["counted"], strict=True):
        colour = tuple(bytes.fromhex(COLOURS[label][1:]))
        outlines = _outlines(cell_mask, number, zoom)
        cv2.polylines(canvas, _outlines(nucleus_mask, number, zoom), True, _WHITE, 1, cv2.LINE_AA)
        cv2.polylines(canvas, outlines, True, colour, 2, cv2.LINE_AA)
        left, top, width, _ = cv2.boundingRect(np.concatenate(outlines))
        text = f"{number} {label.replace('_', ' ')}"
        _caption(canvas, text if counted else f"({text})", left + width // 2, top - 3, colour)
    bar_px, bottom = round(_SCALE_BAR_UM / pixel_size_um * zoom), canvas.shape[0] - 10
    cv2.rectangle(canvas, (10, bottom - 4), (10 + bar_px, bottom), _BLACK, cv2.FILLED)
    cv2.putText(canvas, f"{_SCALE_BAR_UM} um", (10, bottom - 9), _FONT, _FONT_SCALE, _BLACK, 1, cv2.LINE_AA)
    return canvas
