"""From a file's bytes to an upright 8-bit colour picture, or to the reason why not."""

import io
from contextlib import suppress
from dataclasses import dataclass

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageSequence, UnidentifiedImageError

from smearflow.arrays import Array, Rgb
from smearflow.errors import ImageError
from smearflow.images import pixels, tiff

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `pixels.check_size` refuses sooner, and says why

FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "HEIF", "AVIF", "JPEG2000", "GIF")
_DEEP_DECODERS = {"PNG": imagecodecs.png_decode, "JPEG2000": imagecodecs.jpeg2k_decode}  # Pillow keeps only 8 bits
_UM_PER_INCH = 25_400


@dataclass(frozen=True)
class Picture:
    rgb: Rgb
    pixel_size_um: float | None = None

    def scale(self, option_um: float | None) -> tuple[float | None, str]:
        """The pixel size to use, or None if it has to be estimated, and where it comes from."""
        size_um = option_um or self.pixel_size_um
        return size_um, "option" if option_um else "metadata" if size_um else "estimated"


def decode(content: bytes) -> Picture:
    if not content:
        raise ImageError("the file is empty. Copy it again.")
    try:
        try:
            image = Image.open(io.BytesIO(content), formats=FORMATS)
        except UnidentifiedImageError:
            planes, orientation, pixel_size_um = tiff.planes(content)
        else:
            planes, orientation = _planes(image, content), image.getexif().get(ExifTags.Base.Orientation, 1)
            pixel_size_um = _UM_PER_INCH / (float(image.info.get("dpi", (0,))[0]) or 1)
    except ImageError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise ImageError(
            f"the file is cut short or damaged: its {len(content):,} bytes do not decode ({error}). Copy it again."
        ) from error
    rgb = pixels.upright(pixels.sharpest([pixels.as_rgb(plane) for plane in planes]), orientation)
    return Picture(rgb, pixels.microscopic(pixel_size_um))


def _planes(image: Image.Image, content: bytes) -> list[Array]:
    # A phone's further frames are previews and depth maps, not further pictures.
    frames = 1 if image.format in ("MPO", "HEIF") else getattr(image, "n_frames", 1)
    pixels.check_size(image.width, image.height, frames)
    if frames > 1:
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]
    if image.format in _DEEP_DECODERS and image.mode in ("RGB", "RGBA"):
        deep = _DEEP_DECODERS[image.format](content)
        if deep.dtype != np.uint8:
            return [deep]
        colours = Image.fromarray(deep[..., :3])
    else:
        colours = image if image.mode in ("RGB", "CMYK", "I;16") else image.convert("RGBA").convert("RGB")
    return [np.asarray(_in_srgb(colours, image.info.get("icc_profile")))]


def _in_srgb(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    if icc_profile and image.mode in ("RGB", "CMYK"):
        image.load()
        with suppress(OSError, ImageCms.PyCMSError):  # a profile that cannot be used leaves the pixels as they are
            profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
            if "sRGB" not in ImageCms.getProfileDescription(profile):
                return (
                    ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
                )
    return image.convert("RGB") if image.mode == "CMYK" else image
