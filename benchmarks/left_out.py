"""Score a typing network on a laboratory that it never saw, and adapt it with a few of that laboratory's cells.

smearflow build-network typer DATA --out left-out --leave-out erbil
python benchmarks/left_out.py DATA left-out/classifier.onnx erbil
"""

import common  # isort: skip

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from robustness import restyler

from smearflow.analysis import classifying, segmenting
from smearflow.cell_types import GROUP_OF
from smearflow.classification import columns
from smearflow.classification.adapt import Adapt, BuiltIn
from smearflow.images.read import Picture
from smearflow.networks import shipped
from smearflow.segmentation.instances import most_under

DRAWS = 10


def inputs_of(folder, table, change=lambda rgb: rgb):
    """The network's output for the labelled cell of each image in which it is found."""
    crops = {}
    for row in table.to_dict("records"):
        picture = Picture(change(np.asarray(Image.open(folder / row["path"]))))
        found = segmenting.segment(picture)
        chosen = found.cells["central"]
        if "mask" in row:
            chosen = found.cells["cell"] == most_under(
                found.cell_mask, np.asarray(Image.open(folder / row["mask"])) > 0
            )
        if chosen.any():
            crops[row["path"]] = classifying.crops(picture.rgb, found.cells, found.px_per_um)[chosen.argmax()]
    typed = classifying.classify_crops(np.array(list(crops.values())))
    return columns.of_network(typed.embeddings, typed.probabilities).set_axis(list(crops))


def main(data, lab):
    table = pd.read_csv(data / lab / "labels.csv").set_index("path", drop=False)
    blasts = pd.read_csv(data / "hopkins" / "labels.csv").query("split == 'val' and label == 'blast'")
    inputs, blasts = inputs_of(data / lab, table), inputs_of(data / "hopkins", blasts, restyler(data, lab))
    train, val = table[table.index.isin(inputs.index) & (table.split == "train")], table[table.split == "val"]

    def accuracy(estimator, rows):
        said = pd.Series(estimator.predict(inputs), inputs.index).reindex(rows.index)
        return 100 * (said.replace(GROUP_OF) == rows.label.replace(GROUP_OF)).mean()

    print(f"On all {len(table)} images of {lab}: {accuracy(BuiltIn(), table):.1f}%.")
    common.header(
        "cells per type, at most", f"accuracy on {lab} val, %", f"hopkins's blasts in {lab}'s look recalled, %"
    )
    for count in (0, 5, 10, 50):
        draws = [train.sample(frac=1, random_state=seed).groupby("label").head(count) for seed in range(DRAWS)]
        models = (
            [Adapt().fit(inputs.loc[cells.index], cells.label.to_numpy(str)) for cells in draws]
            if count
            else [BuiltIn()]
        )
        recall = np.mean([100 * (model.predict(blasts) == "blast").mean() for model in models])
        common.row(count, float(np.mean([accuracy(model, val) for model in models])), float(recall))


if __name__ == "__main__":
    shipped.CLASSIFIER = Path(sys.argv[2])
    main(Path(sys.argv[1]), sys.argv[3])
