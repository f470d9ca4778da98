"""The options that several commands share."""

from typing import Annotated, Literal

from typer import Option

from smearflow.errors import InputError

Store = Annotated[str, Option("--store", metavar="DIR", help="The folder or s3:// URL that holds the results.")]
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
    Option(metavar="SET", help="standard (the default), full, or families with commas between, such as shape,wavelet."),
]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help="A model that `train` registered, as NAME or NAME/VERSION. Default: builtin."),
]
Segmenter = Annotated[
    str | None, Option(metavar="NAME", help="network (the default), contour, threshold, spatial-fuzzy or salp-fuzzy.")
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
Workers = Annotated[int | None, Option(metavar="N", help="Local worker processes. Default: one per core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use the Dask cluster at this address.")]


def pixel_size_um(text: str | None) -> float | Literal["auto"] | None:
    if text in (None, "auto"):
        return "auto" if text else None
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        raise InputError(f"--pixel-size takes a number of µm, such as 0.1, not {text!r}.") from None
