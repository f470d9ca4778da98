"""`smearflow.analyze_image`: the whole pipeline for one image, with no server, cluster or store."""

import os

from smearflow.analysis.api import Result, analyze_picture
from smearflow.analysis.segmenting import UsersSegmenter
from smearflow.classification import builtin
from smearflow.images import read
from smearflow.images.read import ImageLike


def analyze_image(
    image: ImageLike,
    pixel_size_um: float | None = None,
    *,
    segmenter: str | UsersSegmenter = "network",
    count: str = "auto",
    model: str | None = None,
    store: str | os.PathLike[str] | None = None,
    cell_mask: ImageLike | None = None,
    nucleus_mask: ImageLike | None = None,
) -> Result:
    """Find, outline and classify the cells in one image.

    Parameters
    ----------
    image : path or (height, width, 3) array
        An image file, or RGB pixels.
    pixel_size_um : float, optional
        The width of one pixel in µm. Without it, it comes from the file's metadata or is estimated.
    segmenter : str or callable
        "network", a published method, or your own function, as itself or as "package.module:callable".
    count : {"auto", "central", "all"}
        Which cells are `counted`: the central one of an analyser's picture, every whole one of a field, or whichever
        the image looks like.
    model : str, optional
        A model that `train` registered. The default is the built-in one.
    store : path, optional
        The store in which `model` was trained. It is not needed with MLFLOW_TRACKING_URI.
    cell_mask, nucleus_mask : path or (height, width) array, optional
        Ready masks, in place of a segmenter. Nuclei that are not given are found by the network.

    Returns
    -------
    Result
        The cells, their masks, the red cells and the platelets.

    Raises
    ------
    ImageError
        If the image cannot be read. The message names the file and the cause.

    Examples
    --------
    >>> import numpy as np, smearflow
    >>> from smearflow.simulator import smear
    >>> drawn = smear.single_cell(np.random.default_rng(0), "eosinophil")
    >>> result = smearflow.analyze_image(drawn.rgb, pixel_size_um=0.1)
    >>> result.cells[["cell", "counted"]].to_dict("records")
    [{'cell': 1, 'counted': True}]
    >>> result.cell_mask.shape == drawn.rgb.shape[:2]
    True
    """
    loaded = None
    if model not in (None, builtin.NAME):
        from smearflow.tracking import registry  # MLflow is slow to import

        loaded = registry.load(store, model)
    return analyze_picture(
        read.load(image),
        pixel_size_um,
        segmenter=segmenter,
        count=count,
        model=loaded,
        cell_mask=cell_mask,
        nucleus_mask=nucleus_mask,
    )
