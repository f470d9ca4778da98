"""Accuracy on each set's `val`, through `analyze_image` with default settings, and out of fold."""

import common  # isort: skip

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

import smearflow
from smearflow.cell_types import GROUP_OF
from smearflow.networks.training import datasets
from smearflow.segmentation.instances import most_under

LEAST_CELLS = 9  # of a type, for a figure about it
TITLES = "cells", "found", "accuracy", "eosinophils", "monocytes", "blasts", "lymphocytes called blasts", "blast AUC"


def cell_figures(cells):
    """The figures under TITLES, from `truth`, `found`, `label` and `p_blast`."""
    truth = cells.truth.replace(GROUP_OF)
    # A platelet that is not taken for a white cell is rightly left out of the count.
    said = cells.label.replace(GROUP_OF).where(cells.found, np.where(truth == "platelet", "platelet", "missed"))

    def called(kind, answer):
        return common.percent(said[truth == kind] == answer) if (truth == kind).sum() >= LEAST_CELLS else ""

    is_blast = truth == "blast"
    auc = f"{roc_auc_score(is_blast, cells.p_blast.where(cells.found, 0)):.3f}" if is_blast.any() else ""
    overall = common.percent(cells.found[truth != "platelet"]), common.percent(said == truth)
    recalls = (called(kind, kind) for kind in ("eosinophil", "monocyte", "blast"))
    return len(cells), *overall, *recalls, called("lymphocyte", "blast"), auc


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def labelled_cell(row):
    """The answer for the cell under the mask; without one, for the only cell, or the nearest to the centre."""
    result = smearflow.analyze_image(row.dataset.folder / row.path)
    cells, answer = result.cells, {"truth": row.label, "found": False, "label": "", "p_blast": 0.0}
    if row.mask:
        mask = datasets.read_mask(row.dataset, row.mask)
        regions, count = ndimage.label(mask)
        marked = [most_under(result.cell_mask, regions == n) for n in range(1, count + 1) if (regions == n).sum() > 200]
        is_marked = np.isin(result.cell_mask, marked) & (result.cell_mask > 0)
        answer["cell_dice"] = dice(is_marked, mask > 0)
        if mask.max() == 2:
            answer["nucleus_dice"] = dice(is_marked & (result.nucleus_mask > 0), mask == 2)
        cells = cells[cells.cell == most_under(result.cell_mask, mask > 0)]
    elif len(cells) > 1:
        height, width = result.cell_mask.shape
        distance = np.hypot(cells.x - width / 2, cells.y - height / 2)
        cells = cells[(distance == distance.min()) & (distance < min(height, width) / 5)]
    if len(cells):
        answer |= {"found": True, "label": cells.label.iloc[0], "p_blast": cells.p_blast.iloc[0]}
    return answer


def val_rows(dataset, table):
    return datasets.read_table([dataset], table, with_val=True).query("split == 'val'")


def white_cells(data):
    common.header("`val` of", *TITLES, "cell Dice", "nucleus Dice")
    for dataset in datasets.find(data):
        if len(rows := val_rows(dataset, "labels")):
            cells = pd.DataFrame(map(labelled_cell, rows.itertuples()))
            dices = (f"{cells[name].mean():.3f}" if name in cells else "" for name in ("cell_dice", "nucleus_dice"))
            common.row(f"`{dataset.name}`", *cell_figures(cells), *dices)


def box_matches(points, boxes, width, height):
    """Whether each box is found, and whether each point is in a box, one to one. The picture's rim is left out."""
    x, y = points.x.to_numpy()[:, None], points.y.to_numpy()[:, None]
    x0, y0, x1, y1 = boxes[["x0", "y0", "x1", "y1"]].to_numpy().T
    holds = (x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1)
    matched = np.zeros_like(holds)
    matched[linear_sum_assignment(holds, maximize=True)] = True
    matched &= holds
    is_whole = (x0 > 3) & (y0 > 3) & (x1 < width - 3) & (y1 < height - 3)
    is_inner = points.x.between(40, width - 40) & points.y.between(40, height - 40)
    return matched.any(axis=0)[is_whole], matched.any(axis=1)[is_inner]


def boxed_things(data):
    common.header("`val` of", "what", "sensitivity", "precision")
    for dataset in datasets.find(data):
        matches = {"white_cell": [], "red_cell": [], "platelet": []}
        for path, boxes in val_rows(dataset, "boxes").groupby("path"):
            result, size = smearflow.analyze_image(dataset.folder / path), Image.open(dataset.folder / path).size
            tables = result.cells.query("counted and label != 'platelet'"), result.red_cells, result.platelets
            for kind, points in zip(matches, tables, strict=True):
                matches[kind].append(box_matches(points, boxes[boxes.kind == kind], *size))
        for kind, pairs in matches.items():
            if pairs:
                figures = (common.percent(np.concatenate(side)) for side in zip(*pairs, strict=True))
                common.row(f"`{dataset.name}`", kind.replace("_", " ") + "s", *figures)


def red_shapes(data):
    common.header("`val` of", "red cells found", "shape accuracy", "mean sensitivity of the shapes")
    for dataset in datasets.find(data):
        answers = []
        for path, points in val_rows(dataset, "points").query("label != 'uncategorised'").groupby("path"):
            red = smearflow.analyze_image(dataset.folder / path).red_cells
            distance, nearest = KDTree(red[["x", "y"]]).query(points[["x", "y"]])
            answers.append(points.assign(said=red.label.iloc[nearest].where(distance < 20, "").to_numpy()))
        if answers:
            table = pd.concat(answers)
            right = table.said == table.label
            by_shape = right.groupby(table.label).agg(["mean", "size"]).query(f"size >= {LEAST_CELLS}")["mean"]
            common.row(f"`{dataset.name}`", *map(common.percent, (table.said != "", right, by_shape)))


def out_of_fold(predictions):
    """From the table that `smearflow build-network classifier` writes."""
    table = pd.read_parquet(predictions)
    for held_out, title in (("lab", "laboratory left out"), ("fold", "out of fold")):
        common.header(title, *TITLES, "errors among the least certain fifth", "unfamiliar")
        for lab, cells in table[table.held_out == held_out].groupby("lab"):
            found = cells[cells.found]
            wrong = found.truth.replace(GROUP_OF) != found.label.replace(GROUP_OF)
            is_uncertain = found.confidence <= found.confidence.quantile(0.2)
            doubts = common.percent(is_uncertain[wrong]) if wrong.any() else "", common.percent(found.unfamiliar)
            common.row(f"`{lab}`", *cell_figures(cells), *doubts)
