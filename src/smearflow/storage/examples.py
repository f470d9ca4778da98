"""Read back what is trained on: the cell that each row of a label table speaks of, and people's corrections."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from smearflow.classification import columns
from smearflow.classification.methods import FINE_TUNE, Method
from smearflow.classification.sample_model import SampleCells
from smearflow.differential import counting
from smearflow.evaluation import matching
from smearflow.images import masks
from smearflow.storage import actions, batches, stitching
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.store import Store


@dataclass(frozen=True)
class Examples:
    """The tables are indexed by the rows of the label table, and lack those whose cell was not found."""

    inputs: pd.DataFrame  # what the method reads
    classifier_outputs: pd.DataFrame = field(default_factory=pd.DataFrame)  # the built-in embedding and probabilities
    crops: pd.Series = field(default_factory=pd.Series)
    outline_scores: pd.DataFrame = field(default_factory=pd.DataFrame)  # for all rows that have a mask
    refused: dict[str, str] = field(default_factory=dict)


def refused(images: pd.DataFrame) -> dict[str, str]:
    """By path: why those of some index rows that have no results have none."""
    without = images[images.outline_batch.isna()]
    return dict(zip(without.path, without.reason, strict=True))


def _classifier_outputs(directory: StoreDirectory, images: pd.DataFrame, chosen: np.ndarray) -> pd.DataFrame:
    stored = batches.gather(directory, "embeddings", images).take(chosen).to_pandas()
    embeddings, probabilities = (np.array(stored[name].tolist()) for name in ("embedding", "builtin_probabilities"))
    return columns.of_network(embeddings, probabilities)


def _labelled_cells(
    directory: StoreDirectory, labels: pd.DataFrame, images: pd.DataFrame, cells: pd.DataFrame
) -> tuple[np.ndarray, pd.DataFrame]:
    """The number of each row's cell, and the scores of the outlines that have a true mask."""
    of_whole_image = ((labels["mask"] == "") & labels.x.isna()).to_numpy()
    central = cells[cells.central].drop_duplicates("row").set_index("row").cell
    numbers = central.reindex(range(len(labels)), fill_value=0).to_numpy() * of_whole_image
    of_row, scores = cells.groupby("row").indices, {}
    for row in np.flatnonzero((numbers == 0) & images.outline_batch.notna().to_numpy()):
        label = labels.iloc[row]
        if label["mask"]:
            cell_mask, nucleus_mask = stitching.stitch(directory, images.iloc[[row]], None, None)
            true_cells, true_nuclei = masks.read_pair(label["mask"], None, cell_mask.shape)
            matched = matching.against_mask(cell_mask, nucleus_mask, true_cells, true_nuclei)
            numbers[row], scores[labels.index[row]] = matched
        else:
            numbers[row] = matching.labelled_cell(cells.iloc[of_row.get(row, [])], label)
    return numbers, pd.DataFrame.from_dict(scores, orient="index")


def read(directory: StoreDirectory, labels: pd.DataFrame, images: pd.DataFrame, method: Method) -> Examples:
    """A method's inputs for each row of `labels`. `images` has each one's index row, in the same order."""
    cells = batches.gather(directory, "outlines", images, ["cell", "whole", "central", "outline", "crop"]).to_pandas()
    numbers, outline_scores = _labelled_cells(directory, labels, images, cells)
    chosen = np.flatnonzero(cells.cell.to_numpy() == numbers[cells.row])
    index = labels.index[cells.row.iloc[chosen]]
    crops = cells.crop.iloc[chosen].set_axis(index)
    inputs = outputs = _classifier_outputs(directory, images, chosen).set_axis(index)
    if not method.from_builtin and len(chosen):
        features = batches.gather(directory, "features", images, ["cell", *method.measurements]).take(chosen)
        inputs = features.to_pandas()[method.measurements].set_axis(index)
        if method.estimator == FINE_TUNE:
            inputs = inputs.join(crops.rename(columns.CROP))
        if method.reads_embedding:
            inputs = inputs.join(outputs[columns.EMBEDDING])
    return Examples(inputs, outputs, crops, outline_scores, refused(images))


def counted_cells(directory: StoreDirectory, images: pd.DataFrame, sample: np.ndarray) -> tuple[SampleCells, pd.Series]:
    """The cells that count in some index rows, each with the `sample` of its row, and their crops."""
    cells = batches.gather(directory, "outlines", images, ["whole", "central", "crop"]).to_pandas()
    layout = images.layout.to_numpy()[cells.row]
    chosen = np.flatnonzero(counting.counted("auto", layout, cells.central.to_numpy(), cells.whole.to_numpy()))
    outputs = _classifier_outputs(directory, images, chosen)
    unfamiliar = batches.gather(directory, "types", images, ["unfamiliar"])["unfamiliar"].to_numpy()[chosen]
    embeddings = outputs[columns.EMBEDDING].to_numpy(np.float32)
    probabilities = outputs[columns.BUILTIN_PROBABILITIES].to_numpy(np.float32)
    of_sample = sample[cells.row.to_numpy()[chosen]]
    return SampleCells(of_sample, embeddings, probabilities, unfamiliar), cells.crop.iloc[chosen]


def corrected_cells(directory: StoreDirectory) -> pd.DataFrame:
    """People's corrections as a label table, with `content_hash`, `crop`, and `path` unless the image is a slide."""
    store = Store(directory)
    found = store.corrections()
    found = found.assign(label=found.own_class.fillna(found.label))
    found = found[~found.label.isin([actions.NOT_A_CELL, actions.OTHER])]
    files = store.images().query("status == 'ok' and kind == 'image'")[["image_id", "path"]]
    attributes = store.snapshot().attributes
    table = found.merge(files.drop_duplicates("image_id"), how="left").assign(
        sample=found.sample_id.to_numpy(),
        patient=[str(attributes.get(key, {}).get("patient", "")) for key in found.sample_id],
        split="",
        mask="",
    )
    return table[["path", "label", "sample", "patient", "split", "mask", "x", "y", "content_hash", columns.CROP]]
