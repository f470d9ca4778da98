"""Neighbours and dirt, added to real pictures as `benchmarks/crowding.py` does."""

import crowding
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

from smearflow.segmentation import instances


@pytest.fixture(autouse=True)
def few(monkeypatch):
    monkeypatch.setattr(crowding, "MOST", 30)


@given(st.floats(0.1, 0.58), st.floats(0.75, 0.95))
def test_two_cores_part_however_high_the_saddle_and_a_faint_third_keeps_its_own(saddle, peak):
    along = np.interp(np.arange(160), [0, 25, 50, 75, 105, 130, 159], [0.05, peak, saddle, peak, 0.05, 0.5, 0.05])
    core = logit(np.tile(along, (30, 1)))
    labels = instances.separate(np.ones_like(core), core, instances.WHITE_CELLS, 4)
    assert sorted(labels[15, [25, 75, 130]]) == [1, 2, 3] == list(np.unique(labels))


@pytest.mark.parametrize(("label", "least_right"), [("blast", 0.7), ("lymphocyte", 0.7)])
def test_a_real_cell_among_three_others_comes_apart_and_keeps_its_type(data, label, least_right):
    apart, right = crowding.in_crowds(crowding.cells(data, "val", "hopkins", label), 3, 2.0)
    assert np.mean(apart) >= 0.9
    assert np.mean(right) >= least_right


def test_deposits_clumps_and_scale_bars_are_no_cells(data):
    pool = crowding.cells(data, "val", "hopkins")
    for name, add in crowding.additions(data, "val").items():
        invented, lost = crowding.with_dirt(pool, add)
        assert sum(invented) <= 2, name
        assert not any(lost), name
