"""The colour of the bare glass, which is that of the lamp and the camera."""

import cv2
import numpy as np

from smearflow.arrays import Array, Rgb

USUAL_GLASS = np.array([250.0, 232.0, 215.0])


def glass_colour(rgb: Rgb) -> Array:
    pixels = rgb[::3, ::3].astype(np.float32).reshape(-1, 3)
    brightness = pixels @ np.ones(3, np.float32)
    rank = int(0.85 * (len(pixels) - 1))
    bright = np.sort(pixels[brightness >= np.partition(brightness, rank)[rank]], axis=0)
    colour: Array = (bright[len(bright) // 2] + bright[(len(bright) - 1) // 2]) / 2  # np.median takes twice as long
    return np.maximum(colour, 16)


def white_balanced(rgb: Rgb) -> Rgb:
    """As if on the glass of most training images, so that neither a colour cast nor dim light changes an answer."""
    return cv2.transform(rgb, np.diag(USUAL_GLASS / glass_colour(rgb)))
