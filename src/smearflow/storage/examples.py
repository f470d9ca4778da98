"""Read back, for each row of a label table, the cell that its label speaks of."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage

from smearflow.classification import columns
from smearflow.classification.methods import FINE_TUNE, Method
from smearflow.errors import InputError
from smearflow.evaluation import metrics
from smearflow.paths import open_path
from smearflow.segmentation.instances import most_under
from smearflow.storage import batches, corrections, stitching
from smearflow.storage.directory import StoreDirectory

_LEAST_MARKED_PX = 200


@dataclass(frozen=True)
class Examples:
    """All are indexed by the rows of the label table. The first two lack the rows whose cell was not found."""

    inputs: pd.DataFrame
    crops: pd.Series
    outline_scores: pd.DataFrame  # for the rows that have a mask
    refused: dict[str, str]


def _against_mask(directory: StoreDirectory, image: pd.DataFrame, path: str) -> tuple[int, dict[str, float]]:
    """The cell under a mask of 1 for cytoplasm or cell and 2 for nucleus, and how well the outlines agree."""
    cells, nuclei = stitching.stitch(directory, image, None, None)
    try:
        with open_path(path).open("rb") as file:
            truth = np.asarray(Image.open(file))
    except OSError as error:
        raise InputError(f"Could not read the mask {path}: {error}.") from error
    if truth.shape != cells.shape or not truth.any():
        raise InputError(f"The mask {path} must have one channel, mark a cell, and be of its image's size.")
    regions, count = ndimage.label(truth)
    marked = [
        most_under(cells, region) for n in range(1, count + 1) if (region := regions == n).sum() > _LEAST_MARKED_PX
    ]
    parts = {"cell": (cells, truth > 0)} | ({"nucleus": (nuclei, truth == 2)} if truth.max() == 2 else {})
    scores = {
        f"{part}_{name}": value
        for part, (own, true) in parts.items()
        for name, value in metrics.of_outline(np.isin(own, marked) & (own > 0), true).items()
    }
    return most_under(cells, truth > 0), scores


def _spoken_of(cells: pd.DataFrame, x: float, y: float) -> int:
    """The cell at the label's point; without one, the central cell, or else the only whole one."""
    if np.isfinite(x + y):
        chosen = cells.loc[[corrections.holds(outline, x, y) for outline in cells.outline]]
    else:
        chosen = (
            cells[cells.central] if cells.central.any() else cells[cells.whole] if cells.whole.sum() == 1 else cells[:0]
        )
    return int(chosen.cell.iloc[0]) if len(chosen) else 0


def read(directory: StoreDirectory, labels: pd.DataFrame, images: pd.DataFrame, method: Method) -> Examples:
    """`images` has the index row of each row of `labels`, in the same order."""
    cells = batches.gather(directory, "outlines", images, ["cell", "whole", "central", "outline", "crop"]).to_pandas()
    plain = (labels["mask"] == "") & labels.x.isna()
    numbers = cells[cells.central].set_index("row").cell.reindex(range(len(labels))).where(plain.to_numpy())
    of_row, scores = cells.groupby("row").indices, {}
    for row in np.flatnonzero(numbers.isna() & images.outline_batch.notna().to_numpy()):
        if mask := labels["mask"].iloc[row]:
            numbers[row], scores[labels.index[row]] = _against_mask(directory, images.iloc[[row]], mask)
        else:
            numbers[row] = _spoken_of(cells.iloc[of_row.get(row, [])], labels.x.iloc[row], labels.y.iloc[row])
    chosen = (cells.cell.to_numpy() == numbers.to_numpy()[cells.row]).nonzero()[0]
    index = labels.index[cells.row.iloc[chosen]]
    crops = cells.crop.iloc[chosen].set_axis(index)
    if method.on_embedding:
        stored = batches.gather(directory, "embeddings", images).take(chosen).to_pandas()
        inputs = columns.of_network(
            np.array(stored.embedding.tolist()), np.array(stored.builtin_probabilities.tolist())
        ).set_axis(index)
    elif len(chosen):
        inputs = batches.gather(directory, "features", images, ["cell", *method.measurements]).take(chosen).to_pandas()
        inputs = inputs[method.measurements].set_axis(index)
        inputs = inputs.assign(**{columns.CROP: crops}) if method.estimator == FINE_TUNE else inputs
    else:
        inputs = pd.DataFrame(index=index)
    refused = images[images.outline_batch.isna()]
    return Examples(
        inputs,
        crops,
        pd.DataFrame.from_dict(scores, orient="index"),
        dict(zip(refused.path, refused.reason, strict=True)),
    )
