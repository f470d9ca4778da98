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
from smearflow.cell_types import GROUP_OF, LABELS, members
from smearflow.images.colour import glass_colour, white_balanced
from smearflow.images.resample import square_around
from smearflow.networks import shipped
from smearflow.networks.shipped import CROP_PX, CROP_UM
from smearflow.networks.training import augmentation, sources
from smearflow.segmentation import instances, maps, network

_KEPT_UM = 26.4  # all that the analyser's training images hold
_KEPT_PX = 176
_KEPT_PX_PER_UM, _PX_PER_UM = _KEPT_PX / _KEPT_UM, CROP_PX / CROP_UM
_INNER = np.pad(np.ones((36, 36), bool), (_KEPT_PX - 36) // 2)
# In a thick film a cell dries small and dark. This is the most, as a log, by which each group's diameter then falls.
_MOST_CONTRACTION = {"neutrophil": 0.6, "eosinophil": 0.5, "basophil": 0.3, "monocyte": 0.25, "blast": 0.35}
_MOST_CONTRACTION |= {"lymphocyte": 0.25, "immature_granulocyte": 0.15}
_RESPREAD, _CROWDED, _RECOLOURED = 0.3, 0.25, 0.35  # shares of the examples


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


def lab_palettes(data: Path, leave_out: Collection[str]) -> dict[str, augmentation.Palette]:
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
    return {lab: augmentation.Palette.of(images) for lab, images in crops.items()}


@dataclass(frozen=True)
class _Cell:
    rgb: Rgb
    glass: Array
    cover: Array  # 255 on the cell and its rim; model-labelled, by the outliner
    centre: Array
    radius_um: float  # 0 if the outliner finds no cell

    @classmethod
    def at_middle(cls, rgb: Rgb) -> _Cell:
        cells, _ = network.segment(rgb, maps.predict(shipped.load(shipped.SEGMENTATION), rgb, _KEPT_PX_PER_UM))
        mask = (cells == instances.most_under(cells, _INNER)) & (cells > 0)
        centre = np.array(ndimage.center_of_mass(mask))[::-1] if mask.any() else np.full(2, (_KEPT_PX - 1) / 2)
        cover = cv2.GaussianBlur(cv2.dilate(mask * np.uint8(255), np.ones((3, 3))), (0, 0), 1)
        return cls(rgb, glass_colour(rgb), cover, centre, np.sqrt(mask.sum() / np.pi) / _KEPT_PX_PER_UM)

    def view(self, rng: Generator, zoom: float, offset_um: Array) -> tuple[Array, Array]:
        """Optical density and cover, from 0 to 1, turned and flipped at random."""
        zoom *= _PX_PER_UM / _KEPT_PX_PER_UM
        view = (
            augmentation.random_view(rng, self.centre, zoom, CROP_PX) + np.c_[np.zeros((2, 2)), offset_um * _PX_PER_UM]
        )
        rgb = cv2.GaussianBlur(self.rgb, (0, 0), 0.4 / zoom) if zoom < 0.62 else self.rgb
        cover = cv2.warpAffine(self.cover, view, (CROP_PX, CROP_PX))
        return augmentation.density(augmentation.warp(rgb, view, CROP_PX), self.glass), cv2.merge(
            [cover / np.float32(255)] * 3
        )


@dataclass
class CellCrops:
    table: pd.DataFrame
    palettes: dict[str, augmentation.Palette]

    def __post_init__(self) -> None:
        self.cells = [_Cell.at_middle(_cut_labelled(row.path, row.lab, row.mask)) for row in self.table.itertuples()]
        self.allowed = np.array([[label in members(given) for label in LABELS] for given in self.table.label])
        self.labs, self.labels = self.table.lab.to_numpy(), self.table.label.to_numpy()
        outlined = np.array([cell.radius_um > 0 for cell in self.cells])
        self.outlined = {lab: np.flatnonzero(outlined & (self.labs == lab)) for lab in set(self.labs)}
        weights = self.table.groupby(["lab", "label"]).path.transform("size").to_numpy().clip(min=25) ** -0.4
        self.chance = weights / weights.sum()

    def plain(self) -> Array:
        """Every cell as inference would cut it."""
        side = CROP_UM * _KEPT_PX_PER_UM
        return np.stack([square_around(cell.rgb, cell.centre[0], cell.centre[1], side, CROP_PX) for cell in self.cells])

    def batch(self, rng: Generator, size: int) -> tuple[Array, Array]:
        """Varied crops, and for each the types that its label allows."""
        chosen = rng.choice(len(self.cells), size, p=self.chance)
        return np.stack([self._varied(rng, index) for index in chosen]), self.allowed[chosen]

    def _placed(self, rng: Generator, index: int) -> Array:
        """The cell's density, at times as another film would show it, and at times among other white cells."""
        cell, label, peers = self.cells[index], self.labels[index], self.outlined[self.labs[index]]
        zoom, offset, spread = np.exp(rng.normal(0, 0.08)), rng.normal(0, 0.5, 2), 0.0
        if cell.radius_um and rng.random() < _RESPREAD:
            spread = rng.normal(0, 0.06) - rng.uniform(-0.2, 1) * _MOST_CONTRACTION.get(GROUP_OF.get(label, label), 0)
        od, cover = cell.view(rng, zoom * np.exp(spread), offset)
        if spread:  # the red cells keep their size, and the same stain lies in a smaller area
            around, hole = self.cells[rng.choice(peers)].view(rng, zoom, offset)
            od = cover * od * float(np.exp(-spread * rng.uniform(0, 1))) + (1 - cover) * (1 - hole) * around
        if cell.radius_um and rng.random() < _CROWDED:  # else only leukaemia would show neighbours
            start = rng.uniform(0, 2 * np.pi)
            for angle in start + rng.choice(5, rng.integers(1, 5), replace=False) * 2 * np.pi / 5:
                other = self.cells[rng.choice(peers)]
                reach = zoom * (cell.radius_um * np.exp(spread) + other.radius_um + rng.uniform(-2, 1))
                beside, its_cover = other.view(rng, zoom, offset + reach * np.array([np.cos(angle), np.sin(angle)]))
                od += its_cover * (1 - cover * (rng.random() < 0.6)) * (beside - od)
        return od

    def _varied(self, rng: Generator, index: int) -> Rgb:
        strength, own = 1.0 if rng.random() < 0.75 else 0.25, self.palettes[self.labs[index]]
        glass = self.cells[index].glass
        rgb = augmentation.restain(rng, self._placed(rng, index), glass, own, list(self.palettes.values()), strength)
        rgb = white_balanced(augmentation.rephotograph(rng, rgb, _PX_PER_UM, strength))
        return augmentation.recolour(rng, rgb) if rng.random() < _RECOLOURED * strength else rgb
