import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from smearflow.differential import counts, red_cells, screen
from smearflow.differential.intervals import exact_interval
from smearflow.red_cells import SHAPES

HEALTHY = {"segmented_neutrophil": 120, "lymphocyte": 60, "monocyte": 14, "eosinophil": 6}
CLEAN = {
    "n_images": 200,
    "n_pending": 0,
    "n_unfit_images": 0,
    "n_unfit_cells": 0,
    "image_problems": "",
    "n_confirmed_blast": 0,
}


def counted(types, p_blast=None, p_promyelocyte=None, unfamiliar=0):
    labels = np.repeat(list(types), list(types.values()))
    cells = pd.DataFrame({"label": labels, "sample_id": "s", "counted": True, "corrected_by": None})
    cells["unfamiliar"] = cells.index < unfamiliar
    cells["p_blast"] = cells.label.map({"blast": 0.7} | (p_blast or {})).fillna(0)
    cells["p_promyelocyte"] = cells.label.map({"promyelocyte": 0.7} | (p_promyelocyte or {})).fillna(0)
    return counts.differential(cells, pd.Index(["s"])).to_dict("records")[0] | CLEAN


def test_the_intervals_are_those_of_the_design():
    assert exact_interval(0, 200) == pytest.approx((0.0, 0.0183), abs=1e-4)
    assert exact_interval(5, 100) == pytest.approx((0.0164, 0.1128), abs=1e-4)
    assert exact_interval(0, 0) == (0, 1)


@given(st.integers(1, 3000), st.floats(0, 1))
def test_the_interval_is_scipys(total, share):
    hits = round(share * total)
    assert exact_interval(hits, total) == pytest.approx(tuple(binomtest(hits, total).proportion_ci()), abs=1e-8)


def test_erythroblasts_smudges_and_platelets_are_outside_the_denominator():
    row = counted(HEALTHY | {"erythroblast": 4, "smudge": 10, "platelet": 7})
    assert (row["n_counted"], row["neutrophil_pct"], row["erythroblast_per_100"], row["smudge_per_100"]) == (
        200,
        60,
        2,
        5,
    )


@pytest.mark.parametrize(
    ("sample", "verdict", "words"),
    [
        (counted(HEALTHY), "not_flagged", "up to 1.8%"),
        (counted(HEALTHY | {"blast": 2}), "not_flagged", "does not exclude leukaemia"),
        (counted({"blast": 15, "lymphocyte": 15}), "flagged", "15 of 30"),
        (counted(HEALTHY | {"blast": 60}), "flagged", "classical mark"),
        (counted(HEALTHY | {"promyelocyte": 12}), "flagged", "promyelocytic"),
        (counted(HEALTHY | {"blast": 5}, {"blast": 0.95}), "flagged", "5 of 205 white cells are almost surely"),
        (counted(HEALTHY | {"blast": 3}, {"blast": 0.95}), "not_flagged", "up to"),
        (counted(HEALTHY | {"blast": 5}, {"blast": 0.91}), "not_flagged", "up to"),
        (counted(HEALTHY | {"blast": 9}, {"blast": 0.91}), "flagged", "almost surely"),
        (counted(HEALTHY, p_promyelocyte={"monocyte": 0.4}), "flagged", "a score of 11 in 200"),
        (counted(HEALTHY, p_promyelocyte={"lymphocyte": 0.1}), "not_flagged", "up to"),
        (counted(HEALTHY | {"blast": 9}, {"blast": 0.2}), "not_flagged", "up to"),
        (counted(HEALTHY | {"lymphocyte": 500}), "flagged", "excess of lymphocytes"),
        (counted(HEALTHY | {"monocyte": 70}), "flagged", "excess of monocytes"),
        (counted(HEALTHY | {"smudge": 120}), "flagged", "excess of smudge cells"),
        (counted(HEALTHY | {"erythroblast": 25}), "flagged", "excess of erythroblasts"),
        (counted(HEALTHY | {"myelocyte": 25}), "flagged", "excess of immature granulocytes"),
        (counted(HEALTHY) | {"n_confirmed_blast": 1}, "flagged", "confirmed 1 blast"),
        (counted({"segmented_neutrophil": 70, "lymphocyte": 29}), "inconclusive", "Only 99"),
        (counted({"platelet": 1}), "inconclusive", "Only 0"),
        (counted(HEALTHY, unfamiliar=80), "inconclusive", "unlike"),
        (counted(HEALTHY) | {"n_pending": 3}, "inconclusive", "not analysed yet"),
        (
            counted(HEALTHY) | {"n_unfit_images": 150, "n_unfit_cells": 150, "image_problems": "out of focus"},
            "inconclusive",
            "out of focus",
        ),
    ],
)
def test_the_screen_gives_its_reasons(sample, verdict, words):
    found, reasons = screen.screen(sample)
    assert found == verdict
    assert words in reasons


def test_a_persons_label_overrules_the_probabilities():
    cells = pd.DataFrame({"label": ["monocyte", "blast"], "p_blast": [0.95, 0.0], "p_promyelocyte": 0.0})
    evidence = screen.evidence(cells.assign(corrected_by="reviewer"))
    assert [values.tolist() for values in evidence.values()] == [[0, 1], [0, 1]]


def red_summary(estimated=False, **tallies):
    free = sum(value for name, value in tallies.items() if name[2:] in SHAPES)
    row = (
        dict.fromkeys(red_cells.TALLIES, 0.0)
        | {"n_red_cells": free, "red_um_sum": 7.5 * free, "red_um2_sum": 56.5 * free}
        | tallies
    )
    return red_cells.summary(pd.DataFrame([row]), pd.Series([estimated])).iloc[0]


def test_red_cell_figures_need_enough_cells_and_a_true_scale():
    assert red_summary(n_normal=150).filter(like="_pct").isna().all()
    assert np.isnan(red_summary(n_normal=800, n_schistocyte=50).red_schistocyte_pct)
    measured = red_summary(n_normal=1640, n_schistocyte=60, n_microcyte=300, n_platelets=100)
    assert (measured.red_schistocyte_pct, measured.platelets_per_1000_red, measured.red_diameter_um) == (3, 50, 7.5)
    assert measured.red_diameter_cv_pct == pytest.approx(100 * 0.5 / 7.5)
    assert "microcyte, 15.0%" in measured.red_findings
    assert "schistocyte, 3.0%" in measured.red_findings
    estimated = red_summary(True, n_normal=1700, n_microcyte=300)
    assert estimated[["red_diameter_um", "red_microcyte_pct", "red_macrocyte_pct"]].isna().all()
    assert "scale was estimated" in estimated.red_findings
    assert "clump" in red_summary(n_normal=2000, n_platelets=60, n_clumped_platelets=30).red_findings
