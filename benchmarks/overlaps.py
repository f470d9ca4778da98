"""A cell in two overlapping fields counts once, and no two different cells count as one: on real fields."""

import common  # isort: skip

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

import smearflow

SHIFT_PX = 35


def strip(rgb, left, right):
    return rgb[:-SHIFT_PX, : round(right)], rgb[SHIFT_PX:, max(round(left), 0) :]


def pairs(rng, rgb, result):
    """Two pictures of a field's one white cell, in each way that they may overlap."""
    columns, px_per_um = np.flatnonzero(result.cell_mask.any(axis=0)), 1 / result.pixel_size_um
    size = np.array(rgb.shape[1::-1])
    view = cv2.getRotationMatrix2D(size / 2, rng.uniform(-30, 30), rng.uniform(0.87, 1.15))
    return {
        "most of the field": (rgb[:-30, :-50], rgb[30:, 50:]),
        "most, turned and zoomed": (rgb, cv2.warpAffine(rgb, view, size)),
    } | {
        f"the cell and {um} µm each side": strip(rgb, columns[0] - um * px_per_um, columns[-1] + um * px_per_um)
        for um in (10, 4)
    }


def save_anew(rng, rgb, path):
    """With its own focus, exposure and noise."""
    rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.1, 1.5)) * rng.uniform(0.85, 1.05) + rng.normal(0, 2, rgb.shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(cv2.convertScaleAbs(rgb)).save(path, quality=90)


def count_pairs(data, work):
    rng = np.random.default_rng(0)
    for lab in ("erbil", "bccd"):
        for path in sorted((data / lab / "val").rglob("*.jpg")):
            result = smearflow.analyze_image(path)
            if list(result.cells.counted) == [True]:
                for way, pictures in pairs(rng, np.asarray(Image.open(path)), result).items():
                    for number, rgb in enumerate(pictures):
                        save_anew(rng, rgb, work / "in" / f"{lab}, {way}" / f"{path.stem}-{number}.jpg")
    smearflow.analyze(work / "in", work / "store", count="all")
    store = smearflow.open_store(work / "store")
    cells = store.cells().query("(counted or repeat) and label != 'platelet'")
    cells = cells.merge(store.images()[["image_id", "path"]])
    cells[["field", "picture"]] = cells.path.str.extract(r"([^/]+)-([01])\.jpg$")
    common.header("the pictures share", "cells whole in both", "counted once, %", "taken for another field's")
    for name, sample in cells.groupby("sample"):
        both = sample.groupby("field").filter(lambda field: sorted(field.picture) == ["0", "1"])
        repeat = pd.crosstab(both.field, both.picture, both.repeat, aggfunc="any")
        common.row(name, len(repeat), common.percent(repeat["1"]), " ".join(repeat.index[repeat["0"]]) or "none")


def main(data):
    with tempfile.TemporaryDirectory() as folder:
        count_pairs(data, Path(folder))
