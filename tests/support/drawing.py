"""Drawn images with known answers."""

from functools import cache

import numpy as np
import tifffile

from smearflow.images.encode import jpeg
from smearflow.simulator import smear


@cache
def single(label, seed=0):
    return smear.single_cell(np.random.default_rng([seed, len(label)]), label)


@cache
def field(*labels, seed=0, size=(720, 540)):
    return smear.draw(np.random.default_rng(seed), labels, *size)


def write_cells(folder, labels, first_seed=0):
    """One analyser's picture for each label, named 0.jpg, 1.jpg and so on from `first_seed`."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed, label in enumerate(labels, first_seed):
        (folder / f"{seed}.jpg").write_bytes(jpeg(single(label, seed).rgb))
    return folder


def write_pyramid(path, rgb, pixel_size_um=0.1, **options):
    options = {
        "tile": (256, 256),
        "photometric": "rgb",
        "compression": "jpeg",
        "compressionargs": {"level": 92},
    } | options
    if pixel_size_um:
        options |= {"resolution": (1e4 / pixel_size_um,) * 2, "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(path) as file:
        file.write(rgb, subifds=1, **options)
        file.write(rgb[2::4, 2::4], subfiletype=1, **options)
    return path
