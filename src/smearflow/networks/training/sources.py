"""The public data sets that the shipped networks learn from."""

import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from smearflow.arrays import Array
from smearflow.errors import InputError

PX_PER_UM = {
    "barcelona": 10.0,
    "hopkins": 10.0,
    "marrow": 12.0,
    "erbil": 9.6,  # the median, by its red cells
    "jiangxi": 6.0,
    "cellavision_blog": 10.0,
    "bccd": 14.0,
    "chula": 4.5,
}
ANALYSER_LABS = ("barcelona", "hopkins")


def read_table(data: Path, name: str, leave_out: Collection[str] = ()) -> pd.DataFrame:
    """The `train` rows of every set's `name`.csv, with whole paths and a `lab` column."""
    tables = []
    for lab in PX_PER_UM:
        file = data / lab / f"{name}.csv"
        if file.exists() and lab not in leave_out:
            table = pd.read_csv(file).query("split == 'train'").assign(lab=lab)
            for column in {"path", "mask"} & set(table):
                table[column] = [str(file.parent / path) for path in table[column]]
            tables.append(table)
    if not tables:
        raise InputError(f"{data} holds no {name}.csv of the sets {', '.join(PX_PER_UM)}.")
    return pd.concat(tables, ignore_index=True)


def read_pixels(path: str) -> Array:
    return np.asarray(Image.open(path))


def nominal_scale(lab: str, cell_area_px: float) -> float:
    """A set's px/µm, except for its stray images at a far higher magnification, whose cell is taken as 13 µm."""
    diameter_px = 2 * (cell_area_px / np.pi) ** 0.5
    return float(diameter_px / 13 if diameter_px > 20 * PX_PER_UM[lab] else PX_PER_UM[lab])


def is_held_out(table: pd.DataFrame) -> Array:
    """About a tenth of `train`, whole patients where they are known, on which to calibrate and choose."""
    names = table.path.map(lambda path: Path(path).name)
    units = table["sample"].fillna(names) if "sample" in table else names
    return np.array([zlib.crc32(unit.encode()) % 10 == 0 for unit in units])
