"""Print the model card's tables.

python benchmarks/model_card.py DATA PREDICTIONS [PART ...]

PREDICTIONS is the predictions.parquet that `smearflow build-network classifier` writes. Name parts to print only those.
"""

import common  # noqa: F401  # isort: skip

import sys
from pathlib import Path

import accuracy
import crowding
import overlaps
import robustness

if __name__ == "__main__":
    data, predictions, wanted = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    parts = {
        "out_of_fold": lambda _: accuracy.out_of_fold(predictions),
        "white_cells": accuracy.white_cells,
        "boxes": accuracy.boxed_things,
        "red_shapes": accuracy.red_shapes,
        "looks": robustness.looks,
        "sizes": robustness.sizes,
        "bounding_boxes": robustness.bounding_boxes,
        "crowding": crowding.main,
        "overlaps": overlaps.main,
    }
    for name in wanted or parts:
        parts[name](data)
