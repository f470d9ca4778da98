"""One image in memory: its `Result`, and `smearflow.measure`."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from smearflow.analysis import classifying, drawing, segmenting
from smearflow.analysis.segmenting import UsersSegmenter
from smearflow.arrays import Array, Columns, Labels, Rgb
from smearflow.cell_types import GROUP_OF
from smearflow.differential import counting
from smearflow.errors import InputError
from smearflow.images import read
from smearflow.images.encode import jpeg
from smearflow.images.masks import read_pair
from smearflow.images.read import ImageLike, Picture
from smearflow.networks import shipped
from smearflow.red_cells.rays import DIRECTIONS
from smearflow.scale import check_pixel_size
from smearflow.segmentation import maps

if TYPE_CHECKING:
    from smearflow.classification.model import Model


class Result:
    """What one image holds. Positions are pixels of the upright image. A notebook shows it as its `picture()`.

    Attributes
    ----------
    cell_mask, nucleus_mask : (height, width) array of int
        A pixel holds its cell's number, or 0.
    pixel_size_um : float
        The width of one pixel in µm.
    pixel_size_source : {"option", "metadata", "estimated"}
        Where that came from.
    """

    def __init__(self, rgb: Rgb, segmented: segmenting.Segmented, cells: Columns) -> None:
        self._rgb, self._segmented, self._columns = rgb, segmented, cells
        self.cell_mask: Labels = segmented.cell_mask
        self.nucleus_mask: Labels = segmented.nucleus_mask
        self.pixel_size_um = 1 / segmented.px_per_um
        self.pixel_size_source = segmented.pixel_size_source

    def __repr__(self) -> str:
        labels = ", ".join(f"{count} {label}" for label, count in self.cells.label.value_counts().items())
        problem = f"; {self.problem}" if self.problem else ""
        return f"<Result: {labels or 'no white cell'}; {self.pixel_size_um:.3g} µm per pixel{problem}>"

    def _repr_jpeg_(self) -> bytes:
        return jpeg(self.picture())

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each white cell.

        Its columns are `cell` (its number in the masks), `x`, `y`, `label`, `group`, `confidence`, `p_blast`,
        `counted`, `unfamiliar` and `p_promyelocyte`. With your own model also `custom_label` and `custom_confidence`.
        """
        return pd.DataFrame(self._columns, copy=False)

    @property
    def problem(self) -> str:
        """Why the image is unfit to be counted, or an empty string."""
        return self._segmented.problem

    @cached_property
    def red_cells(self) -> pd.DataFrame:
        """A row for each red cell, with its position, size and shape."""
        return pd.DataFrame({name: values for name, values in self._segmented.red_cells.items() if values.ndim == 1})

    @cached_property
    def red_cell_outlines(self) -> Array:
        """An array of shape (red cells, 32, 2): the x and y of each outline's corners."""
        red = self._segmented.red_cells
        offsets = DIRECTIONS * red["radii_um"].astype(np.float32) / self.pixel_size_um
        return np.stack([red["x"][:, None] + offsets.real, red["y"][:, None] + offsets.imag], axis=-1)

    @cached_property
    def platelets(self) -> pd.DataFrame:
        """A row for each platelet, with its position and size."""
        return pd.DataFrame(self._segmented.platelets)

    def picture(self) -> Rgb:
        """Draw the image with each white cell outlined and named.

        Returns
        -------
        (height, width, 3) uint8 array
            RGB, resized to between 500 and 1,200 pixels.

        Examples
        --------
        >>> import smearflow
        >>> smearflow.analyze_image("smears/p7/0.jpg", pixel_size_um=0.1).picture().shape[2]
        3
        """
        return drawing.annotated(self._rgb, self.cell_mask, self.nucleus_mask, self._columns, self.pixel_size_um)


def analyze_picture(
    picture: Picture,
    pixel_size_um: float | None = None,
    *,
    segmenter: str | UsersSegmenter = "network",
    count: str = "auto",
    model: Model | None = None,
    cell_mask: ImageLike | None = None,
    nucleus_mask: ImageLike | None = None,
) -> Result:
    """`smearflow.analyze_image`, for a picture that is decoded and a model that is loaded.

    Parameters
    ----------
    picture : Picture
        From `images.read.load`.
    pixel_size_um : float, optional
        The width of one pixel in µm. Without it, it comes from the picture's metadata or is estimated.
    segmenter, count, cell_mask, nucleus_mask
        As for `smearflow.analyze_image`.
    model : Model, optional
        A user's model. Default: the built-in one.

    Returns
    -------
    Result

    Examples
    --------
    >>> analyze_picture(read.load("smears/p7/1.jpg"), 0.1).cells.label.tolist()
    ['lymphocyte']
    """
    check_pixel_size(pixel_size_um)
    counting.check(count)
    if cell_mask is None:
        if nucleus_mask is not None:
            raise InputError("A nucleus_mask needs a cell_mask.")
        found = segmenting.segment(picture, segmenter, pixel_size_um)
    elif segmenter == "network":
        found, segmenter = segmenting.with_masks(picture, pixel_size_um, cell_mask, nucleus_mask), "masks"
    else:
        raise InputError("Give a cell_mask or a segmenter, not both.")
    crops = classifying.crops(picture.rgb, found.cells, found.px_per_um)
    classified = classifying.classify_crops(crops)
    if model is None:
        classes = classified.columns()
    else:
        from smearflow.analysis import custom  # scikit-learn is slow to import

        masks = found.cell_mask, found.nucleus_mask
        image = custom.AnalysedImage(picture.rgb, *masks, found.px_per_um, str(segmenter), crops, classified)
        classes, _ = custom.classify_cells(model, image)
    cells = {
        "cell": found.cells["cell"],
        "x": found.cells["x"],
        "y": found.cells["y"],
        "label": classes["label"],
        "group": np.array([GROUP_OF[label] for label in classes["label"]], str),
        "confidence": classes["confidence"],
        "p_blast": classes["p_blast"],
        "counted": counting.counted(count, found.layout, found.cells["central"], found.cells["whole"]),
        "unfamiliar": classes["unfamiliar"],
        "p_promyelocyte": classes["p_promyelocyte"],
    }
    if model is not None:
        cells |= {name: classes[name] for name in ("custom_label", "custom_confidence")}
    return Result(picture.rgb, found, cells)


def measure(
    rgb: ImageLike,
    cell_mask: ImageLike,
    nucleus_mask: ImageLike | None = None,
    features: str = "standard",
    pixel_size_um: float | None = None,
) -> pd.DataFrame:
    """Measure the size, shape, colour and texture of the cells in masks, whoever made them.

    Parameters
    ----------
    rgb : path or (height, width, 3) array
        The image.
    cell_mask : path or (height, width) array
        A number for each cell, or a binary mask. Given alone, it may instead mark background, cytoplasm and nucleus.
    nucleus_mask : path or (height, width) array, optional
        A nucleus belongs to the cell that it lies in, whatever its number.
    features : str
        "standard", "full", families, or your own as "package.module:callable", with commas between.
    pixel_size_um : float, optional
        The width of one pixel in µm. Without it, it comes from the file's metadata or is estimated.

    Returns
    -------
    DataFrame
        A row for each cell: its `cell` number, then a column for each feature. Its `attrs` hold the `pixel_size_um`
        that was used, and the `pixel_size_source`.

    Examples
    --------
    >>> import numpy as np, smearflow
    >>> radius_px = np.hypot(*(np.indices((200, 200)) - 100))
    >>> rgb = np.full((200, 200, 3), 200, np.uint8)
    >>> table = smearflow.measure(rgb, radius_px < 60, radius_px < 40, "shape", pixel_size_um=0.1)
    >>> round(table.cell_area_um2[0])  # a disc of radius 6 µm
    113
    """
    from smearflow.features import masks, sets  # numba is slow to import, and `analyze_image` does without it

    check_pixel_size(pixel_size_um)
    chosen = sets.feature_set(features if isinstance(features, str) else ",".join(features))
    picture = read.load(rgb, brighten=False)
    cells, nuclei = read_pair(cell_mask, nucleus_mask, picture.rgb.shape[:2])
    masks.check_nuclei(cells, nuclei)
    size_um, source = picture.scale(pixel_size_um)
    size_um = size_um or 1 / maps.estimate(shipped.load(shipped.SEGMENTATION), picture.rgb).image_px_per_um
    numbers, values = masks.measure_cells(picture.rgb, masks.numbered(cells, 1 / size_um), nuclei, chosen, 1 / size_um)
    table = pd.DataFrame(np.column_stack([numbers, values]), columns=chosen.index_with_cell, copy=False)
    table.isetitem(0, numbers)  # as integers
    table.attrs = {"pixel_size_um": size_um, "pixel_size_source": source}
    return table
