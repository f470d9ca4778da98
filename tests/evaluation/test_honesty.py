import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, precision_recall_fscore_support

from smearflow.classification import methods
from smearflow.classification.selectors import ConditionalMutualInformation, GainRatio
from smearflow.errors import InputError
from smearflow.evaluation import champion, fitting, metrics, splits
from smearflow.evaluation.answers import MISSED, Answers


def table(count, **columns):
    rows = {
        "label": ["a", "b"] * (count // 2),
        "sample": "",
        "patient": "",
        "split": "",
        "content_hash": list(map(str, range(count))),
    }
    return pd.DataFrame(rows | columns, dtype="str")


@given(st.integers(0, 10**6), st.booleans())
def test_no_patient_sample_or_image_lies_on_both_sides(seed, given_split):
    rng = np.random.default_rng(seed)
    sample = rng.integers(30, size=120)
    rows = table(
        120, sample=sample, patient=np.where(sample < 10, sample // 2, ""), content_hash=rng.integers(1500, size=120)
    )
    rows["split"] = np.where(given_split & (np.arange(120) < 6), "test", "train")
    for train, test in splits.divide(rows, None).folds:
        for column in ("sample", "patient", "content_hash"):
            assert set(rows[column][train]) & set(rows[column][test]) <= {""}


def test_a_class_in_one_sample_is_named_and_unknown_samples_are_called_optimistic():
    with pytest.raises(InputError, match="b: too small to split"):
        splits.divide(table(6, sample=["1", "2", "3", "2", "4", "2"]), None)
    assert "optimistic" in splits.divide(table(10), None).remarks[0]


def test_selection_inside_the_fold_finds_nothing_in_noise():
    rows, noise = table(120), pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2000)))
    method = methods.method("selected-svm", {"selector": "gain-ratio", "select": 30})
    assert fitting.cross_validate(method, noise, rows.label, splits.divide(rows, 4)).answers.right.mean() < 0.65


def test_cmim_passes_over_a_copy_that_gain_ratio_ranks_next():
    rng = np.random.default_rng(0)
    strong, weak, noise = rng.normal(size=(3, 800))
    values, labels = np.column_stack([noise, strong, strong * 2, weak]), 1.5 * strong + weak > 0
    assert ConditionalMutualInformation(2).fit(values, labels).chosen_.tolist() == [1, 3]
    assert GainRatio(3).fit(values, labels).chosen_.tolist() == [1, 2, 3]


def answers_of(truth, said):
    said = pd.Series(said, dtype="str").dropna()
    return Answers.align(pd.Series(truth, dtype="str"), said, pd.get_dummies(said).astype(float))


def test_figures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice(list("abc"), 200)
    said = np.where(rng.random(200) < 0.7, truth, rng.choice(list("abc"), 200))
    answers, unit = answers_of(truth, said), np.arange(200)
    classes = metrics.per_class(answers, unit)
    assert (
        pytest.approx(np.array(precision_recall_fscore_support(truth, said, average=None)[:3]))
        == classes[["precision", "sensitivity", "f1"]].to_numpy().T
    )
    overall = metrics.overall(answers, unit, classes, metrics.per_patient(answers, pd.Series([""] * 200)))
    assert overall["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, said))


def test_intervals_count_patients_not_cells():
    right = pd.Series(np.repeat([True, True, True, False], 100))
    by_cell, by_patient = metrics.interval(right, np.arange(400)), metrics.interval(right, np.arange(400) // 100)
    assert by_cell == pytest.approx((0.705, 0.792), abs=0.002)
    assert by_patient[0] <= 0.5
    assert metrics.interval(pd.Series([True] * 1000), np.arange(1000) // 100) == pytest.approx((0.692, 1), abs=0.001)


def test_coarse_and_fine_labels_meet_and_a_missed_cell_is_wrong():
    answers = answers_of(
        ["neutrophil", "lymphoblast", "monocyte", "platelet", "myelocyte", "immature_granulocyte"],
        ["band_neutrophil", "blast", None, None, "metamyelocyte", "myelocyte"],
    )
    assert answers.right.tolist() == [True, True, False, True, False, True]
    assert answers.answer[2] == MISSED


def test_a_class_with_one_example_is_left_out_with_a_remark():
    rows = table(6, label=["a", "b", "a", "b", "a", "c"])
    kept, remarks = splits.learnable(rows, methods.method("texture-svm"))
    assert (set(kept.label), remarks[0][:2]) == ({"a", "b"}, "c:")


def test_a_model_that_is_more_accurate_but_finds_fewer_blasts_does_worse():
    truth = ["blast"] * 2 + ["monocyte"] * 8
    new, present = answers_of(truth, ["blast"] + ["monocyte"] * 9), answers_of(truth, ["blast"] * 5 + ["monocyte"] * 5)
    figures = champion.on_cells(pd.Series(truth), new, present, {}, "cells")
    assert [(figure.new, figure.present, figure.is_worse) for figure in figures] == [(0.9, 0.7, False), (0.5, 1, True)]
