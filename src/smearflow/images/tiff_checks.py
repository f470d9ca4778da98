"""Refuse a TIFF whose data is not all there. Left alone, tifffile pads what is missing, and only logs it."""

import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import tifffile

from smearflow.images.faults import damaged

_reading = ContextVar("reading", default=False)


def _refuse_padding(record: logging.LogRecord) -> bool:
    if not _reading.get():
        return True
    if record.getMessage().endswith("padded"):
        raise damaged("a strip or tile holds too few pixels")
    return False


logging.getLogger("tifffile").addFilter(_refuse_padding)


@contextmanager
def strictly() -> Iterator[None]:
    """While this lasts, a strip or tile that decodes to too few pixels is an error, and tifffile logs nothing."""
    with _reading.set(True):
        yield


def check_directories(file: tifffile.TiffFile) -> None:
    """Refuse a file that ends before its last page is described.

    Parameters
    ----------
    file : tifffile.TiffFile
        Open. Its position is moved.

    Raises
    ------
    ImageError
    """
    size = file.filehandle.size
    if not len(file.pages) or file.pages.next_page_offset is None:
        raise damaged(f"it ends after {size:,} bytes, before its first page")
    file.filehandle.seek(file.pages.next_page_offset)
    link = file.filehandle.read(file.tiff.offsetsize)
    if len(link) == file.tiff.offsetsize and struct.unpack(file.tiff.offsetformat, link)[0] >= size:
        raise damaged(f"it ends after {size:,} bytes, and its later pages are missing")


def _check_page(page: tifffile.TiffPage | tifffile.TiffFrame) -> None:
    layout, size = page.keyframe, page.parent.filehandle.size
    assert layout is not None
    offsets, counts = (np.array(values, np.float64) for values in (page.dataoffsets, page.databytecounts))
    if len(offsets) != len(counts) or (not layout.is_contiguous and len(offsets) < math.prod(layout.chunked)):
        raise damaged("the list of its strips or tiles is incomplete")
    present = (offsets > 0) & (counts > 0)
    # Scanners leave out the tiles that they did not scan, but no program leaves out a strip.
    if not (present.any() if layout.is_tiled else present.all()):
        raise damaged("some of its pixels were never written")
    end = max([(offsets + counts)[present].max(), *(page.subifds or ())])
    if end > size:
        raise damaged(f"it ends after {size:,} of at least {int(end):,} bytes")


def check_series(series: tifffile.TiffPageSeries) -> None:
    """Refuse a series of which a page, or a part of one, lies beyond the file's end or was never written.

    Parameters
    ----------
    series : tifffile.TiffPageSeries
        Of a file that is still open. Each of its levels is checked, and no pixel is decoded.

    Raises
    ------
    ImageError
    """
    assert series.parent is not None
    size = series.parent.filehandle.size
    for level in series.levels:
        if level.dataoffset is not None and level.dataoffset + level.nbytes > size:
            raise damaged(f"it ends after {size:,} of at least {level.dataoffset + level.nbytes:,} bytes")
        for page in [level.keyframe] if level.is_truncated else level:
            if page is None:
                raise damaged("some of its planes are missing")
            _check_page(page)
    if series.kind == "generic" and (series.parent.imagej_metadata or {}).get("images", 0) > len(series.parent.pages):
        raise damaged("some of its slices are missing")
