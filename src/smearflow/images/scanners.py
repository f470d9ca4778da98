"""Scanners' own formats, through OpenSlide, which knows how their tiles overlap."""

from functools import partial

import numpy as np
import openslide

from smearflow.arrays import Array
from smearflow.errors import ImageError
from smearflow.images.regions import Window
from smearflow.images.scenes import Level, Scene

SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu")
_READ_BY_OTHERS = (None, "generic-tiff", "dicom", "zeiss")


def opens(path: str) -> bool:
    """Whether a file is one for OpenSlide, which reads only from a local disk.

    Parameters
    ----------
    path : str
        A path or URL.

    Returns
    -------
    bool
        False for a plain TIFF, DICOM and CZI, which have readers of their own.

    Examples
    --------
    >>> opens("smears/p7/0.jpg"), opens("s3://lab/p7.svs")
    (False, False)
    """
    return "://" not in path and openslide.OpenSlide.detect_format(path) not in _READ_BY_OTHERS


def not_opened(path: str) -> ImageError:
    """The error for a scanner's file that is no TIFF, and that OpenSlide does not take.

    Parameters
    ----------
    path : str
        A path or URL. The advice differs between them.

    Returns
    -------
    ImageError
        For the caller to raise.

    Examples
    --------
    >>> print(not_opened("s3://lab/p7.mrxs"))
    this format is read only from a local disk. Download it, with the files that belong to it.
    """
    if "://" in path:
        return ImageError("this format is read only from a local disk. Download it, with the files that belong to it.")
    return ImageError("it does not open as a slide. Give it together with the folder or files that belong to it.")


def _read(slide: openslide.OpenSlide, level: int, window: Window) -> Array:
    """What was not scanned is transparent, and comes out black."""
    shrink = slide.level_downsamples[level]
    corner = round(window.left * shrink), round(window.top * shrink)
    return np.asarray(slide.read_region(corner, level, (window.width, window.height)))[..., :3]


def scenes(path: str) -> list[Scene]:
    """A slide as one scene, in OpenSlide's coordinates. `origin` is the corner of its scanned bounds.

    Parameters
    ----------
    path : str
        A local file that `opens` accepts.

    Returns
    -------
    list of Scene
        Just one. Its pixels' size in µm is 0 if the file gives none.
    """
    slide = openslide.OpenSlide(path)
    width_um, height_um, left, top = (
        float(slide.properties.get(f"openslide.{name}", 0)) for name in ("mpp-x", "mpp-y", "bounds-x", "bounds-y")
    )
    levels = [Level(*size, partial(_read, slide, level)) for level, size in enumerate(slide.level_dimensions)]
    profile = slide.color_profile.tobytes() if slide.color_profile else None
    return [Scene(levels, (width_um, height_um), profile, tiled=True, from_scanner=True, origin=(int(left), int(top)))]
