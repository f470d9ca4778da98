"""Stand-ins for a new laboratory, and the screen's error rates, all on `val` with default settings.

python benchmarks/robustness.py DATA [plain] [screen] [looks] [sizes] [red_cells]
"""

import common  # isort: skip

import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from skimage.morphology import disk

import smearflow
from smearflow.cell_types import GROUP_OF, NOT_WHITE
from smearflow.differential import counts, red_cells, screen
from smearflow.images.resample import rescale, square_around
from smearflow.networks.training.sources import PX_PER_UM

BLOOD = {"neutrophil": 0.6, "lymphocyte": 0.3, "monocyte": 0.06, "eosinophil": 0.03, "basophil": 0.01}
CLEAN = {
    "n_images": 200,
    "n_pending": 0,
    "n_unfit_images": 0,
    "n_unfit_cells": 0,
    "image_problems": "",
    "n_confirmed_blast": 0,
}
DEFOCUS_UM = {"erbil": 0.35, "bccd": 0.5, "marrow": 0.3}  # the radius of the blur circle
SAMPLES = 1000


def table_of(data, lab):
    table = pd.read_csv(data / lab / "labels.csv").query("split == 'val'")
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
    return found.assign(right=found.group == found.truth, counted=True, corrected_by=None)


@cache
def as_saved(data, lab):
    return answers(table_of(data, lab))


def plain(data):
    common.header("set", "calibration error", "unfamiliar, %", "unfit images, %")
    for lab in ("barcelona", "hopkins"):
        found = as_saved(data, lab)
        bins = found.groupby((15 * found.confidence).clip(upper=14.9) // 1)
        error = (bins.right.sum() - bins.confidence.sum()).abs().sum() / bins.size().sum()
        common.row(lab, error, common.percent(found.unfamiliar), common.percent(found.problem != ""))
    problems = [smearflow.analyze_image(path).problem for path in table_of(data, "tehran").path]
    common.row("tehran", "", "", common.percent(np.array(problems) != ""))


def verdicts(cells):
    table = counts.differential(cells, pd.Index(cells.sample_id.unique()))
    return table.assign(screen=[screen.screen(row | CLEAN)[0] for row in table.to_dict("records")])


def drawn_samples(parts):
    """Samples of 200 cells, drawn with replacement from pools, each pool with its share."""
    pool = pd.concat([cells.assign(chance=share / len(cells)) for cells, share in parts])
    cells = pool.sample(200 * SAMPLES, replace=True, weights="chance", random_state=0, ignore_index=True)
    return verdicts(cells.assign(sample_id=cells.index // 200)).screen


def screen_rates(data, pools=as_saved):
    hopkins = pools(data, "hopkins")
    common.header(
        "added to normal cells",
        *(f"{lab}: {what}, %" for lab in ("barcelona", "hopkins") for what in ("flagged", "not flagged")),
    )
    for label, share in (("nothing", 0), ("blast", 0.02), ("blast", 0.05), ("blast", 0.1), ("promyelocyte", 0.1)):
        figures = []
        for found in (pools(data, "barcelona"), hopkins):
            parts = [(found[found.truth == group], part * (1 - share)) for group, part in BLOOD.items()]
            outcome = drawn_samples(parts + [(hopkins[hopkins.signed == label], share)] * (share > 0))
            figures += [common.percent(outcome == verdict) for verdict in (screen.FLAGGED, screen.NOT_FLAGGED)]
        common.row(f"{share:.0%} {label}s" if share else label, *figures)
    table = verdicts(hopkins)
    signed = hopkins[~hopkins.signed.isin(NOT_WHITE)]
    gap = (
        table.blast_pct
        + table.promyelocyte_pct
        - 100 * signed.signed.isin(["blast", "promyelocyte"]).groupby(signed.sample_id).mean()
    ).abs()
    print(
        f"\nBlasts plus promyelocytes differ from the sign-out by {gap.mean():.1f} points on average.",
        table.screen.to_dict(),
    )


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
            zoom = px_per_um / PX_PER_UM[lab]
            found = (
                as_saved(data, lab)
                if zoom == 1
                else answers(table_of(data, lab), lambda rgb, zoom=zoom: rescale(rgb, zoom))
            )
            error = (found.px_per_um / px_per_um - 1).abs()
            figures += [common.percent(found.right), common.percent(error.median()), common.percent(error < 0.1)]
        common.row(px_per_um, *figures)


def red_cell_findings(data):
    healthy = pd.concat([smearflow.analyze_image(path).red_cells for path in table_of(data, "barcelona").path]).query(
        "free"
    )
    fragments = []
    for path, points in (
        pd.read_csv(data / "chula" / "points.csv").query("split == 'val' and label == 'schistocyte'").groupby("path")
    ):
        red = smearflow.analyze_image(data / "chula" / path).red_cells
        fragments += [red.iloc[np.hypot(red.x - point.x, red.y - point.y).argmin()] for point in points.itertuples()]
    added = (
        pd.DataFrame(fragments).query("free").sample(round(0.03 * len(healthy) / 0.97), replace=True, random_state=0)
    )
    common.header("red cells", "free cells", "schistocytes, %", "finding")
    for title, cells in (("barcelona", healthy), ("with 3% of chula's schistocytes", pd.concat([healthy, added]))):
        tally = red_cells.tally(
            {name: cells[name].to_numpy() for name in cells}, {"x": np.empty(0), "in_clump": np.empty(0)}
        )
        row = red_cells.summary(pd.DataFrame([tally], columns=red_cells.TALLIES), pd.Series([False])).iloc[0]
        common.row(title, row.n_free_red_cells, row.red_schistocyte_pct, row.red_findings)


if __name__ == "__main__":
    for name, part in {
        "plain": plain,
        "screen": screen_rates,
        "looks": looks,
        "sizes": sizes,
        "red_cells": red_cell_findings,
    }.items():
        if name in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]))
