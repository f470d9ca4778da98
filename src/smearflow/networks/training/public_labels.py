"""What the public sets' own masks, boxes, points and cell types say about each map. Nothing here is guessed."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from smearflow.arrays import Array, Mask
from smearflow.images.resample import rescale
from smearflow.networks.shipped import NUCLEUS, PLATELET, RED, RED_CORE, WHITE, WHITE_CORE
from smearflow.networks.training import sources
from smearflow.networks.training.examples import PX_PER_UM, Example, core

_MOST_PER_TYPE = 260
_NO_WHITE: dict[int, Array | float] = {WHITE: 0, NUCLEUS: 0, WHITE_CORE: 0}
_NO_RED: dict[int, Array | float] = {RED: 0, RED_CORE: 0}


def _ellipse(example: Example, x: float, y: float, half_width: float, half_height: float) -> Mask:
    rows, columns = np.ogrid[: example.rgb.shape[0], : example.rgb.shape[1]]
    inside: Mask = ((columns - x) / half_width) ** 2 + ((rows - y) / half_height) ** 2 <= 1
    return inside


def _read(path: str, lab: str, px_per_um: float | None = None, label: str = "") -> Example:
    zoom = PX_PER_UM / (px_per_um or sources.PX_PER_UM[lab])
    return Example.unlabelled(lab, rescale(sources.read_pixels(path), zoom), label)


def _centred(path: str, lab: str, label: str) -> Example:
    example = _read(path, lab, label=label)
    if label not in ("platelet", "smudge"):  # these two are too small or too ragged to be sure of the very middle
        height, width = example.rgb.shape[:2]
        example.state(_ellipse(example, width / 2, height / 2, PX_PER_UM, PX_PER_UM), {WHITE: 1, PLATELET: 0} | _NO_RED)
    return example


def _masked(path: str, lab: str, label: str, mask_path: str) -> Example:
    mask = sources.read_pixels(mask_path)
    px_per_um = sources.nominal_scale(lab, np.bincount(ndimage.label(mask)[0].ravel())[1:].max())
    example = _read(path, lab, px_per_um, label)
    cell, nucleus = (rescale(part.astype(np.float32), PX_PER_UM / px_per_um) for part in (mask > 0, mask == 2))
    example.state(cell >= 0, {WHITE: cell, WHITE_CORE: core(ndimage.label(cell > 0.5)[0])})
    example.state(cell > 0.9, {PLATELET: 0} | _NO_RED)
    example.state(cell >= 0 if nucleus.any() else cell < 0.1, {NUCLEUS: nucleus})
    example.true_scale = lab != "erbil"  # its magnification varies from image to image
    return example


def _boxed(path: str, lab: str, boxes: pd.DataFrame) -> Example:
    example = _read(path, lab)
    zoom = PX_PER_UM / sources.PX_PER_UM[lab]

    def region(kind: str, share: float) -> Mask:
        mask = np.zeros(example.rgb.shape[:2], bool)
        for x0, y0, x1, y1 in boxes.loc[boxes.kind == kind, ["x0", "y0", "x1", "y1"]].to_numpy() * zoom:
            if x1 > x0 and y1 > y0:
                mask |= _ellipse(example, (x0 + x1) / 2, (y0 + y1) / 2, share * (x1 - x0) / 2, share * (y1 - y0) / 2)
        return mask

    example.state(~region("white_cell", 1.35), _NO_WHITE)
    example.state(
        region("red_cell", 0.7) & ~region("white_cell", 1.0) & ~region("platelet", 1.2), {RED: 1, PLATELET: 0}
    )
    rings = [region("red_cell", share) for share in np.arange(0.05, 0.6, 0.1)]
    example.state(rings[-1] & ~region("white_cell", 1.0), {RED_CORE: 0.4 + 0.1 * np.sum(rings, axis=0)})
    example.state(region("white_cell", 0.5), {WHITE: 1, PLATELET: 0} | _NO_RED)
    example.state(region("platelet", 0.55), {PLATELET: 1} | _NO_RED)
    return example


def _pointed(path: str, lab: str, points: pd.DataFrame) -> Example:
    example = _read(path, lab)
    for x, y in points[["x", "y"]].to_numpy() * PX_PER_UM / sources.PX_PER_UM[lab]:
        example.state(_ellipse(example, x, y, 0.6 * PX_PER_UM, 0.6 * PX_PER_UM), {RED: 1, PLATELET: 0} | _NO_WHITE)
    return example


def examples(data: Path, leave_out: Collection[str]) -> Iterator[Example]:
    table = sources.read_table(data, "labels", leave_out).sample(frac=1, random_state=0)
    table = table[~sources.is_held_out(table) | table["mask"].notna()]
    rank = table.groupby(["lab", "label"]).cumcount()
    for row in table[rank < _MOST_PER_TYPE * np.where(table.label.isin(["blast", "smudge"]), 2, 1)].itertuples():
        if isinstance(row.mask, str):
            yield _masked(row.path, row.lab, row.label, row.mask)
        else:
            yield _centred(row.path, row.lab, row.label)
    for name, read in (("boxes", _boxed), ("points", _pointed)):
        for (path, lab), rows in sources.read_table(data, name).groupby(["path", "lab"]):
            yield read(path, lab, rows)
