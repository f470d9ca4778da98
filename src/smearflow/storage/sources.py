"""Load the pixels that an index row stands for, from the user's own file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypedDict

from smearflow.arrays import Rgb
from smearflow.errors import ImageError
from smearflow.images import addresses, faults, files, regions, slides
from smearflow.images.read import Picture, decode

_CHANGED = "it has changed since it was listed. Analyse it again."


class Source(TypedDict):
    """The columns of an index row that say where its pixels are. Those from `width` on are null but for a region."""

    path: str
    size: int
    mtime_ns: int
    content_hash: str
    kind: str
    region: int
    width: int | None
    height: int | None
    pixel_size_um: float | None
    left: int | None
    top: int | None
    right: int | None
    bottom: int | None


class OutOfReachError(ImageError):
    """The file is not as the run found it. That may pass, so the next run looks again."""


@contextmanager
def reaching() -> Iterator[None]:
    """Turn a fault of the disk or the network into an `OutOfReachError`."""
    try:
        yield
    except FileNotFoundError as error:
        raise OutOfReachError("it has gone missing.") from error
    except OSError as error:
        raise OutOfReachError(f"it cannot be read: {error.strerror or error}.") from error


def slide_of(row: Mapping[str, Any]) -> slides.Slide:
    """Open the slide or large picture of a row with the keys of `Source`. Read from it within `reaching`."""
    with reaching():
        # Looking at each of an OME-Zarr's thousands of files would outlast the work.
        is_folder = addresses.without_scene(row["path"]).lower().endswith(files.SLIDE_FOLDER)
        if not is_folder and files.stamp(row["path"]) != (row["size"], row["mtime_ns"]):
            raise OutOfReachError(_CHANGED)
        return slides.open_slide(row["path"], row["kind"], row["content_hash"])


def content_of(row: Mapping[str, Any]) -> bytes:
    """The bytes of an ordinary image, which are those that the run listed."""
    faults.check_name(addresses.without_scene(row["path"]))
    with reaching():
        content = addresses.read_bytes(row["path"])
    if files.content_hash(content, row["path"]) != row["content_hash"]:
        raise OutOfReachError(_CHANGED)
    if row["path"].lower().endswith(addresses.ZIP) and addresses.file_of(row["path"]) == row["path"]:
        addresses.member_names(row["path"])  # a ZIP is listed by its own name only if it does not open
    return content


def picture_of(row: Mapping[str, Any], shrink: int = 1) -> Picture:
    """A whole image, or a slide's region with its margin.

    Parameters
    ----------
    row : mapping
        With the keys of `Source`.
    shrink : {1, 2, 4, 8}
        A whole JPEG is decoded at this fraction of its size.
    """
    if row["kind"] == regions.IMAGE:
        return decode(content_of(row), addresses.scene_of(row["path"]) or 1, shrink=shrink)
    window, step = regions.read_window(row)
    with reaching():
        return Picture(slide_of(row).read(window, step), row["pixel_size_um"] * step)


def reader(row: Mapping[str, Any]) -> Callable[[regions.Window], Rgb]:
    """What reads any window of the image or slide of a row with the keys of `Source`."""
    if row["kind"] != regions.IMAGE:
        return reaching()(slide_of(row).read)
    rgb = picture_of(row).rgb
    return lambda window: rgb[window.slices]
