"""Real `val` pictures in other looks, at other scales and cut tightly, with default settings."""

import common  # isort: skip

from functools import cache

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from skimage.morphology import disk

import smearflow
from smearflow.cell_types import GROUP_OF
from smearflow.images.resample import rescale, square_around
from smearflow.networks.training import datasets

MOST = 500  # pictures of a set
DEFOCUS_UM = {"erbil": 0.35, "bccd": 0.5, "marrow": 0.3}  # the radius of the blur circle


def table_of(data, lab):
    table = pd.read_csv(data / lab / "labels.csv").query("split == 'val'").sample(frac=1, random_state=0)[:MOST]
    return table.assign(
        truth=table.label.map(lambda label: GROUP_OF.get(label, label)), path=[data / lab / path for path in table.path]
    )


def answers(table, change=lambda rgb: rgb):
    """The counted cell of each of an analyser's pictures."""
    rows = []
    for path in table.path:
        result = smearflow.analyze_image(change(np.asarray(Image.open(path))))
        cells = result.cells[result.cells.counted].to_dict("records")
        none = {
            "label": "platelet",
            "group": "platelet",
            "confidence": np.nan,
            "p_blast": 0,
            "p_promyelocyte": 0,
            "unfamiliar": False,
        }
        rows.append((cells[0] if cells else none) | {"px_per_um": 1 / result.pixel_size_um, "problem": result.problem})
    found = pd.DataFrame(rows, table.index).assign(
        truth=table.truth, signed=table.label, sample_id=table.get("sample", "")
    )
    return found.assign(right=found.group == found.truth)


@cache
def as_saved(data, lab):
    return answers(table_of(data, lab))


def around_white_cells(data, lab):
    """Crops of 24 µm at 10 px/µm."""
    crops = []
    for path in sorted((data / lab / "val").rglob("*.jpg"), key=lambda path: path.name)[:150]:
        result, rgb = smearflow.analyze_image(path), np.asarray(Image.open(path))
        crops += [
            square_around(rgb, cell.x, cell.y, 24 / result.pixel_size_um, 240)
            for cell in result.cells.query("counted")[:1].itertuples()
        ]
    return np.array(crops)


def noise_of(crops):
    return np.median([np.median(np.abs(cv2.Laplacian(crop[..., 1], cv2.CV_32F))) for crop in crops]) * 1.48 / 20**0.5


def restyler(data, lab):
    """Histogram matching, a disc of defocus and shot noise: none of which the training's augmentation uses."""
    own, other, rng = around_white_cells(data, "hopkins"), around_white_cells(data, lab), np.random.default_rng(0)
    levels = np.linspace(0.005, 0.995, 41)
    ours, theirs = (np.quantile(crops[:, ::4, ::4].reshape(-1, 3), levels, axis=0).T for crops in (own, other))
    lookup = np.dstack([np.interp(np.arange(256), a + levels / 100, b) for a, b in zip(ours, theirs, strict=True)])
    circle, photons = disk(round(10 * DEFOCUS_UM[lab])).astype(np.float32), 150 / max(noise_of(other), 1) ** 2

    def restyle(rgb):
        light = cv2.filter2D(cv2.LUT(rgb, lookup.astype(np.float32)), -1, circle / circle.sum())
        return cv2.convertScaleAbs(light + np.sqrt(light / photons) * rng.standard_normal(light.shape, np.float32))

    return restyle


def looks(data):
    common.header("hopkins with the look of", "accuracy, %", "blast recall, %", "false blasts, %", "unfamiliar, %")
    for lab in ("hopkins", *DEFOCUS_UM):
        found = as_saved(data, lab) if lab == "hopkins" else answers(table_of(data, "hopkins"), restyler(data, lab))
        blast, called = found.truth == "blast", found.group == "blast"
        common.row(lab, *map(common.percent, (found.right, called[blast], called[~blast], found.unfamiliar)))


def sizes(data):
    common.header(
        "px/µm",
        *(
            f"{lab}: {what}, %"
            for lab in ("barcelona", "hopkins")
            for what in ("accuracy", "median size error", "size within a tenth")
        ),
    )
    for px_per_um in (4, 6, 10, 14, 20):
        figures = []
        for lab in ("barcelona", "hopkins"):
            zoom = px_per_um / datasets.describe(data / lab).px_per_um
            found = (
                as_saved(data, lab)
                if zoom == 1
                else answers(table_of(data, lab), lambda rgb, zoom=zoom: rescale(rgb, zoom))
            )
            error = (found.px_per_um / px_per_um - 1).abs()
            figures += [common.percent(found.right), common.percent(error.median()), common.percent(error < 0.1)]
        common.row(px_per_um, *figures)


def bounding_boxes(data):
    common.header("`hopkins` blasts", "counted, %", "called blasts, %")
    pictures = {"as saved": [], "cut to their bounding box": [], "cut out on black": []}
    for path in table_of(data, "hopkins").query("truth == 'blast'").path:
        result, rgb = smearflow.analyze_image(path), np.asarray(Image.open(path))
        for number in result.cells.cell[result.cells.counted]:
            mask = result.cell_mask == number
            left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
            forms = rgb, rgb[top : top + height, left : left + width], rgb * mask[..., None]
            for own, form in zip(pictures.values(), forms, strict=True):
                own.append(list(smearflow.analyze_image(form).cells.query("counted").label))
    for title, labels in pictures.items():
        counted, called = [len(own) == 1 for own in labels], [own == ["blast"] for own in labels]
        common.row(title, common.percent(counted), common.percent(called))
