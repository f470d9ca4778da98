"""Names for the arrays that the science passes around."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Rgb = Array  # (height, width, 3), uint8
Labels = Array  # (height, width), integers; 0 is background
Mask = Array  # (height, width), bool
Columns = dict[str, Array]  # a light table: arrays of one length
Box = tuple[slice, slice]  # rows and columns
