"""`apl_score` and `adapt`, on cells that the classifier under them did not learn from.

python benchmarks/own_models.py PREDICTIONS RUN DATA

PREDICTIONS is the Parquet table that `smearflow build-network classifier` writes, and RUN the folder beside it that has
each fold's outputs.npz. No image is read.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import common
import numpy as np
import pandas as pd
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from smearflow.cell_types import GROUP_OF
from smearflow.classification import adapt, builtin, columns, sample_fitting
from smearflow.classification.sample_model import SUSPICIOUS, SampleCells, vote_weights
from smearflow.networks.training import cell_crops, datasets

SHOWN_PER_TYPE, DRAWS = 10, 10
FIVE_TYPES = ("blast", "lymphocyte", "monocyte", "segmented_neutrophil", "smudge")


class Fold:
    """One network's answers for every cell that was found. `held_out` is blank for those that it may have learnt."""

    def __init__(self, table, predictions, path):
        outputs = dict(np.load(path))
        found, judged = outputs["found"], predictions[predictions.network == path.parent.name]
        held_out = table[["lab", "path"]].merge(judged.drop_duplicates(["lab", "path"]), how="left").held_out.fillna("")
        self.cells = table.assign(held_out=held_out.mask((held_out == "") & (table.split != "train"), "fold"))[found]
        self.embeddings = outputs["embeddings"][found].astype(np.float32)
        self.probabilities = builtin.load()[1].probabilities(outputs["logits"][found])
        self.inputs = columns.of_network(self.embeddings, self.probabilities).set_axis(self.cells.index)
        anchors = json.loads(str(outputs["anchors"]))
        labels = np.array([label for label, centres in anchors.items() for _ in centres])
        self.anchors = normalize(np.concatenate(list(anchors.values()))), labels

    def adapted(self, shown, asked):
        with patch.object(adapt, "_anchors", lambda: self.anchors):
            model = adapt.Adapt().fit(self.inputs.loc[shown.index], shown.label.to_numpy(str))
        return (pd.Series(one.predict(self.inputs.loc[asked.index]), asked.index) for one in (adapt.BuiltIn(), model))


def apl_scores(fold, diagnoses):
    """Of the patients whom neither the network nor the model of samples learnt from."""
    own = (fold.cells.lab == "hopkins").to_numpy()
    numbers = diagnoses.index.get_indexer(fold.cells["sample"][own])
    cells = SampleCells(numbers, fold.embeddings[own], fold.probabilities[own], np.zeros(own.sum(), bool))
    new = np.unique(numbers[fold.cells.held_out[own] != ""])
    learnt = diagnoses.reset_index(drop=True).drop(new)
    model = sample_fitting.fit(cells, learnt, learnt.index.to_numpy(), sample_fitting.IMMATURE, "")
    weights = vote_weights(cells.probabilities, model.cell_types)
    scored = [one for one in new if not model.why_no_score(weights[numbers == one], cells.unfamiliar[numbers == one])]
    scores = sample_fitting.predict(model, cells, pd.Index(scored)).APL.reindex(new)
    return scores.set_axis(diagnoses.index[new])


def report_apl(folds, data):
    diagnoses = pd.read_csv(data / "hopkins" / "labels.csv").groupby("sample").diagnosis.first()
    scores = pd.concat(apl_scores(fold, diagnoses) for fold in folds)
    scores = scores[~scores.index.duplicated()]
    scored = scores.dropna()
    is_apl = diagnoses[scored.index] == "APL"

    def auc(positive, negative):
        return roc_auc_score([1] * len(positive) + [0] * len(negative), np.r_[positive, negative])

    groups = scored[is_apl], scored[~is_apl]
    low, high = bootstrap(
        groups, auc, n_resamples=500, method="percentile", vectorized=False, rng=0
    ).confidence_interval
    common.header("new patients", "without a score", "with APL", "AUC", "95% interval", "sensitivity", "specificity")
    rates = common.percent(groups[0] >= SUSPICIOUS), common.percent(groups[1] < SUSPICIOUS)
    common.row(len(scores), len(scores) - len(scored), is_apl.sum(), auc(*groups), f"{low:.2f} to {high:.2f}", *rates)


def draws(cells, types):
    """Ten cells of each type from half of the patients, or of the pictures, and all the cells of the other half."""
    unit = cells["sample"].where(cells["sample"] != "", cells.path)
    for seed in range(DRAWS):
        half = unit.isin(unit.drop_duplicates().sample(frac=0.5, random_state=seed))
        shuffled = cells[half & cells.label.isin(types)].sample(frac=1, random_state=seed)
        yield shuffled.groupby("label").head(SHOWN_PER_TYPE), cells[~half]


def report_adapt(folds):
    common.header("left-out laboratory", "errors before, %", "after ten cells a type, %")
    for fold in folds:
        for lab, cells in fold.cells[fold.cells.held_out == "lab"].groupby("lab"):
            errors = [
                [
                    (answer.replace(GROUP_OF) != asked.label.replace(GROUP_OF)).mean()
                    for answer in fold.adapted(shown, asked)
                ]
                for shown, asked in draws(cells, set(cells.label))
            ]
            common.row(lab, *map(common.percent, np.transpose(errors)))
    kept = []
    for fold in folds:
        for shown, asked in draws(fold.cells.query("lab == 'hopkins' and held_out != ''"), FIVE_TYPES):
            before, after = fold.adapted(shown, asked)
            kept.append((after == before)[(before == asked.label) & ~before.isin(FIVE_TYPES)])
    print(f"\nShown five hopkins types, adapt keeps {common.percent(pd.concat(kept))}% of right answers on the others.")


if __name__ == "__main__":
    predictions_path, run, data = map(Path, sys.argv[1:4])
    table, predictions = cell_crops.labelled_cells(datasets.find(data)), pd.read_parquet(predictions_path)
    folds = [Fold(table, predictions, path) for path in sorted(run.glob("fold_*/outputs.npz"))]
    report_apl(folds, data)
    report_adapt(folds)
