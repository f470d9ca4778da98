"""Pictures as bytes."""

import imagecodecs
import numpy as np

from smearflow.arrays import Rgb


def jpeg(rgb: Rgb, quality: int = 92) -> bytes:
    return bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(rgb), level=quality))
