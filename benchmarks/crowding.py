"""On real pictures: touching cells come apart, a lobed nucleus stays one cell, and dirt is no cell."""

import common  # isort: skip

from functools import cache, partial

import numpy as np
import pandas as pd
import scenes
from PIL import Image
from scipy import ndimage
from skimage.measure import regionprops
from skimage.segmentation import clear_border

import smearflow
from smearflow.cell_types import GROUP_OF
from smearflow.segmentation.instances import most_under

MOST = 100  # pictures per row
CROWDS = {"one touching": (1, 0.2), "one pressed 2 µm in": (1, 2.0), "three pressed 2 µm in": (3, 2.0)}


def pictures(data, split, lab, labels):
    table = pd.read_csv(data / lab / "labels.csv").query("split == @split")
    table = table[table.label.isin(labels)] if labels else table
    for row in table.sample(frac=1, random_state=0).head(MOST).to_dict("records"):
        mask = np.asarray(Image.open(data / lab / row["mask"])) > 0 if "mask" in row else None
        yield np.asarray(Image.open(data / lab / row["path"])), mask, row["label"]


@cache
def cells(data, split, lab, *labels):
    """Cells that lie alone, each with its group. The mask is the public one, or else smearflow's own."""
    found = []
    for rgb, mask, label in pictures(data, split, lab, labels):
        result = smearflow.analyze_image(rgb)
        if len(result.cells) == 1 and result.cells.counted.all():
            cell = scenes.Cell(rgb, result.cell_mask > 0 if mask is None else mask, 1 / result.pixel_size_um)
            found.append((cell, GROUP_OF.get(label, label)))
    return found


def in_crowds(pool, count, pressed_um):
    """For each cell among others of its pool: whether it comes apart from them, and is counted as what it is."""
    rng, apart, right = np.random.default_rng(0), [], []
    for cell, group in pool:
        rgb, masks = scenes.crowded(rng, cell, rng.choice([other for other, _ in pool], count), pressed_um)
        result = smearflow.analyze_image(rgb)
        own, *others = (most_under(result.cell_mask, mask) for mask in masks)
        apart.append(own > 0 and own not in others and (result.cell_mask[masks[0]] == own).mean() > 0.75)
        right.append(list(result.cells.query("counted and cell == @own").group) == [group])
    return apart, right


def touching(data, split):
    common.header(
        "cells", "pictures", "alone: classified right, %", *(f"{c}: apart, classified right, %" for c in CROWDS)
    )
    for kind in (("hopkins", "blast"), ("hopkins", "lymphocyte"), ("barcelona", "segmented_neutrophil"), ("erbil",)):
        pool = cells(data, split, *kind)
        figures = [", ".join(map(common.percent, in_crowds(pool, *crowd))) for crowd in CROWDS.values()]
        common.row(" ".join(kind), len(pool), common.percent(in_crowds(pool, 0, 0)[1]), *figures)


def lobed(data, split):
    common.header("neutrophils and eosinophils of", "pictures", "exactly one cell, %")
    for lab in ("barcelona", "hopkins", "marrow", "erbil", "jiangxi"):
        single = []
        for rgb, mask, _ in pictures(data, split, lab, ("segmented_neutrophil", "neutrophil", "eosinophil")):
            result = smearflow.analyze_image(rgb)
            x, y = result.cells.x, result.cells.y
            if mask is None:  # no other cell's middle can lie so near to this one's
                inside = np.hypot(x - rgb.shape[1] / 2, y - rgb.shape[0] / 2) * result.pixel_size_um < 6.5
                single.append(inside.sum() == 1)
            else:
                regions = ndimage.label(mask)[0]
                own = regions[y.astype(int), x.astype(int)] == most_under(regions, mask)
                single.append(own.sum() == 1)
        common.row(lab, len(single), common.percent(single))


def real_platelets(data, split):
    found = []
    for rgb, *_ in pictures(data, split, "barcelona", ()):
        purple = ndimage.binary_opening(rgb[..., 2] > rgb[..., 1] + 12.0, iterations=2)
        pieces = clear_border(ndimage.label(ndimage.binary_fill_holes(purple))[0])
        found += [
            scenes.Cell(rgb, pieces == piece.label, 10)
            for piece in regionprops(pieces)
            if 20 < piece.equivalent_diameter_area < 40 and piece.solidity > 0.9 and piece.eccentricity < 0.7
        ]
    return found


def additions(data, split):
    return {
        "stain deposit": scenes.with_deposit,
        "platelet clump": partial(scenes.with_clump, platelets=real_platelets(data, split)),
        "scale bar": scenes.with_scale_bar,
    }


def with_dirt(pool, add):
    """For each picture, with something added as far from its cell as fits: whether a cell is invented, or lost."""
    rng, invented, lost = np.random.default_rng(0), [], []
    for cell, _ in pool:
        margin = round(7 * cell.px_per_um)
        room = ndimage.distance_transform_edt(~cell.mask)[margin:-margin, margin:-margin]
        spot = margin + np.array(np.unravel_index(room.argmax(), room.shape))[::-1]
        result = smearflow.analyze_image(add(rng, cell, spot))
        is_own = result.cells.cell == most_under(result.cell_mask, cell.mask)
        invented.append((result.cells.label[~is_own] != "platelet").any())
        lost.append(not result.cells.counted[is_own].any())
    return invented, lost


def dirt(data, split):
    kinds = additions(data, split)
    common.header("added to", "pictures", *(f"{name}: taken for a cell, own cell lost, %" for name in kinds))
    for lab in ("erbil", "hopkins", "barcelona"):
        pool = cells(data, split, lab)
        common.row(lab, len(pool), *(", ".join(map(common.percent, with_dirt(pool, add))) for add in kinds.values()))


def main(data):
    for part in (touching, lobed, dirt):
        part(data, "val")
