"""How each kind of cell is drawn. Colours are optical densities in red, green and blue."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from smearflow.arrays import Array
from smearflow.scale import RED_CELL_UM
from smearflow.simulator.patch import Patch, rim

_HAEMOGLOBIN = (0.25, 0.42, 0.23)
_MATURE_CHROMATIN = (1.25, 1.95, 0.41)
_AZURE = (0.5, 0.85, 0.22)


def red_cell(rng: Generator) -> Patch:
    """A normal red cell, with its central pallor.

    Parameters
    ----------
    rng : numpy.random.Generator
        The same state gives the same drawing.

    Returns
    -------
    Patch
        Optical densities at 10 px/µm. The cell is about 7.5 µm across.

    Examples
    --------
    >>> red_cell(np.random.default_rng(0)).density.shape
    (97, 97, 3)
    """
    patch, radius = Patch(rng, 4.8), rng.normal(RED_CELL_UM / 2, 0.15)
    depth = patch.blob(radius, stretch=rng.uniform(1, 1.06), wobble=0.01)
    pallor = np.exp(-((np.abs(patch.points - rng.normal(0, 0.2)) / rng.uniform(1.2, 1.7)) ** 3))
    patch.paint(
        depth, _HAEMOGLOBIN, rng.normal(1, 0.06) * (1 - rng.uniform(0.55, 0.8) * pallor) * (1 - 0.35 * rim(depth, 0.35))
    )
    return patch


def platelet(rng: Generator) -> Patch:
    """A platelet of the usual size.

    Parameters
    ----------
    rng : numpy.random.Generator
        The same state gives the same drawing.

    Returns
    -------
    Patch
        Optical densities at 10 px/µm. The platelet is 2 to 3 µm across.

    Examples
    --------
    >>> platelet(np.random.default_rng(0)).density.shape
    (49, 49, 3)
    """
    patch = Patch(rng, 2.4)
    depth = patch.blob(rng.uniform(1.0, 1.5), stretch=rng.uniform(1, 1.2), wobble=0.06)
    patch.paint(depth, (0.3, 0.42, 0.08))
    patch.sprinkle(depth - 0.25, _AZURE, 0.4 + patch.grains(4, 0.15))
    return patch


def _cytoplasm(patch: Patch, radius_um: float, colour: ArrayLike, wobble: float = 0.015, edge: float = 0.4) -> Array:
    depth = patch.blob(patch.rng.normal(radius_um, 0.04 * radius_um), stretch=patch.rng.uniform(1, 1.06), wobble=wobble)
    patch.paint(depth, colour, 1 + 0.07 * patch.noise(0.15) + 0.06 * patch.noise(0.6) + edge * rim(depth, 0.5))
    patch.cell = depth > 0
    return depth


def _nucleus(patch: Patch, depth: Array, body: Array, colour: ArrayLike, clumping: float, clump_um: float) -> None:
    depth = np.minimum(depth, body - 0.25)
    chromatin = np.tanh(0.8 * patch.noise(clump_um) + 0.6 * patch.noise(0.1))
    patch.paint(depth, colour, 1 + clumping * chromatin + 0.2 * rim(depth, 0.3))
    patch.nucleus = depth > 0


def _arc(patch: Patch, radius_um: float, sweep: float, half_width_um: float) -> Array:
    """The depth inside a bent sausage."""
    nearest = radius_um * np.exp(1j * np.clip(np.angle(patch.points), -sweep / 2, sweep / 2))
    return np.asarray(half_width_um - np.abs(patch.points - nearest) + 0.08 * patch.noise(0.7))


def _lobes(patch: Patch, count: int, radius_um: float, sweep: float) -> Array:
    middles = 3.1 * np.exp(1j * np.linspace(-sweep / 2, sweep / 2, count))
    lobes = [patch.blob(patch.rng.normal(radius_um, 0.12), at, patch.rng.uniform(0.88, 1.14), 0.05) for at in middles]
    return np.asarray(np.max([*lobes, _arc(patch, 3.1, sweep, 0.22)], axis=0))


def _neutrophil(patch: Patch, nucleus: Array) -> None:
    body = _cytoplasm(patch, 6.3, (0.13, 0.22, 0.04))
    patch.sprinkle(body, (0.2, 0.33, 0.1), patch.grains(4, 0.12))
    _nucleus(patch, nucleus, body, _MATURE_CHROMATIN, 0.33, 0.22)


def _segmented(patch: Patch) -> None:
    count = int(patch.rng.integers(3, 5))
    _neutrophil(patch, _lobes(patch, count, 1.9 if count == 3 else 1.6, 3.3 if count == 3 else 4.3))


def _band(patch: Patch) -> None:
    _neutrophil(patch, _arc(patch, 3.0, patch.rng.uniform(3.3, 4.2), 1.4))


def _eosinophil(patch: Patch) -> None:
    body = _cytoplasm(patch, 6.5, (0.3, 0.5, 0.2))
    patch.sprinkle(body, (0.05, 0.6, 0.45), patch.grains(2.2, 0.22))
    _nucleus(patch, _lobes(patch, 2, 2.4, 2.2), body, (1.06, 1.66, 0.35), 0.3, 0.22)


def _basophil(patch: Patch) -> None:
    body = _cytoplasm(patch, 5.7, (0.4, 0.65, 0.16))
    _nucleus(patch, _lobes(patch, 2, 2.6, 1.6), body, (0.85, 1.4, 0.32), 0.2, 0.25)
    patch.sprinkle(body, (1.5, 2.2, 0.55), patch.grains(1.6, 0.27))


def _lymphocyte(patch: Patch) -> None:
    body = _cytoplasm(patch, 4.3, (0.38, 0.4, 0.06), 0.035, 0.7)
    _nucleus(patch, patch.blob(3.5, patch.rng.uniform(0.4, 0.7), 0.96, 0.035), body, (1.1, 1.75, 0.39), 0.3, 0.2)


def _monocyte(patch: Patch) -> None:
    body = _cytoplasm(patch, 7.6, (0.38, 0.44, 0.08), 0.04)
    patch.sprinkle(body, (0.12, 0.2, 0.05), patch.grains(3, 0.1))
    patch.density *= 1 - 0.75 * np.minimum(1.6 * patch.grains(0.05, 0.35), 1)[..., None]  # vacuoles
    kidney = np.minimum(patch.blob(5.2, 0.7, 0.93, 0.05), -patch.blob(1.5, -3.6, 1.5, 0.05))
    _nucleus(patch, kidney, body, (0.92, 1.45, 0.34), 0.3, 0.18)


def _blast(patch: Patch) -> None:
    body = _cytoplasm(patch, 7.0, (0.58, 0.62, 0.1), 0.025, 0.7)
    _nucleus(patch, patch.blob(6.0, patch.rng.uniform(0.4, 0.9), wobble=0.03), body, (0.8, 1.45, 0.33), 0.13, 0.12)
    for _ in range(patch.rng.integers(1, 4)):
        patch.paint(
            0.25 * patch.blob(patch.rng.uniform(0.7, 1.1), complex(*patch.rng.uniform(-2.5, 3, 2)), wobble=0.06),
            (0.76, 1.08, 0.25),
        )


WHITE_CELLS: dict[str, Callable[[Patch], None]] = {
    "segmented_neutrophil": _segmented,
    "band_neutrophil": _band,
    "eosinophil": _eosinophil,
    "basophil": _basophil,
    "lymphocyte": _lymphocyte,
    "monocyte": _monocyte,
    "blast": _blast,
}


def white_cell(rng: Generator, label: str) -> Patch:
    """A white cell of one of the types that can be drawn, with its masks.

    Parameters
    ----------
    rng : numpy.random.Generator
        The same state gives the same drawing.
    label : str
        A key of `cells.WHITE_CELLS`, such as "blast".

    Returns
    -------
    Patch
        Optical densities at 10 px/µm, and the boolean masks `cell` and `nucleus`.

    Examples
    --------
    >>> patch = white_cell(np.random.default_rng(0), "blast")
    >>> bool(patch.cell[patch.nucleus].all())
    True
    """
    patch = Patch(rng, 9.5)
    WHITE_CELLS[label](patch)
    return patch
