"""Load the pixels that an index row stands for, from the user's own file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from smearflow.arrays import Rgb
from smearflow.errors import ImageError
from smearflow.images import files, regions, slides
from smearflow.images.read import Picture, decode
from smearflow.paths import open_path
from smearflow.storage.index import Row


class OutOfReachError(ImageError):
    """The file is not as the run found it. That may pass, so the next run looks again."""


_CHANGED = "it has changed since it was listed. Analyse it again."


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise OutOfReachError("it has gone missing.") from error
    except OSError as error:
        raise OutOfReachError(f"it cannot be read: {error.strerror or error}.") from error


def slide_of(row: Row) -> slides.Slide:
    with _reaching():
        # Looking at each of an OME-Zarr's thousands of files would outlast the work.
        if not row["path"].lower().endswith(files.SLIDE_FOLDER) and files.stamp(row["path"]) != (
            row["size"],
            row["mtime_ns"],
        ):
            raise OutOfReachError(_CHANGED)
        return slides.open_slide(row["path"], row["kind"], row["content_hash"])


def picture_of(row: Row) -> Picture:
    """A whole image, or a slide's region with its margin."""
    if row["kind"] != regions.IMAGE:
        window, step = regions.read_window(row)
        return Picture(slide_of(row).read(window, step), row["pixel_size_um"] * step)
    with _reaching():
        content = open_path(row["path"]).read_bytes()
    if files.content_hash(content) != row["content_hash"]:
        raise OutOfReachError(_CHANGED)
    return decode(content)


def reader(row: Row) -> Callable[[regions.Window], Rgb]:
    """What reads any window of an image or a slide."""
    if row["kind"] != regions.IMAGE:
        return slide_of(row).read
    rgb = picture_of(row).rgb
    return lambda window: rgb[window.top : window.bottom, window.left : window.right]
