"""Measurements of red cells that do not change when a cell is turned: what the shape classifier reads."""

from dataclasses import dataclass

import numpy as np

from smearflow.arrays import Array
from smearflow.red_cells.rays import DIRECTIONS, RAYS, RedCellOutlines, sample
from smearflow.segmentation.maps import Maps

_RINGS = np.linspace(0.05, 1.15, 12, dtype=np.float32)
_PALE = 0.6  # of the rim's density


@dataclass(frozen=True)
class Measured:
    """Arrays with a row for each red cell."""

    diameter_um: Array
    elongation: Array  # long axis over short axis
    central_pallor: Array  # share of the diameter
    descriptors: Array  # (cells, n)


def measure(maps: Maps, outlines: RedCellOutlines) -> Measured:
    """Measure outlined red cells along their rays.

    Parameters
    ----------
    maps : Maps
        The segmentation network's output for one image.
    outlines : RedCellOutlines
        From `rays.outline`, with at least one cell.

    Returns
    -------
    Measured
        Each cell's diameter in µm, its elongation from 1, its central pallor from 0 to 1, and its descriptors.
    """
    radii = outlines.radii_um.astype(np.float32)
    mean_square = (radii**2).mean(axis=1, keepdims=True)
    diameter = 2 * np.sqrt(mean_square[:, 0])
    moment = (radii**4 * DIRECTIONS**2).sum(axis=1) / (radii**4).sum(axis=1)
    elongation = np.sqrt((1 + np.abs(moment)) / np.maximum(1 - np.abs(moment), 1e-3))

    points = outlines.centres[:, None, None] + (DIRECTIONS * radii * maps.px_per_um)[:, None] * _RINGS[:, None]
    density = sample(outlines.density, points, 0)  # (cells, rings, rays)
    profile = density.mean(axis=2)
    rim = np.maximum(profile[:, 4:9].max(axis=1, keepdims=True), 0.02)
    relative = density / rim[..., None]
    pallor = np.sqrt(((relative[:, :8] < _PALE).mean(axis=2) * _RINGS[:8]).sum(axis=1) / _RINGS[:10].sum())

    shape = radii / np.sqrt(mean_square)
    harmonics, spectra = np.fft.rfft(shape) / RAYS, np.fft.rfft(relative[:, 1:], axis=2) / RAYS
    ring_harmonics, ripple = spectra[:, :8, 1:4], np.log(np.abs(spectra[:, 3:, 6:]).mean(axis=2) + 1e-3)
    bend = np.roll(shape, 1, axis=1) + np.roll(shape, -1, axis=1) - 2 * shape
    usual = outlines.free if outlines.free.sum() >= 5 else slice(None)
    descriptors = np.column_stack(
        [
            np.log(diameter),
            np.log(diameter / np.median(diameter[usual])),
            np.log(rim / np.median(rim[usual])),
            np.log(elongation),
            pallor,
            outlines.hidden.mean(axis=1),
            np.sqrt(np.abs(harmonics[:, 1:])),
            np.sort(shape, axis=1)[:, [0, 4, -5, -1]],
            np.sort(bend * ~outlines.hidden, axis=1)[:, [0, 2, 7, -8, -3, -1]],
            profile / rim,
            np.sqrt(np.abs(ring_harmonics)).reshape(len(radii), -1),
            (ring_harmonics[:, :5, 1] * np.exp(1j * np.angle(moment))[:, None]).real,  # a slit along the long axis
            relative[:, 1:9].std(axis=2),
            ripple,  # a burr cell's spikes are too fine for its outline
            ripple - np.median(ripple[usual], axis=0),
            profile / rim - np.median((profile / rim)[usual], axis=0),
            np.sort(relative[:, 1:9].reshape(len(radii), -1), axis=1)[:, 10::39],
        ]
    )
    return Measured(diameter, elongation, pallor, descriptors.astype(np.float32))
