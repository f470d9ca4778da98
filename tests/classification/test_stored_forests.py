from pathlib import Path

import pandas as pd
import pytest

from smearflow.classification import model, stored_forests


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_forest_that_the_release_stored_gives_the_probabilities_that_it_gave_there():
    content = (Path(__file__).parents[1] / "support" / "released_forest.skops").read_bytes()
    forest = stored_forests.load(content, model.own_types(content, users_estimator=False))
    values = [[0, 0], [1, -0.9], [-0.4, 0.5], [2, 2], [-2, -2], [0.3, -0.6]]
    cells = pd.DataFrame(values, columns=["cell_area_um2", "nucleus_area_um2"])
    assert forest.predict_proba(cells)[:, 0] == pytest.approx([2 / 3, 0, 2 / 3, 1, 1 / 3, 2 / 3])
