"""What the public sets' own masks, boxes, points and cell types say about each map. Nothing here is guessed."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import ndimage

from smearflow.arrays import Array, Mask
from smearflow.cell_types import type_named
from smearflow.images.resample import rescale
from smearflow.networks.shipped import NUCLEUS, PLATELET, RED, RED_CORE, WHITE, WHITE_CORE
from smearflow.networks.training import datasets, parallel
from smearflow.networks.training.cell_crops import cut_out_cell
from smearflow.networks.training.datasets import CUT_OUT, FIELD, DataSet
from smearflow.networks.training.examples import PX_PER_UM, Example, core

_MOST_PER_TYPE = 260
_NO_WHITE: dict[int, Array | float] = {WHITE: 0, NUCLEUS: 0, WHITE_CORE: 0}
_NO_RED: dict[int, Array | float] = {RED: 0, RED_CORE: 0}


def _ellipse(example: Example, x: float, y: float, half_width: float, half_height: float) -> Mask:
    rows, columns = np.ogrid[: example.rgb.shape[0], : example.rgb.shape[1]]
    inside: Mask = ((columns - x) / half_width) ** 2 + ((rows - y) / half_height) ** 2 <= 1
    return inside


def _read(dataset: DataSet, path: str, px_per_um: float, label: str = "") -> Example:
    rgb = rescale(datasets.read_rgb(dataset, path), PX_PER_UM / px_per_um)
    example = Example.unlabelled(dataset.name, rgb, label, dataset.kind)
    example.true_scale = not dataset.scale_varies
    return example


def _state_cell(example: Example, cell: Array) -> None:
    """`cell` is 1 on every white cell, and 0 elsewhere."""
    example.state(cell >= 0, {WHITE: cell, WHITE_CORE: core(ndimage.label(cell > 0.5)[0])})
    example.state(cell > 0.9, {PLATELET: 0} | _NO_RED)
    example.state(cell < 0.1, {NUCLEUS: 0})


def _labelled(dataset: DataSet, path: str, label: str, mask_path: str) -> Example:
    if mask_path:
        mask = datasets.read_mask(dataset, mask_path)
        px_per_um = dataset.scale_of(float(np.bincount(ndimage.label(mask)[0].ravel())[1:].max()))
        example = _read(dataset, path, px_per_um, label)
        cell, nucleus = (rescale(part.astype(np.float32), PX_PER_UM / px_per_um) for part in (mask > 0, mask == 2))
        _state_cell(example, cell)
        if nucleus.any():
            example.state(cell >= 0, {NUCLEUS: nucleus})
        return example
    example = _read(dataset, path, dataset.px_per_um, label)
    height, width = example.rgb.shape[:2]
    middle = _ellipse(example, width / 2, height / 2, PX_PER_UM, PX_PER_UM)
    if dataset.kind == CUT_OUT:
        _state_cell(example, cut_out_cell(example.rgb).astype(np.float32))
        example.state(np.ones_like(middle), {PLATELET: 0} | _NO_RED)
    elif dataset.kind != FIELD and label not in ("platelet", "smudge"):  # too small or ragged to be sure of the middle
        example.state(middle, {WHITE: 1, PLATELET: 0} | _NO_RED)
    return example


def _boxed(dataset: DataSet, path: str, boxes: pd.DataFrame) -> Example:
    example = _read(dataset, path, dataset.px_per_um)
    zoom = PX_PER_UM / dataset.px_per_um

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


def _pointed(dataset: DataSet, path: str, points: pd.DataFrame) -> Example:
    example = _read(dataset, path, dataset.px_per_um)
    for x, y in points[["x", "y"]].to_numpy() * PX_PER_UM / dataset.px_per_um:
        example.state(_ellipse(example, x, y, 0.6 * PX_PER_UM, 0.6 * PX_PER_UM), {RED: 1, PLATELET: 0} | _NO_WHITE)
    return example


def examples(sets: Sequence[DataSet]) -> Iterator[Example]:
    """The sets' `train` pictures, less some of the common types, with what their labels say."""
    table = datasets.read_table(sets, "labels").sample(frac=1, random_state=0)
    table["label"] = table.label.map(lambda label: type_named(label) or label)
    rank = table.groupby(["lab", "label"]).cumcount()
    chosen = table[rank < _MOST_PER_TYPE * np.where(table.label.isin(["blast", "smudge"]), 2, 1)]
    yield from parallel.starmap(
        _labelled, ((row.dataset, row.path, row.label, row.mask) for row in chosen.itertuples())
    )
    for name, read in (("boxes", _boxed), ("points", _pointed)):
        pictures = datasets.read_table(sets, name).groupby(["lab", "path"])
        yield from parallel.starmap(read, ((rows.dataset.iloc[0], path, rows) for (_, path), rows in pictures))
