"""Choose the reader for a file, by its content."""

from typing import IO

from smearflow.images import czi, dicom, scenes, tiff
from smearflow.images.scenes import Scene

SIGNATURE_BYTES = 132


def scenes_in(binary: IO[bytes], path: str = "") -> list[Scene] | None:
    """The scanned scenes of an open TIFF, CZI or DICOM file, or None for a file of any other format.

    Parameters
    ----------
    binary : file
        It must stay open while the scenes are read.
    path : str, optional
        Where the file lies, so that a DICOM slide's other levels are found.

    Returns
    -------
    list of Scene or None
        Without labels, overviews and thumbnails.

    Examples
    --------
    >>> import io
    >>> scenes_in(io.BytesIO(b"GIF89a")) is None
    True
    """
    binary.seek(0)
    start = binary.read(SIGNATURE_BYTES)
    binary.seek(0)
    if dicom.is_dicom(start):  # first, since it can be a TIFF as well
        return dicom.scenes(binary, path)
    if start.startswith(tiff.SIGNATURES):
        return scenes.scanned(tiff.scenes(binary, path))
    if start.startswith(czi.SIGNATURE):
        return scenes.scanned(czi.scenes(binary))
    return None
