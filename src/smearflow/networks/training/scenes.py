"""Compose real cut-outs into fields whose masks are exact, with the touching cells and the dirt that real ones have."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from smearflow.arrays import Array
from smearflow.networks.shipped import MAPS, NUCLEUS, PLATELET, RED_CORE, WHITE
from smearflow.networks.training import clutter, density, views
from smearflow.networks.training.cutouts import Cutout
from smearflow.networks.training.examples import PX_PER_UM, Example, InstanceMasks, core, maps_of

_SIDE_PX = 336
_GLASS = np.array([250.0, 228.0, 205.0])
_NOTHING: dict[int, Array | float] = dict.fromkeys(range(len(MAPS)), 0)
_Box = tuple[slice, slice]


@dataclass
class _Canvas:
    rng: Generator
    od: Array

    def __post_init__(self) -> None:
        shape = self.od.shape[:2]
        white, red, platelet = (np.zeros(shape, np.int32) for _ in range(3))
        self.outlines = InstanceMasks(white, np.zeros(shape, bool), red, platelet)
        self.red_core, self.white_depth = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        self.nucleus_unknown = np.zeros(shape, bool)

    def _place(self, cutout: Cutout, centre: Array, zoom: float) -> tuple[_Box, Array, Array, Array, Array] | None:
        """A turned cut-out's box, density, mask, nucleus and core, less what falls off the canvas."""
        size = int(max(cutout.layers.shape[:2]) * zoom * 1.3) + 4
        view = views.random_view(self.rng, np.array(cutout.layers.shape[1::-1]) / 2, zoom, size, 0.04)
        layers = cv2.warpAffine(cutout.layers, view, (size, size))
        layers = np.dstack([layers, core((layers[..., 3] > 0.5).astype(np.int32))])
        left, top = (centre - size / 2).astype(int)
        box = slice(max(top, 0), max(top + size, 0)), slice(max(left, 0), max(left + size, 0))
        height, width = self.od[box].shape[:2]
        if not height or not width:
            return None
        layers = layers[box[0].start - top :, box[1].start - left :][:height, :width]
        return box, layers[..., :3], layers[..., 3] > 0.5, layers[..., 4] > 0.5, layers[..., 5]

    def add_red(self, cutout: Cutout, centre: Array, zoom: float, colour: Array) -> None:
        if placed := self._place(cutout, centre, zoom):
            box, od, mask, _, depth = placed
            own = cutout.layers[cutout.layers[..., 3] > 0, :3].mean(axis=0).clip(min=0.03)
            od = od * (colour / own * self.rng.normal(1, 0.08)).astype(np.float32) * _feather(mask, 0.7, grow=True)
            self.od[box] = np.maximum(self.od[box], od) + 0.5 * np.minimum(self.od[box], od)
            self.outlines.red[box][mask] = 1
            self.red_core[box] = np.maximum(self.red_core[box], depth)

    def add_white(self, cutout: Cutout, centre: Array, zoom: float, number: int) -> None:
        if placed := self._place(cutout, centre, zoom):
            box, od, mask, nucleus, depth = placed
            mask &= depth * self.rng.uniform(1, 3) > self.white_depth[box]  # pressed cells meet along a flat side
            if self.rng.random() < 0.3:  # red cells dent soft cytoplasm
                mask &= (self.outlines.red[box] == 0) | (depth > self.rng.uniform(0.1, 0.25)) | nucleus
            stain = self.rng.uniform(0.45, 1) if self.rng.random() < 0.25 else self.rng.normal(1, 0.06)  # some are pale
            self._cover(box, od * np.float32(stain), mask)
            self.white_depth[box][mask] = depth[mask]
            self.outlines.white[box][mask] = number
            self.outlines.nucleus[box][mask] = nucleus[mask]
            self.nucleus_unknown[box][mask] = not cutout.layers[..., 4].any()

    def add_platelet(self, cutout: Cutout, centre: Array, radius_um: float) -> None:
        if placed := self._place(cutout, centre, radius_um * PX_PER_UM / cutout.radius_px):
            box, od, mask, _, _ = placed
            mask &= self.outlines.white[box] == 0
            self._cover(box, od * np.float32(self.rng.uniform(0.35, 1.2)), mask)
            self.outlines.platelet[box][mask] = 1

    def add_clump(self, platelets: list[Cutout]) -> None:
        """Platelets that lie against and on each other, over as much glass as a white cell."""
        rng = self.rng
        count, centre, radius_um = rng.integers(4, 60), rng.uniform(0, self.od.shape[1::-1]), rng.uniform(0.9, 1.7)
        reach = rng.uniform(0.5, 1.0) * radius_um * PX_PER_UM * np.sqrt(count * rng.random(count))
        for offset in reach * np.exp(2j * np.pi * rng.random(count)):
            at = centre + np.array([offset.real, offset.imag])
            self.add_platelet(_pick(rng, platelets), at, radius_um * rng.uniform(0.7, 1.3))

    def _cover(self, box: _Box, od: Array, mask: Array) -> None:
        alpha = _feather(mask, 0.6, grow=False)
        self.od[box] += alpha * (od - self.od[box])
        self.outlines.red[box][mask] = 0
        self.red_core[box][mask] = 0


def _feather(mask: Array, sigma: float, grow: bool) -> Array:
    solid = cv2.dilate(mask.view(np.uint8), np.ones((3, 3))) if grow else mask
    return cv2.GaussianBlur(solid.astype(np.float32), (0, 0), sigma)[..., None]


def _pick(rng: Generator, cutouts: list[Cutout]) -> Cutout:
    return cutouts[rng.integers(len(cutouts))]


def _white_cells(rng: Generator, cutouts: dict[str, list[Cutout]]) -> list[tuple[Cutout, Array, float]]:
    """Each cell with its place and zoom. Many lie against an earlier one."""
    kinds = [kind for kind in cutouts if kind not in ("red", "platelet")]
    kinds += [kind for kind in ("blast", "lymphocyte", "erythroblast") if kind in cutouts] * 2
    placed: list[tuple[Cutout, Array, float]] = []
    for _ in range(rng.choice([0, 2, 3, 5, 8, 14])):
        cutout, zoom = _pick(rng, cutouts[rng.choice(kinds)]), float(np.exp(rng.normal(-0.04, 0.1)))
        centre = rng.uniform(0, _SIDE_PX, 2)
        if placed and rng.random() < 0.6:
            other, at, other_zoom = placed[rng.integers(len(placed))]
            angle, reach = rng.uniform(0, 2 * np.pi), other.radius_px * other_zoom + cutout.radius_px * zoom
            centre = at + np.array([np.cos(angle), np.sin(angle)]) * reach * rng.uniform(0.72, 1.03)
        if all(np.hypot(*(centre - at)) > 0.71 * (c.radius_px * z + cutout.radius_px * zoom) for c, at, z in placed):
            placed.append((cutout, centre, zoom))
    return placed


def compose(rng: Generator, cutouts: dict[str, list[Cutout]]) -> Example:
    """A field of red cells, white cells, platelets and dirt."""
    canvas = _Canvas(rng, np.zeros((_SIDE_PX, _SIDE_PX, 3), np.float32))
    whites = _white_cells(rng, cutouts)
    centres = np.array([centre for _, centre, _ in whites]).reshape(-1, 2)
    radii = np.array([cutout.radius_px * zoom for cutout, _, zoom in whites])
    colour = np.array([0.26, 0.42, 0.24]) * np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.13, 3))
    spacing = rng.uniform(0.55, 1.0)
    for _ in range(rng.choice([10, 40, 100, 250])):
        cutout, centre = _pick(rng, cutouts["red"]), rng.uniform(-10, _SIDE_PX + 10, 2)
        least = np.where(np.arange(len(radii)) < len(whites), 0.8, spacing) * (radii + cutout.radius_px)
        if (np.hypot(*(centres - centre).T) > least).all():
            canvas.add_red(cutout, centre, rng.normal(1, 0.04), colour)
            centres, radii = np.vstack([centres, centre]), np.append(radii, cutout.radius_px)
    for number, (cutout, centre, zoom) in enumerate(whites, 1):
        canvas.add_white(cutout, centre, zoom, number)
    for _ in range(rng.integers(16)):
        centre, clump = rng.uniform(0, _SIDE_PX, 2), rng.integers(4, 25) if rng.random() < 0.04 else 1
        for offset in rng.normal(0, 0.7 * PX_PER_UM * np.sqrt(clump - 1), (clump, 2)):
            radius_um = rng.uniform(1.8, 3.2) if clump == 1 and rng.random() < 0.1 else rng.uniform(0.7, 1.7)
            canvas.add_platelet(_pick(rng, cutouts["platelet"]), centre + offset, radius_um)
    if rng.random() < 0.2:
        canvas.add_clump(cutouts["platelet"])
    clutter.add_dirt(rng, canvas.od)
    example = Example.unlabelled("scene", density.to_rgb(canvas.od, _GLASS))
    example.state(np.ones(canvas.red_core.shape, bool), maps_of(canvas.outlines) | {RED_CORE: canvas.red_core})
    example.known[canvas.nucleus_unknown, NUCLEUS] = 0
    for overlay in (clutter.add_scale_bar, clutter.add_eyepiece):
        if rng.random() < 0.11:
            example.state(overlay(rng, example.rgb), _NOTHING)
    return example


def soiled(rng: Generator, real: Example, platelets: list[Cutout]) -> Example:
    """A copy of a real picture, with one of the things that are most like a white cell beside its own."""
    example = replace(real, target=real.target.copy(), known=real.known.copy())
    canvas, kind = _Canvas(rng, density.from_rgb(real.rgb, real.glass)), rng.random()
    canvas.outlines.white[:] = real.target[..., WHITE] > 64
    if kind < 0.5:
        example.state(clutter.add_cake(rng, canvas.od, canvas.outlines.white > 0), _NOTHING)
    elif kind < 0.8:
        canvas.add_clump(platelets)
        example.state(canvas.outlines.platelet > 0, _NOTHING | {PLATELET: 1})
    example.rgb = density.to_rgb(canvas.od, real.glass)
    if kind >= 0.8:
        example.state(clutter.add_scale_bar(rng, example.rgb), _NOTHING)
    example.focus = cv2.absdiff(example.rgb, real.rgb)[..., 1] > 20
    return example


def no_smear(rng: Generator) -> Example:
    """A picture of something else, in which nothing must be found."""
    example = Example.unlabelled("scene", clutter.other_picture(rng, _SIDE_PX))
    example.known[:], example.true_scale = 255, False
    return example
