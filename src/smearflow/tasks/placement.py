"""Where the picture that is analysed lies in its file. Only a slide's region is shifted, shrunk or given a margin."""

from dataclasses import dataclass

import numpy as np

from smearflow.arrays import Array, Columns
from smearflow.images import regions
from smearflow.storage.sources import Source

_AXES = {"x": 0, "y": 1, "crop_x": 0, "crop_y": 1}


@dataclass(frozen=True)
class Placement:
    """Converts between the picture's pixels and cell numbers, and the file's."""

    region: int = 0
    origin: tuple[float, float] = (0.0, 0.0)  # the x and y, in the file, of the picture's first pixel
    step: int = 1  # the file's pixels in one of the picture's
    own: regions.Window | None = None  # a region without its margin

    @classmethod
    def of(cls, source: Source) -> Placement:
        """The placement of a whole image, or of a region."""
        if not source["region"]:
            return cls()
        window, step = regions.read_window(source)
        half = (step - 1) / 2
        return cls(source["region"], (window.left + half, window.top + half), step, regions.own_window(source))

    def in_file(self, table: Columns) -> Columns:
        """The table, with its positions in the file's pixels."""
        return table | {name: table[name] * self.step + self.origin[_AXES[name]] for name in _AXES if name in table}

    def in_picture(self, table: Columns) -> Columns:
        """A stored table of cells, with its positions and numbers as in the picture and its masks."""
        positions = {name: (table[name] - self.origin[axis]) / self.step for name, axis in _AXES.items()}
        return table | positions | {"cell": table["cell"] - self.numbers(np.zeros(1, np.int32))}

    def numbers(self, in_picture: Array) -> Array:
        """Cell numbers that are unique in the file."""
        return regions.cell_numbers(self.region, in_picture)

    def owns(self, table: Columns, slack_px: int = 0) -> Array:
        """Which rows lie in the region itself, or within `slack_px` of the file's pixels of it."""
        if self.own is None:
            return np.ones(len(table["x"]), bool)
        placed = self.in_file(table)
        return self.own.grown(slack_px).holds(placed["x"], placed["y"])
