"""Why a file is not read: it is damaged, or of a kind that smearflow does not read. A bug of ours is neither."""

import errno
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from smearflow.errors import ImageError, SmearflowError

_AS_OME_TIFF = "Export it as OME-TIFF, from its maker's software or with Bio-Formats."
_AS_TIFF = "Export it as TIFF, PNG or JPEG."
_AS_UNPACKED = "Unpack it, or pack it as a ZIP."
# Discovery lists these too, so that they are refused by name and not passed over in silence.
NOT_READ = {
    ".nd2": ("a Nikon ND2 file", _AS_OME_TIFF),
    ".lif": ("a Leica LIF file", _AS_OME_TIFF),
    ".lof": ("a Leica LOF file", _AS_OME_TIFF),
    ".zvi": ("a Zeiss AxioVision file", _AS_OME_TIFF),
    ".vsi": ("an Olympus VSI slide", _AS_OME_TIFF),
    **dict.fromkeys((".oib", ".oif", ".oir"), ("an Olympus FluoView file", _AS_OME_TIFF)),
    ".ims": ("an Imaris file", _AS_OME_TIFF),
    **dict.fromkeys((".isyntax", ".i2syntax"), ("a Philips iSyntax slide", "Export it as TIFF or DICOM.")),
    ".kfb": ("a KFBIO slide", "Export it as SVS."),
    ".sdpc": ("an SDPC slide", "Export it as SVS."),
    ".mdsx": ("a Motic slide", "Export it as SVS."),
    **dict.fromkeys(
        (".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"), ("a camera's raw file", _AS_TIFF)
    ),
    ".jxl": ("a JPEG XL file", _AS_TIFF),
    ".jxr": ("a JPEG XR file", _AS_TIFF),
    ".psd": ("a Photoshop file", _AS_TIFF),
    ".7z": ("a 7-Zip archive", _AS_UNPACKED),
    ".rar": ("a RAR archive", _AS_UNPACKED),
}
_SIGNATURES = {
    b"\xda\xce\xbe\x0a": NOT_READ[".nd2"],
    b"\xff\x0a": NOT_READ[".jxl"],
    b"\x00\x00\x00\x0cJXL ": NOT_READ[".jxl"],
    b"II\xbc": NOT_READ[".jxr"],
    b"8BPS": NOT_READ[".psd"],
    b"%PDF": ("a PDF", _AS_TIFF),
    b"PK\x03\x04": ("a ZIP", "Give its name the ending .zip, and unpack any ZIP that lies in another."),
}
_UNSUPPORTED = re.compile(r"not supported|unsupported|not implemented|requires the|not a known", re.IGNORECASE)
_NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp", "s3fs")


def _not_read(what: str, advice: str) -> ImageError:
    return ImageError(f"it is {what}, which smearflow does not read. {advice}")


def check_name(name: str) -> None:
    """Refuse a file whose ending is that of a format that is not read. Some of them would pass for TIFF.

    Parameters
    ----------
    name : str
        The file's name or path. The endings are those of NOT_READ, in any case.

    Examples
    --------
    >>> check_name("smear.ND2")
    Traceback (most recent call last):
    smearflow.errors.ImageError: it is a Nikon ND2 file, which smearflow does not read...
    """
    if known := NOT_READ.get("." + name.lower().rpartition(".")[2]):
        raise _not_read(*known)


def unknown_format(start: bytes) -> ImageError:
    """The error for a file that no reader takes, from its first bytes.

    Parameters
    ----------
    start : bytes
        A dozen are enough.

    Returns
    -------
    ImageError
        For the caller to raise.

    Examples
    --------
    >>> print(unknown_format(b"%PDF-1.7"))
    it is a PDF, which smearflow does not read. Export it as TIFF, PNG or JPEG.
    """
    for signature, known in _SIGNATURES.items():
        if start.startswith(signature):
            return _not_read(*known)
    return ImageError(f"it is not an image in a known format (it starts with {start[:12]!r}). {_AS_TIFF}")


def damaged(how: str) -> ImageError:
    """The error for a file whose data is not all there.

    Parameters
    ----------
    how : str
        What is missing, as a clause in lower case.

    Returns
    -------
    ImageError
        For the caller to raise.

    Examples
    --------
    >>> print(damaged("it ends after 9,312 bytes"))
    the file is cut short or damaged: it ends after 9,312 bytes. Copy it again.
    """
    return ImageError(f"the file is cut short or damaged: {how.rstrip('. ')}. Copy it again.")


def _raised_by_smearflow(error: Exception) -> bool:
    """Whether the error arose in our own code, and not in a library that was given the file."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return str(modules[-1]).startswith("smearflow.")


@contextmanager
def decoding() -> Iterator[None]:
    """Turn what a library raises about a file's content into an ImageError.

    Faults of the disk or the network stay OSErrors, and a bug in smearflow stays what it is.

    Examples
    --------
    >>> with decoding():
    ...     raise ValueError("bad marker")
    Traceback (most recent call last):
    smearflow.errors.ImageError: the file is cut short or damaged: it does not decode (bad marker). Copy it again.
    """
    try:
        yield
    except SmearflowError, Warning:
        raise
    except MemoryError as error:
        raise OSError(errno.ENOMEM, "decoding it takes more memory than there is") from error
    except Exception as error:  # each library has errors of its own
        if type(error).__module__.startswith(_NETWORK_LIBRARIES):
            raise ConnectionError(errno.ECONNABORTED, str(error)) from error
        if isinstance(error, ConnectionError | TimeoutError | FileNotFoundError | PermissionError):
            raise
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a seek to a wrong offset
            raise
        if isinstance(error, LookupError | AttributeError | TypeError | NameError) and _raised_by_smearflow(error):
            raise
        if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(str(error)):
            raise ImageError(f"it is encoded in a way that smearflow does not read ({error}). {_AS_TIFF}") from error
        raise damaged(f"it does not decode ({error})") from error
