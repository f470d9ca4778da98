"""The typing network's examples: labelled cells, drawn so that rare types and small laboratories are seen often."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import ndimage

from smearflow.arrays import Array, Rgb
from smearflow.cell_types import LABELS, members
from smearflow.images.colour import glass_colour
from smearflow.images.resample import square_around
from smearflow.networks import CROP_PX, CROP_UM
from smearflow.training import looks, sources

_KEPT_UM = 26.4  # all that the analyser's training images hold
_KEPT_PX = 176
_GRID = np.dstack(np.meshgrid(*[np.arange(CROP_PX, dtype=np.float32)] * 2))
_FROM_MIDDLE = _GRID - (CROP_PX - 1) / 2
_CELL_RADIUS_PX = 6.5 * CROP_PX / CROP_UM
_OUTWARDS = _FROM_MIDDLE / (1 + (np.linalg.norm(_FROM_MIDDLE, axis=2, keepdims=True) / _CELL_RADIUS_PX) ** 6) ** 0.25


def _cut(path: str, px_per_um: float, x: float | None = None, y: float | None = None) -> Rgb:
    rgb = sources.read_pixels(path)
    x, y = (rgb.shape[1] - 1) / 2 if x is None else x, (rgb.shape[0] - 1) / 2 if y is None else y
    return square_around(rgb, x, y, _KEPT_UM * px_per_um, _KEPT_PX)


def _cut_labelled(path: str, lab: str, mask: object) -> Rgb:
    if not isinstance(mask, str):
        return _cut(path, sources.PX_PER_UM[lab])
    regions, _ = ndimage.label(sources.read_pixels(mask))
    cell = regions == np.bincount(regions.ravel())[1:].argmax() + 1
    y, x = ndimage.center_of_mass(cell)
    return _cut(path, sources.nominal_scale(lab, cell.sum()), x, y)


def lab_palettes(data: Path, leave_out: Collection[str]) -> dict[str, looks.Palette]:
    """The colours of every laboratory with white cells, typed or not."""
    crops: dict[str, list[Rgb]] = {}
    for row in (
        sources.read_table(data, "labels", leave_out)
        .sample(frac=1, random_state=0)
        .groupby("lab")
        .head(150)
        .itertuples()
    ):
        crops.setdefault(row.lab, []).append(_cut_labelled(row.path, row.lab, row.mask))
    for box in sources.read_table(data, "boxes").query("kind == 'white_cell'").itertuples():
        crops.setdefault(box.lab, []).append(
            _cut(box.path, sources.PX_PER_UM[box.lab], (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2)
        )
    return {lab: looks.Palette.of(images) for lab, images in crops.items()}


@dataclass
class CellCrops:
    table: pd.DataFrame
    palettes: dict[str, looks.Palette]

    def __post_init__(self) -> None:
        self.images = [_cut_labelled(row.path, row.lab, row.mask) for row in self.table.itertuples()]
        self.glass = [glass_colour(image) for image in self.images]
        self.allowed = np.array([[label in members(given) for label in LABELS] for given in self.table.label])
        self.labs, self.labels = self.table.lab.to_numpy(), self.table.label.to_numpy()
        weights = self.table.groupby(["lab", "label"]).path.transform("size").to_numpy().clip(min=25) ** -0.4
        self.chance = weights / weights.sum()

    def plain(self) -> Array:
        """Every cell as inference would cut it."""
        middle, side = (_KEPT_PX - 1) / 2, _KEPT_PX * CROP_UM / _KEPT_UM
        return np.stack([square_around(image, middle, middle, side, CROP_PX) for image in self.images])

    def batch(self, rng: Generator, size: int) -> tuple[Array, Array]:
        """Varied crops, and for each the types that its label allows."""
        chosen = rng.choice(len(self.images), size, p=self.chance)
        return np.stack([self._varied(rng, index) for index in chosen]), self.allowed[chosen]

    def _varied(self, rng: Generator, index: int) -> Rgb:
        px_per_um, kept_px_per_um = CROP_PX / CROP_UM, _KEPT_PX / _KEPT_UM
        centre = (_KEPT_PX - 1) / 2 + rng.normal(0, 0.6 * kept_px_per_um, 2)
        view = looks.random_view(rng, centre, np.exp(rng.normal(0, 0.08)) * px_per_um / kept_px_per_um, CROP_PX)
        # White cells spread more or less with the film's thickness, while red cells keep their size.
        shrink = rng.normal(0, 0.06)
        if self.labels[index] == "blast" and rng.random() < 0.4:
            shrink += rng.uniform(0, 0.3)  # a small, round blast must not pass for a lymphocyte
        points = cv2.transform(_GRID + np.float32(shrink) * _OUTWARDS, cv2.invertAffineTransform(view))
        rgb = cv2.remap(self.images[index], points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        strength = 1.0 if rng.random() < 0.75 else 0.25
        own = self.palettes[self.labs[index]]
        rgb = looks.restain(rng, rgb, self.glass[index], own, list(self.palettes.values()), strength)
        return looks.rephotograph(rng, rgb, px_per_um, strength)
