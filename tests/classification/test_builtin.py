import numpy as np
from drawing import single

from smearflow.classification import builtin


def test_a_cells_answer_does_not_depend_on_the_cells_that_are_classified_with_it():
    crops = np.stack([builtin.crop(single(label).rgb, 180, 180, 10) for label in ("blast", "eosinophil", "lymphocyte")])
    crops[1] //= 3
    network, _ = builtin.load()
    logits, embeddings = builtin.raw_outputs(network, crops)
    for index, crop in enumerate(crops):
        alone = builtin.raw_outputs(network, crop[None])
        assert np.array_equal(alone[0][0], logits[index])
        assert np.array_equal(alone[1][0], embeddings[index])
