"""Time each family of features beside its peers, on the same pixels and settings, on one core.

python benchmarks/features.py DATA PYTHON

PYTHON is an interpreter that has Nyxus, which has no build past 3.13.
"""

import common  # isort: skip

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import mahotas
import numpy as np
import pywt
from cp_measure.core.measuregranularity import get_granularity
from PIL import Image
from scipy import ndimage, stats
from skimage.measure import regionprops

import smearflow
from smearflow.features import granulometry, shape
from smearflow.features.catalogue import Choice
from smearflow.features.cell import Cell
from smearflow.features.cooccurrence import HARALICK_13
from smearflow.features.sets import FAMILIES

SHAPE = "area perimeter_crofton axis_major_length eccentricity orientation extent euler_number solidity moments_hu"


def real_cells(data):
    """The cells of 15,000 to 23,000 pixels that have public masks, each cut to its box."""
    for path in sorted((data / "cellavision_blog").glob("*/*.jpg")):
        rgb, mask = (
            np.asarray(Image.open(file)) for file in (path, data / "cellavision_blog" / "masks" / f"{path.stem}.png")
        )
        if 15_000 < (mask > 0).sum() < 23_000:
            (box,) = ndimage.find_objects((mask > 0).astype(int))
            yield Cell.cut(rgb[box], mask[box] > 0, mask[box] == 2, 10)


def nyxus_ms(python, cells):
    """Nyxus's time for each family that it has."""
    with TemporaryDirectory() as folder:
        np.savez(f"{folder}/cells.npz", *(np.stack([cell.channel("green"), cell.masks[2]]) for cell in cells))
        line = [python, Path(__file__).with_name("nyxus_peer.py"), f"{folder}/cells.npz"]
        return json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)


def haralick(levels, cell):
    return mahotas.features.haralick((levels + 1) * cell.masks[2], ignore_zeros=True, return_mean=True)


def wavelets(cell):
    height, width = (side // 4 * 4 for side in cell.regions.shape)
    mask = cell.masks[2][:height, :width]
    for _, details in pywt.swt2(cell.channel("green")[:height, :width], "haar", 2):
        for detail in map(np.abs, details):
            stats.describe(detail[mask > 0])
            mahotas.features.haralick((np.minimum(detail, 63).astype(np.uint8) + 1) * mask, ignore_zeros=True)


def ours(family, *statistics):
    """Ours measures all three regions in the time that is set against a peer's one."""
    return lambda cell: FAMILIES[family].measure(cell, Choice(("green",), statistics))


def main(data, python):
    cells = list(real_cells(data)) * 3
    nyxus = nyxus_ms(python, cells)
    contests = {
        "shape": (
            lambda cell: shape.of_region(cell.masks[2], 10),
            {
                "scikit-image": lambda cell: [
                    getattr(own, name) for own in regionprops(cell.masks[2]) for name in SHAPE.split()
                ],
            },
        ),
        "intensity": (ours("intensity"), {}),
        "cooccurrence": (
            ours("cooccurrence", *HARALICK_13),
            {"mahotas": lambda cell: haralick(cell.channel("green") >> 2, cell)},
        ),
        "run_length": (ours("run_length"), {}),
        "feature_matrix": (ours("feature_matrix"), {}),
        "wavelet": (ours("wavelet"), {"PyWavelets with mahotas": wavelets}),
        "granulometry": (
            ours("granulometry"),
            {
                "cp_measure": lambda cell: get_granularity(
                    cell.masks[2].astype(int),
                    cell.channel("green") / 255,
                    subsample_size=1,
                    granular_spectrum_length=granulometry.STEPS,
                )
            },
        ),
    }
    common.header("family", "ours, ms", "peers, ms", "times as fast as the fastest")
    for family, (own, peers) in contests.items():
        own_ms, peer_ms = (
            common.median_ms(own, cells),
            {name: common.median_ms(peer, cells) for name, peer in peers.items()},
        )
        if family in nyxus:
            peer_ms["Nyxus"] = nyxus[family]
        listed = ", ".join(f"{name} {ms:.3g}" for name, ms in peer_ms.items())
        common.row(family, own_ms, listed or "no open tool has it", min(peer_ms.values()) / own_ms if peer_ms else "")

    def measured(name, size_um):
        return lambda cell: smearflow.measure(cell.rgb, cell.masks[2], cell.masks[0], name, size_um)

    yardstick = nyxus["cooccurrence"]
    common.header("`smearflow.measure`, all regions", "ms", "of Nyxus's co-occurrence")
    for name in ("standard", "full"):
        for title, size_um in ((name, 0.1), (f"{name}, resampled from 9.5 px/µm", 1 / 9.5)):
            common.row(title, ms := common.median_ms(measured(name, size_um), cells), ms / yardstick)
    common.header("field, in cells", "ms per cell")
    for side in (3, 20):
        rgb, whole, nucleus = (
            np.tile(part, (side, side, 1)[: part.ndim]) for part in (cells[0].rgb, *cells[0].masks[::-2])
        )
        arguments = (rgb, ndimage.label(whole)[0], nucleus, "standard", 0.1)
        common.row(side**2, common.median_ms(lambda given: smearflow.measure(*given), [arguments] * 3) / side**2)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
