"""The data sets that the shipped networks learn from. A manifest is all that training knows of each."""

import hashlib
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from smearflow.arrays import Array, Rgb
from smearflow.errors import InputError
from smearflow.images.read import decode

MANIFEST = "dataset.toml"
ANALYSER, CELL, FIELD, CUT_OUT = KINDS = ("analyser", "cell", "field", "cut_out")
_PUBLIC_MANIFESTS = Path(__file__).with_name("manifests")
_COLUMNS = {
    "labels": ["path", "label", "split", "sample", "mask"],
    "boxes": ["path", "kind", "x0", "y0", "x1", "y1", "split"],
    "points": ["path", "x", "y", "label", "split"],
}
_OPTIONAL = {"sample", "mask"}


@dataclass(frozen=True)
class DataSet:
    """One laboratory's folder, as its manifest describes it.

    Attributes
    ----------
    folder : Path
        Holds `labels.csv`, `boxes.csv` or `points.csv`. Its name is the set's name.
    kind : str
        `analyser`: a cell at the centre, on clean and even glass. `cell`: a cell at the centre.
        `field`: cells anywhere. `cut_out`: one cell on black.
    px_per_um : float
        The pictures' scale.
    licence : str
        The terms under which the set may be used.
    weight : float
        How much more often than its size suggests the set is shown. With 0, nothing is learnt from it.
    scale_varies : bool
        Whether the magnification changes from picture to picture.
    leave_out_in_turn : bool
        Whether one of the classifier's folds leaves the whole set out, to stand in for an unknown laboratory.
    """

    folder: Path
    kind: str
    px_per_um: float
    licence: str
    weight: float = 1.0
    scale_varies: bool = False
    leave_out_in_turn: bool = False

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"`kind` must be one of {', '.join(KINDS)}")
        if self.px_per_um <= 0 or self.weight < 0:
            raise ValueError("`px_per_um` must be above 0, and `weight` at least 0")

    @property
    def name(self) -> str:
        """The folder's name."""
        return self.folder.name

    def scale_of(self, cell_area_px: float) -> float:
        """The set's px/µm, except for a stray picture at a far higher magnification, whose cell is taken as 13 µm."""
        diameter_px = 2 * (cell_area_px / np.pi) ** 0.5
        return float(diameter_px / 13 if diameter_px > 20 * self.px_per_um else self.px_per_um)


def describe(folder: Path) -> DataSet:
    """Read a set's manifest: the one in its folder, or else the one that ships for a public set of that name."""
    for path in (folder / MANIFEST, _PUBLIC_MANIFESTS / f"{folder.name}.toml"):
        if path.exists():
            try:
                return DataSet(folder, **tomllib.loads(path.read_text(encoding="utf-8-sig")))
            except (TypeError, ValueError) as error:
                raise InputError(f"{path}: {error}. The model card lists a manifest's keys.") from error
    raise InputError(f"{folder} has no {MANIFEST}. Write one with its `kind`, `px_per_um` and `licence`.")


def find(data: Path, leave_out: Collection[str] = ()) -> list[DataSet]:
    """The sets under `data` to learn from, by name.

    Every folder with a table is a set. One without a manifest, and a name in `leave_out` that is no set, are errors.
    """
    folders = sorted({table.parent for name in _COLUMNS for table in data.glob(f"*/{name}.csv")})
    if unknown := set(leave_out) - {folder.name for folder in folders}:
        raise InputError(f"{data} holds no set named {min(unknown)!r} to leave out.")
    described = [describe(folder) for folder in folders if folder.name not in leave_out]
    chosen = [dataset for dataset in described if dataset.weight > 0]
    if not chosen:
        raise InputError(f"{data} holds no folder with a labels.csv, boxes.csv or points.csv to learn from.")
    return chosen


def read_table(sets: Iterable[DataSet], name: str, *, with_val: bool = False) -> pd.DataFrame:
    """The `train` rows of every set's table `name`, with `lab` and `dataset` columns.

    `path` and `mask` count from the set's folder. A `sample` or `mask` that is not known is empty.
    """
    columns, tables = _COLUMNS[name], []
    for dataset in sets:
        if (file := dataset.folder / f"{name}.csv").exists():
            table = pd.read_csv(file, dtype={"sample": "str", "mask": "str"})
            if missing := set(columns) - _OPTIONAL - set(table):
                raise InputError(f"{file} has no column {min(missing)!r}.")
            table = table.reindex(columns=columns, fill_value="").fillna(dict.fromkeys(_OPTIONAL, ""))
            tables.append(table[(table.split == "train") | with_val].assign(lab=dataset.name, dataset=dataset))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[*columns, "lab", "dataset"])


def read_rgb(dataset: DataSet, path: str) -> Rgb:
    """One of a set's pictures, read as `analyze_image` reads it."""
    return decode((dataset.folder / path).read_bytes()).rgb


def read_mask(dataset: DataSet, path: str) -> Array:
    """One of a set's masks: 0 for background, 1 for cytoplasm or the whole cell, 2 for nucleus."""
    with Image.open(dataset.folder / path) as image:
        return np.asarray(image)


def fingerprint(sets: Iterable[DataSet], *settings: object) -> str:
    """A digest that changes with the sets' manifests, tables and files' contents, and with any setting."""
    digest = hashlib.sha256(repr(settings).encode())
    for dataset in sets:
        digest.update(repr((dataset.name, *astuple(dataset)[1:])).encode())
        for name in _COLUMNS:
            if (file := dataset.folder / f"{name}.csv").exists():
                digest.update(file.read_bytes())
                table = read_table([dataset], name, with_val=True)
                for path in sorted({*table.path, *table.get("mask", [])} - {""}):
                    digest.update((dataset.folder / path).read_bytes())
    return digest.hexdigest()[:12]
