"""The papers' segmenters, on the kind of picture that they were made for."""

from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from drawing import single
from PIL import Image

from smearflow.images.read import load

NAMES = ["contour", "threshold", "spatial_fuzzy", "salp_fuzzy"]


def dice(name, rgb, cell, nucleus, px_per_um):
    """Of the cell that covers most of the true one, and of its nucleus."""
    segment = import_module(f"smearflow.segmentation.{name}").segment
    masks = segment(rgb, SimpleNamespace(image_px_per_um=px_per_um))
    number = np.bincount(masks[0][cell], minlength=2)[1:].argmax() + 1
    return [
        2 * (true & (own == number)).sum() / (true.sum() + (own == number).sum())
        for own, true in zip(masks, (cell, nucleus), strict=True)
    ]


@pytest.mark.parametrize("name", NAMES)
def test_a_drawn_cell_is_found_without_its_red_neighbours(name):
    drawn = single("blast")
    assert min(dice(name, drawn.rgb, drawn.cell_mask > 0, drawn.nucleus_mask > 0, 10)) > 0.85


@pytest.mark.parametrize("name", NAMES)
def test_a_blank_picture_has_no_cell(name):
    segment = import_module(f"smearflow.segmentation.{name}").segment
    assert not segment(np.full((90, 90, 3), 230, np.uint8), SimpleNamespace(image_px_per_um=10))[0].any()


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_analysers_cells_reach_the_stated_dice(data, name):
    folder, scores = data / "cellavision_blog", []
    for row in pd.read_csv(folder / "labels.csv").itertuples():
        truth = np.asarray(Image.open(folder / row.mask))
        scores.append(dice(name, load(folder / row.path).rgb, truth > 0, truth == 2, 12))
    assert (np.mean(scores, axis=0) > (0.90, 0.94)).all()
