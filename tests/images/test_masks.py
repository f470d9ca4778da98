"""However a mask was saved, it gives the same cells."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from smearflow.errors import InputError
from smearflow.features.masks import numbered
from smearflow.images.masks import read_pair

SHAPE = (200, 300)
Y, X = np.indices(SHAPE)
DISTANCES = np.stack([np.hypot(X - x, Y - y) for x, y in ((50, 50), (150, 60), (240, 140), (90, 150))])
CELLS = np.where(DISTANCES.min(axis=0) < 35, DISTANCES.argmin(axis=0) + 1, 0).astype(np.uint8)
NUCLEI = DISTANCES.min(axis=0) < 20
BINARY, THREE = (CELLS > 0).astype(np.uint8), (CELLS > 0).astype(np.uint8) + NUCLEI
COLOURS = np.array([(0, 0, 0), (200, 0, 0), (0, 160, 0), (40, 40, 255), (255, 255, 0)], np.uint8)


def levels(*values):
    return np.array(values, np.uint8)


def in_palette(values):
    image = Image.fromarray(values)
    image.putpalette(COLOURS.tobytes())
    return image


FORMS = {
    "binary.png": BINARY > 0,
    "binary.jpg": BINARY * 255,
    "binary in colour.jpg": levels((0, 0, 0), (255, 0, 0))[BINARY],
    "inverted.jpg": 255 - BINARY * 255,
    "inverted.png": 255 - BINARY * 255,
    "other values.png": levels(30, 200)[BINARY],
    "ilastik.png": levels(2, 1)[BINARY],
    "deep.png": BINARY.astype(np.uint16) * 65535,
    "grey as rgb.png": np.dstack([CELLS] * 3),
    "smoothed.png": ndimage.gaussian_filter(BINARY * 255, 1),
    "colours.png": COLOURS[CELLS],
    "colours.jpg": COLOURS[CELLS],
    "colours on white.png": np.where(BINARY[..., None], COLOURS[CELLS], 255).astype(np.uint8),
    "one colour.png": COLOURS[BINARY],
    "opacity.png": np.dstack([np.full((*SHAPE, 3), 255, np.uint8), BINARY * 255]),
    "palette.png": in_palette(CELLS),
    "float.tif": CELLS.astype(np.float32),
    "three.png": THREE,
    "three in grey.jpg": levels(0, 128, 255)[THREE],
    "three with dark nuclei.png": levels(255, 128, 0)[THREE],
    "three in colour.png": COLOURS[THREE],
}


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_four_cells(tmp_path, name, as_array):
    form, path = FORMS[name], tmp_path / name
    (Image.fromarray(form) if isinstance(form, np.ndarray) else form).save(path)
    cells, nuclei = read_pair(np.asarray(Image.open(path)) if as_array else path, None, SHAPE)
    cells = numbered(cells, 5)
    assert len(np.unique(cells)) == 5
    assert ((cells > 0) != BINARY).sum() < 0.03 * BINARY.sum()
    assert ((nuclei > 0) != (NUCLEI if "three" in name else False)).sum() < 0.03 * NUCLEI.sum()


def test_numbered_cells_keep_their_numbers_even_if_they_touch_or_are_tiny(tmp_path):
    mask = np.zeros((40, 40), np.uint8)
    mask[2:20, 2:20], mask[2:20, 20:38] = 1, 2
    assert np.array_equal(read_pair(mask, None, mask.shape)[0], mask)
    mask[30, 2:38:2] = np.arange(10, 28)
    tifffile.imwrite(tmp_path / "mask.tif", mask)
    assert np.array_equal(read_pair(tmp_path / "mask.tif", None, mask.shape)[0], mask)


def test_one_file_may_stand_for_both_masks():
    cells, nuclei = read_pair(THREE, THREE, SHAPE)
    assert np.array_equal(cells, BINARY)
    assert np.array_equal(nuclei, NUCLEI)


def test_a_mask_that_cannot_be_used_is_refused_with_the_cause(tmp_path):
    Image.fromarray(CELLS * 3).save(tmp_path / "numbers.jpg")
    for mask, cause in (
        (tmp_path / "numbers.jpg", "JPEG.*Save it as PNG"),
        (tmp_path / "none.png", r"cell mask .*none\.png: No such file"),
        (CELLS[1:], "of one size"),
        (CELLS / 3, "whole number"),
    ):
        with pytest.raises(InputError, match=cause):
            read_pair(mask, None, SHAPE)
