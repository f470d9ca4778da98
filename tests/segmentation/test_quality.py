"""What a picture gives does not hang on its exposure, and an unfit one says why."""

import numpy as np
import pandas as pd
import pytest
from drawing import field, single

import smearflow
from smearflow.images.read import load
from smearflow.networks.shipped import MAPS, NUCLEUS, WHITE
from smearflow.segmentation import quality
from smearflow.segmentation.maps import Maps

SWAPPED = "red and blue channels swapped"


@pytest.mark.parametrize(("glass", "dtype"), [(17_000, np.uint16), (1100, np.uint16), (66, np.uint8)])
def test_a_dim_field_gives_its_cell(glass, dtype):
    result = smearflow.analyze_image((field("blast").rgb * (glass / 255)).astype(dtype))
    assert (len(result.cells), result.problem) == (1, "")


def test_a_picture_with_too_little_light_says_so():
    assert smearflow.analyze_image(field("blast").rgb // 32).problem == "too dark"


@pytest.mark.parametrize("surround", [0, 128, 255])
def test_a_cell_that_was_cut_out_is_a_smear(surround):
    drawn = single("lymphocyte")
    logits = np.full((len(MAPS), *drawn.cell_mask.shape), -9, np.float32)
    logits[WHITE][drawn.cell_mask > 0] = logits[NUCLEUS][drawn.nucleus_mask > 0] = 9
    rgb = np.where(drawn.cell_mask[..., None] > 0, drawn.rgb, surround).astype(np.uint8)
    assert not quality.is_other_picture(Maps(rgb, logits, 10, 10, 1))


def test_swapped_channels_are_noticed_in_real_fields_and_only_then(data):
    paths = pd.read_csv(data / "erbil" / "labels.csv").query("split == 'val'").path.sample(15, random_state=0)
    fields = [load(data / "erbil" / path).rgb for path in paths]
    assert not any(smearflow.analyze_image(rgb).problem == SWAPPED for rgb in fields)
    assert sum(smearflow.analyze_image(rgb[..., ::-1]).problem == SWAPPED for rgb in fields) >= 13
