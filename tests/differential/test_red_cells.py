import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smearflow.differential import red_cells
from smearflow.red_cells import SHAPES

NORMAL = "No red cell shape is raised."


def red_summary(estimated=False, **tallies):
    free = sum(value for name, value in tallies.items() if name[2:] in SHAPES)
    sizes = {"n_red_cells": free, "red_um_sum": 7.5 * free, "red_um2_sum": 56.5 * free}
    row = dict.fromkeys(red_cells.TALLIES, 0.0) | sizes | tallies
    return red_cells.summary(pd.DataFrame([row]), pd.Series([estimated])).iloc[0]


def test_figures_need_enough_cells_and_a_true_scale():
    assert red_summary(n_normal=150).filter(like="_pct").isna().all()
    assert np.isnan(red_summary(n_normal=800, n_schistocyte=2).red_schistocyte_pct)
    measured = red_summary(n_normal=1640, n_schistocyte=60, n_microcyte=300, n_platelets=100)
    assert (measured.red_schistocyte_pct, measured.platelets_per_1000_red, measured.red_diameter_um) == (3, 50, 7.5)
    assert measured.red_diameter_cv_pct == pytest.approx(100 * 0.5 / 7.5)
    estimated = red_summary(True, n_normal=1700, n_microcyte=300)
    assert estimated[["red_diameter_um", "red_microcyte_pct", "red_macrocyte_pct"]].isna().all()
    assert estimated.red_microcyte_grade == ""
    assert "scale was estimated" in estimated.red_findings
    assert "clump" in red_summary(n_normal=2000, n_platelets=60, n_clumped_platelets=30).red_findings


@pytest.mark.parametrize(
    ("shape", "found", "total", "grade", "words"),
    [
        ("schistocyte", 270, 900, "3+", "Raised: schistocytes, 30.0%"),
        ("schistocyte", 32, 2000, "2+", "moderate (2+)"),
        ("spherocyte", 28, 200, "2+", "Raised: spherocytes, 14.0%"),
        ("spherocyte", 30, 60, "3+", "too few to judge the other shapes"),
        ("microcyte", 300, 2000, "2+", "microcytes, 15.0%"),
        ("target_cell", 500, 2000, "3+", "target cells, 25.0%"),
    ],
)
def test_a_shape_is_reported_and_graded_whenever_its_interval_allows(shape, found, total, grade, words):
    row = red_summary(n_normal=total - found, **{f"n_{shape}": found})
    assert (row[f"red_{shape}_grade"], row[f"red_{shape}_pct"]) == (grade, pytest.approx(100 * found / total))
    assert words in row.red_findings
    assert NORMAL not in row.red_findings


@pytest.mark.parametrize(
    ("tallies", "words"),
    [
        ({}, "Only 0 red cells lie free, too few"),
        ({"n_normal": 150}, "too few to judge their shapes"),
        ({"n_normal": 900}, "too few to judge schistocytes"),
        ({"n_normal": 188, "n_spherocyte": 12}, "Possibly raised: spherocytes, 6.0%"),
        ({"n_normal": 4700, "n_spherocyte": 300}, "Possibly raised: spherocytes, 6.0%"),
        ({"n_normal": 2000}, NORMAL),
    ],
)
def test_too_few_never_reads_as_normal(tallies, words):
    assert words in red_summary(**tallies).red_findings


@given(st.sampled_from(SHAPES[1:]), st.integers(0, 3000), st.floats(0, 0.3))
def test_normal_is_said_only_of_many_cells_with_few_abnormal_ones(shape, total, share):
    found = round(share * total)
    if NORMAL in red_summary(n_normal=total - found, **{f"n_{shape}": found}).red_findings:
        assert total >= 1000
        assert found / total < (0.01 if shape == "schistocyte" else 0.11)
