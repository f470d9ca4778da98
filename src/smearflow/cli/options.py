"""The options that several commands share."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from smearflow.errors import InputError

if TYPE_CHECKING:
    from smearflow.pipeline.recipe import Recipe

Store = Annotated[
    str,
    Option("--store", metavar="DIR", envvar="SMEARFLOW_STORE", help="The folder or s3:// URL that holds the results."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, for scripts.")]
PixelSize = Annotated[
    str | None,
    Option(
        "--pixel-size", metavar="UM", help="One pixel's width in µm. Default, or `auto`: from metadata, else estimated."
    ),
]
Samples = Annotated[
    str | None, Option(metavar="SHEET", help="A CSV or Excel table with the columns sample and path, and any others.")
]
Features = Annotated[
    str | None,
    Option(
        metavar="SET",
        help="standard (the default), full, or families with commas between: shape,wavelet,package.module:callable.",
    ),
]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="builtin (the default), or a model that `train` registered: NAME (its champion), NAME/VERSION, "
        "NAME@ALIAS or a models:/ address.",
    ),
]
Segmenter = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="network (the default), contour, threshold, spatial-fuzzy, salp-fuzzy, or package.module:callable.",
    ),
]
SampleFrom = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="What makes a sample: a folder depth below the input (1 for its subfolders), a file name pattern such as "
        "'{sample}_*', or `folder` (the default): the folder that holds the image.",
    ),
]
Count = Annotated[
    str | None,
    Option(metavar="CELLS", help="central for an analyser's pictures, all for fields, or auto (the default)."),
]
MaxCells = Annotated[
    int | None, Option(metavar="N", help="Stop each slide after this many white cells; 0 for no limit.")
]
CellMasks = Annotated[
    str | None,
    Option(
        metavar="PATTERN",
        help="Ready masks to use in place of a segmenter: a folder of PNGs named as the images are, or a pattern such "
        "as '{dir}/{stem}_cells.tif'.",
    ),
]
NucleusMasks = Annotated[str | None, Option(metavar="PATTERN", help="The nuclei's masks, named likewise.")]
Readmit = Annotated[bool, Option("--readmit", help="Analyse pictures again that `remove` took out.")]
Workers = Annotated[int | None, Option(metavar="N", help="Local worker processes. Default: one per core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use the Dask cluster at this address.")]


def pixel_size_um(text: str | None) -> float | Literal["auto"] | None:
    """Read the value of --pixel-size, with a decimal point or a decimal comma."""
    if text in (None, "auto"):
        return "auto" if text else None
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        raise InputError(f"--pixel-size takes a number of µm, such as 0.1, not {text!r}.") from None


@dataclass(frozen=True)
class RecipeOptions:
    """The recipe as it is typed. With `signatures.spread`, a parameter of this type gives a command all of these."""

    pixel_size: PixelSize = None
    samples: Samples = None
    features: Features = None
    model: Model = None
    segmenter: Segmenter = None
    sample_from: SampleFrom = None
    count: Count = None
    max_cells: MaxCells = None
    cell_masks: CellMasks = None
    nucleus_masks: NucleusMasks = None
    readmit: Readmit = False

    def recipe(self) -> Recipe:
        """Raises InputError for an option that cannot be used."""
        from smearflow.pipeline.recipe import Recipe

        options = asdict(self)
        size_um = pixel_size_um(options.pop("pixel_size"))
        return Recipe(pixel_size_um=size_um, **options)
