"""The colour of the bare glass, which is that of the lamp and the camera."""

import numpy as np

from smearflow.arrays import Array, Rgb


def glass_colour(rgb: Rgb) -> Array:
    """The median RGB of an image's brightest pixels.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array

    Returns
    -------
    (3,) array
        From 16 to 255.

    Examples
    --------
    >>> rgb = np.full((30, 30, 3), (240, 230, 220), np.uint8)
    >>> rgb[:15] = 90
    >>> glass_colour(rgb).tolist()
    [240.0, 230.0, 220.0]
    """
    pixels = rgb[::3, ::3].astype(np.float32).reshape(-1, 3)
    brightness = pixels @ np.ones(3, np.float32)
    rank = int(0.85 * (len(pixels) - 1))
    bright = np.sort(pixels[brightness >= np.partition(brightness, rank)[rank]], axis=0)
    colour: Array = (bright[len(bright) // 2] + bright[(len(bright) - 1) // 2]) / 2  # np.median takes twice as long
    return np.maximum(colour, 16)
