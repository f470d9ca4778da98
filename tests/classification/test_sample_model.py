import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from smearflow.cell_types import LABELS
from smearflow.classification import sample_fitting, sample_model
from smearflow.classification.sample_model import SampleCells, SampleModel, vote_weights
from smearflow.networks import shipped


def cohort(seed, strength):
    """Forty samples of 20 cells. Only the four blasts of each tell its label, and each sample has a look of its own."""
    rng = np.random.default_rng(seed)
    sample, is_blast = np.repeat(np.arange(40), 20), np.tile(np.arange(20) < 4, 40)
    embeddings = rng.normal(size=(800, 16)) + 0.5 * rng.normal(size=(40, 16))[sample]
    embeddings[:, 0] += strength * (is_blast & (sample % 2 == 1))
    probabilities = np.eye(len(LABELS))[np.where(is_blast, LABELS.index("blast"), 0)]
    labels = pd.Series(np.where(np.arange(40) % 2, "mutated", "wildtype"))
    return SampleCells(sample, embeddings, probabilities, np.zeros(800, bool)), labels


def test_the_cells_that_tell_are_found_and_new_samples_are_scored():
    model = sample_fitting.fit(*cohort(0, 3), np.arange(40), (), "digest")
    assert "band_neutrophil" not in model.cell_types
    assert model.classes == ("wildtype", "mutated")
    cells, labels = cohort(1, 3)
    scores = sample_fitting.predict(SampleModel.from_json(model.to_json()), cells, labels.index).mutated
    assert roc_auc_score(labels == "mutated", scores) > 0.95
    assert ((scores > 0.5) == (labels == "mutated")).mean() > 0.85


def test_labels_that_the_cells_do_not_tell_give_no_sure_scores():
    model = sample_fitting.fit(*cohort(0, 0), np.arange(40), (), "digest")
    scores = sample_fitting.predict(model, cohort(1, 0)[0], pd.RangeIndex(40)).mutated
    assert scores.between(0.15, 0.85).mean() > 0.9


def test_the_shipped_apl_model_is_of_the_shipped_classifier():
    """If not, `smearflow build-apl` makes it again."""
    apl = sample_model.shipped_apl()
    assert (apl.classifier, apl.classes) == (shipped.digest(shipped.CLASSIFIER), ("AML", "APL"))


@pytest.mark.parametrize(
    ("blasts", "unfamiliar", "cause"), [(2, False, "has 2 of the cells"), (30, True, "unlike those"), (3, False, "")]
)
def test_apl_has_no_score_with_too_few_or_unfamiliar_immature_cells(blasts, unfamiliar, cause):
    apl = sample_model.shipped_apl()
    probabilities = np.eye(len(LABELS))[[LABELS.index("blast")] * blasts + [0] * 200]
    why = apl.why_no_score(vote_weights(probabilities, apl.cell_types), np.full(len(probabilities), unfamiliar))
    assert (cause in why) if cause else not why
