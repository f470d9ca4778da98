"""An image's masks in its own pixels, put together from its regions if it has any."""

import numpy as np
import pandas as pd

from smearflow.arrays import Array, Labels
from smearflow.errors import InputError
from smearflow.images import regions
from smearflow.images.pixels import MOST_PIXELS
from smearflow.images.regions import Window
from smearflow.storage import masks
from smearflow.storage.directory import StoreDirectory


def stitch(directory: StoreDirectory, rows: pd.DataFrame, window: Window | None, cells: Array | None) -> Labels:
    """(2, height, width), from one image's index rows. Of a slide only `cells` are drawn: a seam's repeats are not."""
    whole = rows.iloc[0]
    window = window or Window(0, 0, int(whole.width), int(whole.height))
    if window.clip(int(whole.width), int(whole.height)) != window or min(window.width, window.height) <= 0:
        raise InputError(
            f"The window {tuple(window)} does not lie in the image of {whole.width} × {whole.height} pixels."
        )
    if window.width * window.height > MOST_PIXELS:
        raise InputError(f"That is over {MOST_PIXELS // 10**6} megapixels of mask. Give a smaller `window`.")
    result = np.zeros((2, window.height, window.width), np.uint16 if whole.kind == regions.IMAGE else np.uint32)
    for row in rows[rows.mask_array.notna()].to_dict("records"):
        where = (directory, row["outline_batch"], row["mask_array"], row["mask_slot"])
        if row["kind"] == regions.IMAGE:
            result[:] = masks.read(*where, slice(window.top, window.bottom), slice(window.left, window.right))
            continue
        read, step = regions.read_window(row)
        shared = window.overlap(read)
        if min(shared.width, shared.height) > 0:
            ys, xs = np.arange(shared.top, shared.bottom), np.arange(shared.left, shared.right)
            down, across = (ys - read.top) // step, (xs - read.left) // step
            part = masks.read(*where, slice(down[0], down[-1] + 1), slice(across[0], across[-1] + 1))
            numbers = regions.cell_numbers(row["region"], np.arange(int(part.max()) + 1, dtype=np.uint32))
            part = (numbers * np.isin(numbers, [] if cells is None else cells))[part][:, down - down[0]][
                :, :, across - across[0]
            ]
            target = result[
                :, ys[0] - window.top : ys[-1] + 1 - window.top, xs[0] - window.left : xs[-1] + 1 - window.left
            ]
            np.copyto(target, part, where=part[:1] > 0)
    return result
