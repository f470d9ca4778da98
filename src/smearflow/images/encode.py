"""Pictures as bytes."""

import imagecodecs
import numpy as np

from smearflow.arrays import Rgb


def jpeg(rgb: Rgb, quality: int = 92) -> bytes:
    """An RGB picture as a JPEG file's content.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    quality : int
        From 1 to 100.

    Returns
    -------
    bytes

    Examples
    --------
    >>> imagecodecs.jpeg_decode(jpeg(np.zeros((20, 30, 3), np.uint8))).shape
    (20, 30, 3)
    """
    return bytes(imagecodecs.jpeg_encode(np.ascontiguousarray(rgb), level=quality))
