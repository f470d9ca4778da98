"""The recipe: all the options that say how images are grouped and analysed."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from smearflow.differential import counting
from smearflow.errors import InputError
from smearflow.features import sets
from smearflow.inputs.grouping import Rules
from smearflow.inputs.ready_masks import MaskFiles
from smearflow.paths import locate
from smearflow.scale import check_pixel_size
from smearflow.segmentation import segmenters


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How images are grouped and analysed. An option that is None stays as each sample last had it.

    A new sample takes the store's segmenter, features and model: those that were last given for the whole store.

    Parameters
    ----------
    pixel_size_um : float or "auto", optional
        The width of one pixel in µm. With "auto", at first the default, it comes from metadata or is estimated.
    samples : path, optional
        A sample sheet.
    features : str, optional
        "standard" (at first the default), "full", or families with commas between.
    model : str, optional
        A registered model, or "builtin".
    segmenter : str, optional
        "network" (at first the default), a published method, or your own as "package.module:callable".
    sample_from : str or int, optional
        What makes a sample: a folder depth, a file name pattern, or "folder".
    count : {"auto", "central", "all"}, optional
        Which cells of an image are counted.
    max_cells : int, optional
        Stop each slide after this many white cells; 0 for no limit.
    cell_masks, nucleus_masks : path, optional
        Ready masks to use in place of a segmenter: a folder, or a pattern such as "{dir}/{stem}_cells.png".
    readmit : bool
        Analyse pictures again that `remove` took out.

    Examples
    --------
    >>> Recipe(features="Wavelet, shape", max_cells=0).given()
    {'features': 'shape,wavelet', 'max_cells': None}
    """

    pixel_size_um: float | Literal["auto"] | None = None
    samples: str | Path | None = None
    features: str | None = None
    model: str | None = None
    segmenter: str | None = None
    sample_from: str | int | None = None
    count: str | None = None
    max_cells: int | None = None
    cell_masks: str | Path | None = None
    nucleus_masks: str | Path | None = None
    readmit: bool = False

    def __post_init__(self) -> None:
        if self.segmenter is not None:
            segmenters.check(self.segmenter)
        if self.count is not None:
            counting.check(self.count)
        if self.pixel_size_um != "auto":
            check_pixel_size(self.pixel_size_um)
        if not 0 <= (self.max_cells or 0) < 2**31:
            raise InputError("--max-cells must be a number of cells, or 0 for all of them.")
        if self.cell_masks and self.segmenter:
            raise InputError("Give --cell-masks or --segmenter, not both.")
        if self.nucleus_masks and not self.cell_masks:
            raise InputError("--nucleus-masks needs --cell-masks.")
        self.given()  # checks the features and the masks' patterns

    @property
    def masks(self) -> MaskFiles | None:
        """Where the ready masks are, if any were given."""
        return MaskFiles.parse(self.cell_masks, self.nucleus_masks) if self.cell_masks else None

    def rules(self, *, inbox: bool = False) -> Rules:
        """Read the sample sheet, and give the rules that say which files make a sample."""
        return Rules.parse(self.sample_from, self.samples, inbox=inbox)

    def given(self) -> dict[str, Any]:
        """The options that were given, as the index records them. None there means no value, or no limit."""
        columns: dict[str, Any] = {
            "segmenter": self.masks.segmenter if self.masks else self.segmenter,
            "features": None if self.features is None else sets.feature_set(self.features).name,
            "model": self.model,
            "count": self.count,
        }
        columns = {name: value for name, value in columns.items() if value is not None}
        if self.pixel_size_um is not None:
            columns["pixel_size_option_um"] = None if self.pixel_size_um == "auto" else self.pixel_size_um
        if self.max_cells is not None:
            columns["max_cells"] = self.max_cells or None
        return columns

    def parameters(self) -> dict[str, Any]:
        """The options that were given, as JSON keyword arguments of a flow that may run in another folder."""
        values = asdict(self)
        if self.samples:
            values["samples"] = locate(self.samples)
        if masks := self.masks:
            values |= {"cell_masks": masks.cells, "nucleus_masks": masks.nuclei or None}
        return {name: value for name, value in values.items() if value is not None}
