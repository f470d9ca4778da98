import numpy as np
import pytest
from scipy import ndimage

from smearflow.segmentation import instances


@pytest.mark.parametrize("seed", range(20))
def test_boxes_are_scipys_even_for_objects_in_pieces_and_numbers_with_gaps(seed):
    rng = np.random.default_rng(seed)
    labels = np.zeros((40, 50), np.uint16)
    for _ in range(seed):
        y, x, height, width = rng.integers([0, 0, 1, 1], [40, 50, 6, 9])
        labels[y : y + height, x : x + width] = rng.integers(1, 9)
    expected = [(number, box) for number, box in enumerate(ndimage.find_objects(labels), 1) if box]
    assert list(instances.boxes(labels).items()) == expected
