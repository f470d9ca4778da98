"""On made-up embeddings round the classifier's own anchors, so that no test hangs on its weights."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

from smearflow import InputError
from smearflow.cell_types import LABELS
from smearflow.classification import builtin, columns, methods
from smearflow.classification.adapt import Adapt
from smearflow.classification.class_types import in_builtin_terms, membership

ANCHORS = json.loads(builtin.load()[0].metadata["anchors"])


def cells(looks_like, called, seed=0):
    """Cells whose embeddings are of some types, and which the built-in classifier takes for others."""
    centres = normalize([np.mean(ANCHORS[label], axis=0) for label in looks_like])
    probabilities = 0.002 + 0.972 * (np.array(called)[:, None] == np.array(LABELS))
    return columns.of_network(centres + np.random.default_rng(seed).normal(0, 0.01, centres.shape), probabilities)


@settings(max_examples=8)
@given(st.permutations(sorted(ANCHORS)), st.integers(2, 6))
def test_types_that_were_not_shown_are_kept_even_where_they_look_like_one_that_was(order, count):
    shown, others = np.repeat(order[:count], 10), order[count:]
    model = Adapt().fit(cells(shown, shown), shown)
    assert model.predict(cells([order[0]] * len(others), others)).tolist() == others
    assert model.predict_proba(cells(order, order)).sum(axis=1) == pytest.approx(1)


def test_a_mistake_that_the_examples_show_is_mended_only_for_cells_like_them():
    labels = np.repeat(["eosinophil", "lymphocyte"], 10)
    model = Adapt().fit(cells(labels, np.repeat(["smudge", "lymphocyte"], 10)), labels)
    assert model.predict(cells(["eosinophil", "smudge"], ["smudge"] * 2, 1)).tolist() == ["eosinophil", "smudge"]


def test_false_blasts_do_not_teach_that_there_are_none():
    labels = np.array(["lymphocyte"] * 27)
    model = Adapt().fit(cells(labels, ["blast"] * 27), labels)
    assert model.predict(cells(["blast", "lymphocyte"], ["blast"] * 2, 1))[0] == "blast"


def test_a_class_of_the_laboratory_stands_beside_its_type():
    own = {"hairy cell": "lymphocyte", "plasma cell": None}
    labels = np.repeat(list(own), 10)
    model = Adapt(own).fit(cells(np.repeat(["monocyte", "basophil"], 10), ["lymphocyte"] * 20), labels)
    asked = cells(["monocyte", "basophil", "lymphocyte"], ["lymphocyte", "monocyte", "lymphocyte"], 1)
    asked.iloc[1] = cells(["basophil"], ["lymphocyte"], 2).iloc[0]
    answers = model.predict(asked)
    assert answers.tolist() == ["hairy cell", "plasma cell", "lymphocyte"]
    label, _, _ = in_builtin_terms(
        membership(model.classes_, own),
        np.searchsorted(model.classes_, answers),
        model.predict_proba(asked),
        asked[columns.BUILTIN_PROBABILITIES].to_numpy(),
    )
    assert {LABELS[index] for index in label} == {"lymphocyte"}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *((name, {"selector": "cmim"}) for name in ("cascade", "adapt", "fine-tune")),
        ("selected-svm", {"estimator": "cascade", "features": "cascade"}),
        ("texture-svm", {"epochs": 3}),
        ("texture-svm", {"select": 10}),
        ("adapt", {"backbones": "plain"}),
        ("transfer-svm", {"features": "standard"}),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(name, changes):
    with pytest.raises(InputError, match="would have no effect"):
        methods.method(name, changes)
