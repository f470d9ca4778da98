"""The screen's rules, on tables of cells. The fit is the tests' own, so they do not hang on the shipped weights."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from smearflow.differential import evidence, screen_fit, settings, sheet_values, verdicts
from smearflow.differential.intervals import exact_interval
from smearflow.differential.screen_fit import ScreenFit
from smearflow.differential.settings import Settings
from smearflow.errors import InputError

FIT = ScreenFit(0.4, 0.85, suspect_rate=0.01, sure_rate=0.002, promyelocyte_rate=0.015, sensitivity=0.7)
HEALTHY = {"segmented_neutrophil": 120, "lymphocyte": 60, "monocyte": 14, "eosinophil": 6}
HALF = {"segmented_neutrophil": 64, "lymphocyte": 31, "monocyte": 6, "eosinophil": 3}
TODDLER = {"segmented_neutrophil": 50, "lymphocyte": 136, "monocyte": 10, "eosinophil": 4}
RANK = {"not_flagged": 0, "inconclusive": 1, "flagged": 2}


def cells_of(types, p_blast=0.7, **columns):
    labels = np.repeat(list(types), list(types.values()))
    cells = pd.DataFrame({"label": labels, "sample_id": "s", "counted": True, "repeat": False, "unfamiliar": False})
    return cells.assign(
        corrected_by=None,
        p_blast=np.where(labels == "blast", p_blast, 0.0),
        p_promyelocyte=np.where(labels == "promyelocyte", 0.7, 0.0),
    ).assign(**columns)


def joined(*tables):
    return pd.concat(tables, ignore_index=True)


def judged(cells, fit=FIT, options=None, **known):
    cells = cells_of(cells) if isinstance(cells, dict) else cells
    cells = cells.assign(to_review=evidence.to_review(cells, fit))
    samples = pd.DataFrame([{"n_images": len(cells)} | known], index=["s"])
    return verdicts.judge(cells, samples, fit, options or Settings())


def verdict(*arguments, **known):
    return judged(*arguments, **known).iloc[0]


def test_the_intervals_are_those_of_the_design():
    assert exact_interval(0, 200) == pytest.approx((0.0, 0.0183), abs=1e-4)
    assert exact_interval(5, 100) == pytest.approx((0.0164, 0.1128), abs=1e-4)
    assert exact_interval(0, 0) == (0, 1)


@given(st.integers(1, 3000), st.floats(0, 1))
def test_the_interval_is_scipys(total, share):
    hits = round(share * total)
    assert exact_interval(hits, total) == pytest.approx(tuple(binomtest(hits, total).proportion_ci()), abs=1e-8)


def test_erythroblasts_smudges_and_platelets_are_outside_the_denominator_and_own_classes_inside():
    row = verdict(HEALTHY | {"erythroblast": 4, "smudge": 10, "platelet": 7, "eosinophil": 4, "other": 2})
    assert (row.n_counted, row.neutrophil_pct, row.erythroblast_per_100, row.smudge_per_100) == (200, 60, 2, 5)
    assert (row.other_pct, row.screen) == (1, "not_flagged")
    assert "2 cells in the laboratory's own classes" in row.reasons


@pytest.mark.parametrize(
    ("types", "known", "expected", "words"),
    [
        (HEALTHY, {}, "not_flagged", "does not exclude leukaemia"),
        (HEALTHY | {"blast": 1}, {}, "inconclusive", "1 unreviewed cell may be a blast"),
        (HEALTHY | {"blast": 4}, {}, "inconclusive", "4 unreviewed cells"),
        (HEALTHY | {"promyelocyte": 2}, {}, "inconclusive", "2 unreviewed cells"),
        (HEALTHY | {"blast": 10}, {}, "flagged", "10 of 210"),
        ({"blast": 15, "lymphocyte": 15}, {}, "flagged", "classical mark"),
        (HEALTHY | {"promyelocyte": 12}, {}, "flagged", "promyelocytic"),
        (HEALTHY, {"n_confirmed_blast": 1}, "flagged", "confirmed 1 blast."),
        (HEALTHY, {"n_confirmed_promyelocyte": 3}, "flagged", "confirmed 3 promyelocytes"),
        (HALF | {"myelocyte": 14, "basophil": 21}, {}, "flagged", "excess of immature granulocytes"),
        (HALF | {"myelocyte": 12}, {}, "flagged", "excess of immature granulocytes"),
        (HALF | {"basophil": 35}, {}, "flagged", "excess of basophils"),
        ({"eosinophil": 70, "segmented_neutrophil": 20, "lymphocyte": 10}, {}, "flagged", "excess of eosinophils"),
        (HEALTHY | {"lymphocyte": 500}, {}, "flagged", "excess of lymphocytes"),
        (HALF | {"monocyte": 32}, {}, "flagged", "excess of monocytes"),
        (HALF | {"monocyte": 26, "blast": 2}, {}, "flagged", "monocytes and blasts together"),
        (HALF | {"monocyte": 20}, {}, "inconclusive", "possible excess of monocytes"),
        (HEALTHY | {"smudge": 120}, {}, "flagged", "excess of smudge cells"),
        (HEALTHY | {"erythroblast": 25}, {}, "flagged", "excess of erythroblasts"),
        (HEALTHY | {"other": 25}, {}, "flagged", "own classes"),
        ({"segmented_neutrophil": 70, "lymphocyte": 29}, {}, "inconclusive", "Only 99"),
        ({"platelet": 1}, {}, "inconclusive", "Only 0"),
        (HEALTHY, {"n_pending": 1}, "inconclusive", "Not analysed yet: 1 image."),
        (HEALTHY, {"n_refused": 1}, "inconclusive", "1 file could not be read"),
        (HEALTHY, {"n_unread_images": 60, "image_problems": "too dark"}, "inconclusive", "too dark"),
        (HEALTHY, {"n_unfit_cells": 150, "image_problems": "out of focus"}, "inconclusive", "out of focus"),
        (HEALTHY, {"earlier_classifier": True}, "inconclusive", "reprocess"),
        (HEALTHY | {"blast": 60}, {"n_pending": 5}, "flagged", "Not analysed yet"),
        (TODDLER, {}, "flagged", "excess of lymphocytes"),
        (TODDLER, {"age": 2, "wbc": 10}, "not_flagged", "up to"),
        (TODDLER, {"age": 2, "wbc": 40}, "flagged", "27.2 × 10⁹/L"),
        (HEALTHY, {"wbc": 7}, "not_flagged", "up to"),
        (HEALTHY, {"wbc": 30}, "flagged", "lymphocytes: 9.0 × 10⁹/L"),
        (HEALTHY | {"monocyte": 24, "lymphocyte": 20}, {"wbc": 20}, "flagged", "monocytes: 2.8 × 10⁹/L"),
    ],
)
def test_the_screen_gives_its_reasons(types, known, expected, words):
    row = verdict(types, **known)
    assert row.screen == expected
    assert words in row.reasons


def test_a_few_almost_sure_blasts_flag_where_as_many_doubtful_ones_wait_for_a_person():
    assert verdict(cells_of(HEALTHY | {"blast": 4}, p_blast=0.95)).screen == "flagged"
    assert verdict(cells_of(HEALTHY | {"blast": 4}, p_blast=0.5)).screen == "inconclusive"


def test_promyelocytes_make_a_flag_urgent_and_blasts_do_not():
    assert verdict(HEALTHY | {"promyelocyte": 12}).urgent
    assert not verdict(HEALTHY | {"blast": 60}).urgent


@pytest.mark.parametrize("added", [{}, {"blast": 1}, {"blast": 60}, {"promyelocyte": 12}])
def test_the_apl_score_raises_a_flags_urgency_and_changes_no_verdict(added):
    low, high = (verdict(HEALTHY | added, apl_suspected=suspected) for suspected in (False, True))
    assert low.screen == high.screen
    assert high.urgent == (high.screen == "flagged")


def test_the_verdict_follows_the_review():
    doubtful = cells_of({"monocyte": 2}, p_promyelocyte=0.3).assign(p_blast=0.2)
    before = verdict(joined(cells_of(HEALTHY), doubtful))
    assert (before.screen, before.n_to_review) == ("inconclusive", 2)
    after = verdict(joined(cells_of(HEALTHY), doubtful.assign(corrected_by="reviewer")))
    assert (after.screen, after.n_to_review) == ("not_flagged", 0)


def test_an_uncounted_cell_is_reviewed_only_if_it_is_almost_surely_a_blast_and_no_repeat():
    cells = cells_of({"blast": 3}, [0.5, 0.99, 0.99], counted=False, repeat=[False, False, True])
    assert evidence.to_review(cells, FIT).tolist() == [False, True, False]


def test_unfamiliar_cells_stop_a_clearance_until_they_are_reviewed():
    cells = cells_of(HEALTHY, unfamiliar=np.arange(200) < 80)
    assert "unlike" in verdict(cells).reasons
    assert verdict(cells.assign(corrected_by=np.where(cells.unfamiliar, "reviewer", None))).screen == "not_flagged"


@given(st.integers(0, 40))
def test_the_bound_holds_when_every_blast_passes_for_a_monocyte(blasts):
    row = verdict(HALF | {"monocyte": HALF["monocyte"] + blasts})
    assert row.blast_bound >= 100 * blasts / row.n_counted
    if row.screen == "not_flagged":
        assert float(re.search(r"up to ([\d.]+)%", row.reasons)[1]) == pytest.approx(row.blast_bound, abs=0.05)
    assert row.screen != "not_flagged" or blasts < 13


def test_the_bound_allows_for_missed_blasts_until_every_cell_is_reviewed():
    types = {"segmented_neutrophil": 140, "lymphocyte": 60}
    assert verdict(types).blast_bound == pytest.approx(1.83 / 0.7, abs=0.01)
    assert verdict(cells_of(types, corrected_by="reviewer")).blast_bound == pytest.approx(1.83, abs=0.01)


@given(st.lists(st.floats(0, 1), max_size=12), st.floats(0.4, 1))
def test_one_more_suspect_cell_never_lowers_the_verdict_and_is_never_cleared(others, added):
    before = joined(cells_of(HEALTHY), cells_of({"lymphocyte": len(others)}).assign(p_blast=np.array(others, float)))
    after = verdict(joined(before, cells_of({"lymphocyte": 1}).assign(p_blast=added)))
    assert RANK[after.screen] >= max(RANK[verdict(before).screen], 1)


@pytest.mark.parametrize(
    ("own", "builtin", "expected"),
    [
        (0, 0, "not_flagged"),
        (0, 1, "inconclusive"),
        (0, 14, "inconclusive"),
        (1, 14, "inconclusive"),
        (14, 0, "flagged"),
    ],
)
def test_a_users_model_never_clears_what_the_builtin_would_not(own, builtin, expected):
    tables = (judged(HEALTHY | {"blast": blasts}) for blasts in (own, builtin))
    row = verdicts.with_second_opinion(*tables).iloc[0]
    assert row.screen == expected
    assert ("built-in" in row.reasons) == (expected == "inconclusive")


def test_absolute_counts_are_corrected_for_erythroblasts_only_where_asked():
    types = HEALTHY | {"erythroblast": 50}
    assert verdict(types, wbc=10).lymphocyte_abs == pytest.approx(3)
    assert verdict(types, wbc=10, wbc_includes_nrbc=1).lymphocyte_abs == pytest.approx(2.4)
    assert verdict(types, FIT, Settings(wbc_includes_nrbc=True), wbc=10).wbc_corrected == pytest.approx(8)
    assert np.isnan(verdict(types).lymphocyte_abs)


def test_a_laboratory_overrules_single_limits_at_the_ages_it_names():
    own = settings.parse(
        b'\xef\xbb\xbf[[ages]]\r\nname = "adults"\r\nfrom_years = 18\r\nlimits_pct = {lymphocyte = 75}\r\n'
        b"ranges_pct = {lymphocyte = [20, 45]}",
        "laboratory.toml",
    )
    assert verdict(TODDLER, FIT, own)[["screen", "ranges"]].tolist() == ["not_flagged", "adults"]
    assert verdict(TODDLER, FIT, own, age=15).screen == "flagged"
    assert own.band(30).ranges_pct["lymphocyte"] == (20, 45)
    assert own.band(30).limits_pct["monocyte"] == 15


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("least_cell = 200", "least_cell: there is no such setting"),
        ("least_cells = 20", "least_cells"),
        ("[[ages]]\nlimits_pct = {lymphs = 60}", "ages.limits_pct.lymphs"),
        ("[[ages]]\nranges_pct = {monocyte = [9, 4]}", "lower end"),
        ("least_cells 200", "line 1"),
    ],
)
def test_a_faulty_settings_file_is_refused_with_its_key(content, words):
    with pytest.raises(InputError, match=words):
        settings.parse(content.encode(), "laboratory.toml")


@pytest.mark.parametrize(
    ("column", "value"),
    [("age", "-2"), ("age", "1987"), ("age", "2 3"), ("age", "adult"), ("wbc", "7500"), ("wbc", "0"), ("wbc", ">30")],
)
def test_a_sheet_value_that_could_mislead_the_screen_is_refused(column, value):
    with pytest.raises(InputError):
        sheet_values.READERS[column](value)


def predictions(false_rate, seed=0):
    """Out-of-fold answers: a healthy laboratory, and twenty patients, of whom two have blasts that are half missed."""
    random = np.random.default_rng(seed)
    truth = random.choice(list(screen_fit.HEALTHY_BLOOD), 5000, p=list(screen_fit.HEALTHY_BLOOD.values()))
    healthy = pd.DataFrame({"lab": "healthy", "truth": truth, "p_blast": 0.6 * (random.random(5000) < false_rate)})
    patients = pd.DataFrame({"lab": "patients", "truth": "blast", "sample": np.repeat(np.arange(20), 40).astype(str)})
    patients["p_blast"] = np.where((patients.index < 80) & (patients.index % 2 == 0), 0.01, 0.95)
    return joined(healthy, patients).assign(p_promyelocyte=0.0)


def test_the_fit_finds_the_false_call_rate_and_the_hard_patients():
    clean, noisy = screen_fit.fit(predictions(0)), screen_fit.fit(predictions(0.03))
    assert clean.suspect_rate < 0.002
    assert noisy.suspect_rate == pytest.approx(0.03, abs=0.007)
    assert clean.review_from < noisy.review_from <= 0.5001
    assert clean.sensitivity == pytest.approx(0.5)
    assert vars(ScreenFit.from_json(noisy.to_json())) == pytest.approx(vars(noisy), abs=1e-6)


@pytest.mark.parametrize("truth", ["lymphocyte", "blast", "plasma cell"])
def test_a_fit_on_a_few_cells_stays_near_its_fallback(truth):
    few = pd.DataFrame({"truth": [truth] * 5, "p_blast": 0.1, "p_promyelocyte": 0.0})
    assert vars(screen_fit.fit(few, FIT)) == pytest.approx(vars(FIT), rel=0.02)


def test_a_laboratorys_own_false_calls_stop_a_flag_but_never_clear():
    noisy = HEALTHY | {"blast": 12}
    own = screen_fit.with_own_false_calls(FIT, joined(*[cells_of(noisy)] * 5))
    assert replace(own, suspect_rate=FIT.suspect_rate, sure_rate=FIT.sure_rate) == FIT
    assert (verdict(noisy).screen, verdict(noisy, own).screen) == ("flagged", "inconclusive")
    assert verdict(HEALTHY | {"blast": 40}, own).screen == "flagged"
