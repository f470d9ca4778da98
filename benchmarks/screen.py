"""The screen's error rates, from a classifier's out-of-fold predictions.

python benchmarks/screen.py PREDICTIONS DATA

PREDICTIONS is the Parquet table that `smearflow build-network classifier` writes. The screen is fitted on its `train`
rows, as the shipped one is, and samples are drawn from each split in turn. No image is read.
"""

import sys
from pathlib import Path

import common
import numpy as np
import pandas as pd

from smearflow.cell_types import GROUP_OF, IMMATURE, LABELS
from smearflow.classification import builtin
from smearflow.differential import evidence, screen_fit, verdicts
from smearflow.differential.screen import FLAGGED, NOT_FLAGGED
from smearflow.differential.screen_fit import HEALTHY_BLOOD
from smearflow.differential.settings import Settings

CELLS, SLIDE_CELLS = 200, 130
DRAWS_PER_PATIENT, HEALTHY_DRAWS = 10, 300
LEAST_BLASTS = 5  # of a patient whose blasts are mixed in
SPLITS = ("train", "val")


def read(path):
    table = pd.read_parquet(path).reset_index(drop=True)
    if "label" not in table:
        probabilities = table[[f"p_{label}" for label in LABELS]].fillna(0).to_numpy(np.float32)
        table["label"] = np.array(LABELS)[builtin.decide(probabilities)[0]]
    return table.assign(
        label=table.label.where(table.found),
        group=table.truth.map(GROUP_OF).fillna(table.truth),
        unfamiliar=table.unfamiliar.fillna(False).astype(bool),
    )


class Trials:
    """Draws samples, each an array of row numbers, and screens them."""

    def __init__(self, table, fit):
        self.table, self.fit, self.random = table, fit, np.random.default_rng(0)

    def screened(self, samples):
        sizes = [len(rows) for rows in samples]
        cells = self.table[["label", "p_blast", "p_promyelocyte", "unfamiliar", "found"]].iloc[np.concatenate(samples)]
        cells = cells.reset_index(drop=True).assign(sample_id=np.repeat(np.arange(len(samples)), sizes))
        known = pd.DataFrame({"n_images": sizes, "n_unread_images": (~cells.found).groupby(cells.sample_id).sum()})
        cells = cells[cells.found].assign(counted=True, repeat=False, corrected_by=None)
        return verdicts.judge(cells.assign(to_review=evidence.to_review(cells, self.fit)), known, self.fit, Settings())

    def healthy(self, cells, size, draws):
        """Samples in the proportions of blood, of the types that `cells` has."""
        cells = cells[cells.group.isin(list(HEALTHY_BLOOD))]
        chance = cells.group.map(HEALTHY_BLOOD) / cells.groupby("group").group.transform("size")
        return list(self.random.choice(cells.index, (draws, size), p=chance / chance.sum()))

    def patient(self, own, everyone, signout):
        """A patient's sign-out. A type of which the table has none of the patient's cells comes from other patients."""
        rows = []
        for label, count in signout[signout > 0].items():
            pool = own.index[own.truth == label]
            if pool.empty:
                pool = everyone.index[everyone.truth == label]
            if len(pool):
                rows.append(self.random.choice(pool, count, replace=count > len(pool)))
        return np.concatenate(rows)


def share(hits):
    return f"{common.percent(hits)}%" if len(hits) else "–"


def patients(trials, hopkins, signouts):
    names, samples = [], []
    for name, own in hopkins.groupby("sample"):
        names += [name] * DRAWS_PER_PATIENT
        samples += [trials.patient(own, hopkins, signouts.loc[name]) for _ in range(DRAWS_PER_PATIENT)]
    result = trials.screened(samples).set_axis(names)
    with_blasts = result[signouts.loc[names, list(IMMATURE)].sum(axis=1).to_numpy() > 0]
    cleared = with_blasts.index[with_blasts.screen == NOT_FLAGGED].nunique()
    return {
        ("`hopkins` patients with a signed-out blast or promyelocyte: `not_flagged` in any draw", "none"): (
            f"{cleared} of {with_blasts.index.nunique()}"
        ),
        ("all `hopkins` patients: `flagged`", "85%"): share(result.screen == FLAGGED),
    }


def spiked(trials, hopkins, healthy_labs):
    blasts = [own for _, own in hopkins[hopkins.truth == "blast"].groupby("sample") if len(own) >= LEAST_BLASTS]
    figures, bounded = {}, []
    for percent, question, target in ((2, "not cleared", "95%"), (5, "`flagged`", "90%"), (20, "`flagged`", "")):
        count = CELLS * percent // 100
        samples = [
            np.concatenate([mature, trials.random.choice(own.index, count)])
            for own in blasts
            for lab in healthy_labs
            for mature in trials.healthy(lab, CELLS - count, DRAWS_PER_PATIENT)
        ]
        result = trials.screened(samples)
        hits = result.screen != NOT_FLAGGED if question == "not cleared" else result.screen == FLAGGED
        figures[f"{CELLS} healthy cells with {percent}% of one patient's blasts: {question}", target] = share(hits)
        bounded += list(result.blast_bound >= percent)
    return figures | {("all these: `blast_bound` at or above the true share", ""): share(bounded)}


def raabin_slides(trials, raabin, split):
    """`val` slides stand as they are. `train` caps the common types, so its slides are redrawn."""
    slides = [own for _, own in raabin.groupby("sample") if "neutrophil" in set(own.group)]
    if split == "val":
        return trials.screened([own.index.to_numpy() for own in slides])
    return trials.screened([rows for own in slides for rows in trials.healthy(own, SLIDE_CELLS, DRAWS_PER_PATIENT)])


def healthy(trials, barcelona, raabin, split):
    slides = raabin_slides(trials, raabin, split)
    drawn = trials.screened(trials.healthy(barcelona, CELLS, HEALTHY_DRAWS))
    per_200 = CELLS * slides.n_to_review / slides.n_counted
    return {
        ("`raabin` slides: `flagged`", "at most 10%"): share(slides.screen == FLAGGED),
        ("samples drawn from `barcelona`: `flagged`", "at most 2%"): share(drawn.screen == FLAGGED),
        ("`raabin` slides: `not_flagged` with no review", "75%"): share(slides.screen == NOT_FLAGGED),
        ("samples drawn from `barcelona`: `not_flagged` with no review", "90%"): share(drawn.screen == NOT_FLAGGED),
        ("cells to review per 200, `raabin` slides: mean; most", "at most 5"): (
            f"{per_200.mean():.1f}; {per_200.max():.1f}"
        ),
    }


def left_out(trials, unseen):
    figures = {}
    for lab, cells in unseen.groupby("lab"):
        if "blast" not in set(cells.truth) and {"neutrophil", "lymphocyte"} <= set(cells.group):
            result = trials.screened(trials.healthy(cells, CELLS, HEALTHY_DRAWS))
            title = f"200 cells of `{lab}`, left out of training: median to review; `flagged`; `not_flagged`"
            shares = "; ".join(share(result.screen == verdict) for verdict in (FLAGGED, NOT_FLAGGED))
            figures[title, "at most 3"] = f"{result.n_to_review.median():.0f}; {shares}"
    return figures


def of_split(table, fit, signouts, split):
    trials, rows = Trials(table, fit), table[table.split == split]
    hopkins, barcelona, raabin = (
        rows[(rows.lab == lab) & (rows.held_out == "fold")] for lab in ("hopkins", "barcelona", "raabin")
    )
    return (
        patients(trials, hopkins, signouts)
        | spiked(trials, hopkins, [barcelona, raabin])
        | healthy(trials, barcelona, raabin, split)
        | left_out(trials, rows[rows.held_out == "lab"])
    )


def main(predictions, data):
    table = read(predictions)
    signouts = pd.read_csv(Path(data) / "hopkins" / "signouts.csv", index_col="sample").filter(LABELS)
    fit = screen_fit.fit(table[(table.split == "train") & ~table.cut_out])
    print(fit.to_json())
    columns = [of_split(table, fit, signouts, split) for split in SPLITS]
    common.header("", "target", "`train`, out of fold", "`val`")
    for question in columns[0] | columns[1]:
        common.row(*question, *(column.get(question, "–") for column in columns))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
