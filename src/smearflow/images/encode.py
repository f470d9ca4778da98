"""Pictures as bytes."""

import imagecodecs
import numpy as np

from smearflow.arrays import Rgb


def jpeg(rgb: Rgb, quality: int = 92) -> bytes:
    """An RGB picture as a JPEG file's content, at a quality from 1 to 100."""
    return bytes(imagecodecs.jpeg_encode(np.ascontiguousarray(rgb), level=quality))
