"""The formats of cameras and phones: JPEG, PNG, HEIC and the others that Pillow opens."""

import io
from contextlib import suppress
from typing import IO

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageSequence, PngImagePlugin, UnidentifiedImageError

from smearflow.arrays import Array, Rgb
from smearflow.images import faults, pixels
from smearflow.images.scenes import UM_PER_UNIT

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `pixels.check_size` refuses sooner, and says why
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY = 200_000_000  # editors leave megabytes of history

FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "HEIF", "AVIF", "JPEG2000", "GIF", "PPM")
SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".gif",
    ".heic",
    ".heif",
    ".avif",
    ".jp2",
    ".j2k",
    ".ppm",
)
JPEG_FORMATS = ("JPEG", "MPO")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"RIFF", b"\0\0\0\x0cjP  ")
_DEEP_DECODERS = {"PNG": imagecodecs.png_decode, "JPEG2000": imagecodecs.jpeg2k_decode}  # Pillow keeps only 8 bits
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, b"\xff\xd9"


def open_image(binary: IO[bytes]) -> Image.Image:
    """A file's header, as Pillow reads it. No pixel is decoded yet.

    Parameters
    ----------
    binary : binary file
        It must stay open until the pixels are read.

    Returns
    -------
    PIL.Image.Image

    Raises
    ------
    ImageError
        If the header is damaged, or of no format that is read.

    Examples
    --------
    >>> with open("smears/p7/0.jpg", "rb") as binary:
    ...     open_image(binary).size
    (360, 360)
    """
    try:
        return Image.open(binary, formats=FORMATS)
    except UnidentifiedImageError as error:
        binary.seek(0)
        start = binary.read(16)
        if start.startswith(_SIGNATURES) or start[4:8] == b"ftyp":
            raise faults.damaged("its header does not decode") from error
        raise faults.unknown_format(start) from error


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8.

    Parameters
    ----------
    image : PIL.Image.Image
        From `open_image`.

    Returns
    -------
    int
        As `pixels.upright` takes it. 1 if the file gives none.

    Examples
    --------
    >>> orientation(Image.new("RGB", (30, 20)))
    1
    """
    if image.format == "JPEG" and not {"exif", "xmp"} & image.info.keys():  # the usual case, and much quicker
        return 1
    try:
        found = image.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError, ValueError:  # broken EXIF data does not harm the pixels
        return 1
    return found if isinstance(found, int) else 1


def spacing_um(image: Image.Image) -> pixels.Spacing:
    """A pixel's width and height in µm, from the dpi.

    Parameters
    ----------
    image : PIL.Image.Image
        From `open_image`.

    Returns
    -------
    (float, float) or None
        None if the file has no dpi.

    Examples
    --------
    >>> image = Image.new("RGB", (30, 20))
    >>> image.info["dpi"] = (254_000, 254_000)
    >>> spacing_um(image)
    (0.1, 0.1)
    """
    across, down = map(float, image.info.get("dpi", (0, 0)))
    return (UM_PER_UNIT["inch"] / across, UM_PER_UNIT["inch"] / down) if across > 0 and down > 0 else None


def cmyk_to_rgb(inks: Image.Image, profile: bytes | None) -> Rgb:
    """A CMYK picture in sRGB, through its ICC profile if that can be used.

    Parameters
    ----------
    inks : PIL.Image.Image
        In the mode "CMYK".
    profile : bytes or None
        The file's ICC profile.

    Returns
    -------
    (height, width, 3) uint8 array

    Examples
    --------
    >>> cmyk_to_rgb(Image.new("CMYK", (1, 1), (255, 0, 0, 0)), None).tolist()  # cyan
    [[[0, 255, 255]]]
    """
    inks.load()
    if profile:
        with suppress(OSError, ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return np.asarray(ImageCms.profileToProfile(inks, io.BytesIO(profile), srgb, outputMode="RGB"))
    return np.asarray(inks.convert("RGB"))


def _first_scan(content: bytes) -> int:
    """Where a JPEG's own pixels start, past any thumbnail in its metadata."""
    at = 2
    while at + 4 <= len(content) and content[at + 1] != _START_OF_SCAN:
        is_segment = content[at] == 0xFF and content[at + 1] not in (0x00, 0xFF)
        at += 2 + int.from_bytes(content[at + 2 : at + 4]) if is_segment else 1
    return at


def _check_jpeg_is_whole(data: bytes) -> None:
    """libjpeg makes up the pixels for which `data` has run out. If none has, what follows it cannot matter."""
    endings = (_END_OF_IMAGE, b"\x55\xaa\x0f" * 100 + _END_OF_IMAGE)
    with suppress(imagecodecs.JpegError):
        first, second = (imagecodecs.jpeg_decode(data + ending) for ending in endings)
        if np.array_equal(first, second):
            return
    raise faults.damaged(f"the JPEG's pixels end after {len(data):,} bytes")


def _jpeg_plane(image: Image.Image, content: bytes, shrink: int) -> Array:
    end = content.find(_END_OF_IMAGE, _first_scan(content))
    if end < 0:
        # A copy that was stopped may be filled up with zeros, while whole data ends in no more than a few.
        content = content[: len(content.rstrip(b"\0")) + 4].removesuffix(b"\xff")
        _check_jpeg_is_whole(content)
        content += _END_OF_IMAGE
    if image.mode == "CMYK":
        return cmyk_to_rgb(Image.open(io.BytesIO(content)), image.info.get("icc_profile"))
    values = imagecodecs.jpeg_decode(content, scale=shrink)
    if end >= 0 and (values[-1, -1] == 128).all():  # libjpeg's grey for what is missing
        _check_jpeg_is_whole(content[:end])
    return values


def planes(image: Image.Image, content: bytes, shrink: int = 1) -> list[Array]:
    """The pixels of each of a file's frames, at their own depth.

    Parameters
    ----------
    image : PIL.Image.Image
        What `open_image` gave for `content`.
    content : bytes
        The whole file.
    shrink : {1, 2, 4, 8}
        An RGB JPEG is decoded at this fraction of its size.

    Returns
    -------
    list of arrays
        Each is (height, width, channels), or (height, width) if it is grey.

    Examples
    --------
    >>> content = imagecodecs.png_encode(np.zeros((20, 30, 3), np.uint16))
    >>> [(plane.shape, plane.dtype.name) for plane in planes(open_image(io.BytesIO(content)), content)]
    [((20, 30, 3), 'uint16')]
    """
    # A phone's further frames are previews and depth maps, not further pictures.
    frames = 1 if image.format in ("MPO", "HEIF") else getattr(image, "n_frames", 1)
    pixels.check_size(image.width, image.height, frames)
    if image.format in JPEG_FORMATS:
        return [_jpeg_plane(image, content, shrink)]
    if frames > 1:
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]
    if image.format in _DEEP_DECODERS and image.mode in ("RGB", "RGBA"):
        return [_DEEP_DECODERS[image.format](content)]
    if image.mode == "CMYK":
        return [cmyk_to_rgb(image, image.info.get("icc_profile"))]
    return [np.asarray(image if image.mode in ("RGB", "I;16") else image.convert("RGBA"))]
