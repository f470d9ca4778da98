"""`smearflow.analyze_image` and `smearflow.measure`."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from smearflow.analysis import classifying, segmenting
from smearflow.arrays import Columns, Labels
from smearflow.cell_types import GROUP_OF
from smearflow.differential import counting
from smearflow.errors import ImageError
from smearflow.images import pixels
from smearflow.images.read import Picture, decode
from smearflow.networks import shipped
from smearflow.red_cells.rays import DIRECTIONS
from smearflow.scale import check_pixel_size
from smearflow.segmentation import maps

ImageLike = str | os.PathLike[str] | ArrayLike


class Result:
    """What one image holds. `x` and `y` are pixels of the upright image."""

    def __init__(self, outlined: segmenting.Segmented, cells: Columns) -> None:
        self._outlined = outlined
        self.cells = pd.DataFrame(cells, copy=False)
        self.cell_mask: Labels = outlined.cell_mask
        self.nucleus_mask: Labels = outlined.nucleus_mask
        self.pixel_size_um = 1 / outlined.px_per_um
        self.pixel_size_source = outlined.pixel_size_source

    @property
    def problem(self) -> str:
        """Why the image is unfit to be counted, or an empty string."""
        return self._outlined.problem

    @cached_property
    def red_cells(self) -> pd.DataFrame:
        return pd.DataFrame({name: values for name, values in self._outlined.red_cells.items() if values.ndim == 1})

    @cached_property
    def red_cell_outlines(self) -> Labels:
        """(red cells, 32, 2): the x and y of each outline's corners."""
        red = self._outlined.red_cells
        offsets = DIRECTIONS * red["radii_um"].astype(np.float32) / self.pixel_size_um
        return np.stack([red["x"][:, None] + offsets.real, red["y"][:, None] + offsets.imag], axis=-1)

    @cached_property
    def platelets(self) -> pd.DataFrame:
        return pd.DataFrame(self._outlined.platelets)


def _picture(image: ImageLike) -> Picture:
    is_path = isinstance(image, str | os.PathLike)
    try:
        return decode(Path(str(image)).read_bytes()) if is_path else Picture(pixels.as_rgb(np.asarray(image)))
    except (ImageError, OSError) as error:
        raise ImageError(f"{image if is_path else 'The array'}: {getattr(error, 'strerror', error)}") from error


def analyze_image(
    image: ImageLike, pixel_size_um: float | None = None, *, segmenter: str = "network", count: str = "auto"
) -> Result:
    """Find, outline and type the cells in an image file or an RGB array.

    Without `pixel_size_um` the file's metadata gives it, or else it is estimated. `count` is `central` for an
    analyser's picture of one cell, `all` for a field, or `auto` to tell the two apart.
    """
    check_pixel_size(pixel_size_um)
    counting.check(count)
    picture = _picture(image)
    outlined = segmenting.segment(picture, segmenter, pixel_size_um)
    found = outlined.cells
    types = classifying.classify_crops(classifying.crops(picture.rgb, found, outlined.px_per_um)).columns()
    cells = {name: found[name] for name in ("cell", "x", "y")} | {
        "label": types["label"],
        "group": np.array([GROUP_OF[label] for label in types["label"]], str),
        "confidence": types["confidence"],
        "p_blast": types["p_blast"],
        "counted": counting.counted(count, outlined.layout, found["central"], found["whole"]),
        "unfamiliar": types["unfamiliar"],
        "p_promyelocyte": types["p_promyelocyte"],
    }
    return Result(outlined, cells)


def measure(
    rgb: ImageLike,
    cell_mask: ArrayLike,
    nucleus_mask: ArrayLike,
    features: str = "standard",
    pixel_size_um: float | None = None,
) -> pd.DataFrame:
    """A row for each numbered cell of `cell_mask`: its `cell` number, then a column for each feature.

    `features` names sets or families, with commas between. Without `pixel_size_um` the scale is estimated from the
    image; `attrs` of the result says which size was used and where it came from.
    """
    from smearflow.features import masks, sets  # numba is slow to import, and `analyze_image` does without it

    check_pixel_size(pixel_size_um)
    chosen = sets.feature_set(features if isinstance(features, str) else ",".join(features))
    picture = _picture(rgb)
    cells = masks.as_labels(np.asarray(cell_mask), "cell mask", picture.rgb.shape[:2])
    nuclei = masks.as_labels(np.asarray(nucleus_mask), "nucleus mask", picture.rgb.shape[:2])
    masks.check_nuclei(cells, nuclei)
    size_um, source = picture.scale(pixel_size_um)
    size_um = size_um or 1 / maps.estimate(shipped.load(shipped.SEGMENTATION), picture.rgb).image_px_per_um
    numbers, values = masks.measure_cells(picture.rgb, masks.numbered(cells, 1 / size_um), nuclei, chosen, 1 / size_um)
    table = pd.DataFrame(values, columns=chosen.index, copy=False)
    table.insert(0, "cell", numbers)
    table.attrs = {"pixel_size_um": size_um, "pixel_size_source": source}
    return table
