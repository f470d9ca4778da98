"""Masks in Zarr: one sharded array, (images, 2, height, width), for a batch's images of about one size."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import zarr
from zarr.codecs import BloscCodec

from smearflow.arrays import Labels
from smearflow.storage.directory import StoreDirectory

_SIZE_STEP = 32
_CHUNK_SIDE = 1024
_MOST_WAITING_PIXELS = 24_000_000


class MaskWriter:
    """No other writer touches this one's arrays, and each array is written once."""

    def __init__(self, directory: StoreDirectory, batch: str) -> None:
        self._directory, self._batch, self._round, self._pixels = directory, batch, 0, 0
        self._waiting: dict[tuple[int, ...], list[tuple[Labels, Labels]]] = defaultdict(list)

    def _name(self, shape: tuple[int, ...]) -> str:
        return f"{self._round}-{shape[0]}x{shape[1]}"

    def add(self, cells: Labels, nuclei: Labels) -> tuple[str, int]:
        """The array and the slot that the masks will have."""
        if self._pixels > _MOST_WAITING_PIXELS:
            self.flush()
        shape = tuple(-(-side // _SIZE_STEP) * _SIZE_STEP for side in cells.shape)
        self._waiting[shape].append((cells, nuclei))
        self._pixels += cells.size
        return self._name(shape), len(self._waiting[shape]) - 1

    def flush(self) -> None:
        """Write the masks that have been added."""
        for shape, pairs in self._waiting.items():
            stack = np.zeros((len(pairs), 2, *shape), np.min_scalar_type(max(int(cells.max()) for cells, _ in pairs)))
            for slot, pair in zip(stack, pairs, strict=True):
                for plane, mask in zip(slot, pair, strict=True):
                    plane[: mask.shape[0], : mask.shape[1]] = mask
            height, width = (min(side, _CHUNK_SIDE) for side in shape)
            chunk = (int(np.clip(_CHUNK_SIDE**2 // (height * width), 1, len(pairs))), 2, height, width)
            with self._directory.writing():
                zarr.create_array(
                    self._directory.url("batches", "masks", self._batch, self._name(shape)),
                    data=stack,
                    chunks=chunk,
                    shards=tuple(-(-side // step) * step for side, step in zip(stack.shape, chunk, strict=True)),
                    compressors=BloscCodec(cname="zstd", clevel=1, shuffle="noshuffle"),
                    dimension_names=("image", "cell_or_nucleus", "y", "x"),
                    config={"write_empty_chunks": True},  # spares a comparison of every pixel
                )
        self._waiting.clear()
        self._round, self._pixels = self._round + 1, 0


@lru_cache(64)
def _array(url: str) -> Any:
    return zarr.open_array(url, mode="r")


def read(directory: StoreDirectory, batch: str, array: str, slot: int, rows: slice, columns: slice) -> Labels:
    """(2, height, width): the cell mask and the nucleus mask."""
    return np.asarray(_array(directory.url("batches", "masks", batch, array))[slot, :, rows, columns])


def keep_only(directory: StoreDirectory, batch: str, slots: pd.DataFrame) -> None:
    """Blank all of a batch's masks but those in `slots`, a table of `mask_array` and `mask_slot`."""
    for name in directory.names(f"batches/masks/{batch}"):
        kept = slots.mask_slot[slots.mask_array == name].to_numpy(int)
        if not len(kept):
            directory.remove(f"batches/masks/{batch}/{name}")
            continue
        with directory.writing():
            url = directory.url("batches", "masks", batch, name)
            array = zarr.open_array(url, mode="r+")
            stack = np.array(array[:])
            stack[np.setdiff1d(np.arange(len(stack)), kept)] = 0
            array[:] = stack
    if not directory.names(f"batches/masks/{batch}"):
        directory.remove(f"batches/masks/{batch}")
