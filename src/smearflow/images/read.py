"""From a file to an upright 8-bit colour picture with square pixels, or to the reason why not."""

import io
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from smearflow.arrays import Rgb
from smearflow.errors import ImageError
from smearflow.images import addresses, faults, formats, pixels, plain, scenes
from smearflow.images.resample import resize
from smearflow.paths import locate

ImageLike = str | os.PathLike[str] | ArrayLike
_LEAST_PX_PER_UM = 7.0  # the classifier sees 5.3


@dataclass(frozen=True)
class Picture:
    """An upright picture in 8-bit sRGB.

    Attributes
    ----------
    rgb : (height, width, 3) uint8 array
    pixel_size_um : float or None
        The width of one of `rgb`'s pixels, if the file's metadata gives it.
    step : int
        By how much `rgb` is reduced: 1, unless a JPEG was decoded at a fraction of its size.
    stretch : (float, float)
        By how much x and y were stretched to make the pixels square.
    """

    rgb: Rgb
    pixel_size_um: float | None = None
    step: int = 1
    stretch: tuple[float, float] = (1.0, 1.0)
    full_size: tuple[int, int] | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that the picture has when it is not reduced."""
        return self.full_size or (self.rgb.shape[1], self.rgb.shape[0])

    def scale(self, option_um: float | None) -> tuple[float | None, str]:
        """The pixel size of `rgb` in µm, or None if it has to be estimated, and where it comes from.

        Parameters
        ----------
        option_um : float or None
            The size that the user gave, of the file's own pixels.
        """
        if option_um:
            return option_um * self.step, "option"
        return self.pixel_size_um, "metadata" if self.pixel_size_um else "estimated"


def shrink_for(px_per_um: float) -> int:
    """The most by which a picture of this scale can be reduced, with no loss to the networks: 1, 2, 4 or 8.

    Parameters
    ----------
    px_per_um : float
        The picture's scale.

    Returns
    -------
    int

    Examples
    --------
    >>> shrink_for(10), shrink_for(30)
    (1, 4)
    """
    return next((step for step in (8, 4, 2) if px_per_um / step >= _LEAST_PX_PER_UM), 1)


def decode(content: bytes, scene: int | None = None, *, shrink: int = 1, brighten: bool = True) -> Picture:
    """Decode an image file.

    Parameters
    ----------
    content : bytes
        The whole file.
    scene : int, optional
        Which scene to take, from 1. A file of several is refused without it.
    shrink : {1, 2, 4, 8}
        A JPEG is decoded at this fraction of its size, which is quicker. Other formats ignore it.
    brighten : bool
        Whether a dim picture is brightened.

    Returns
    -------
    Picture

    Raises
    ------
    ImageError
        With the cause, and without the file's name.

    Examples
    --------
    >>> import imagecodecs
    >>> decode(imagecodecs.png_encode(np.full((20, 30, 3), (250, 230, 210), np.uint8))).size
    (30, 20)
    """
    if not content:
        raise ImageError("the file is empty. Copy it again.")
    binary, step = io.BytesIO(content), 1
    with faults.decoding():
        if (found := formats.scenes_in(binary)) is not None:
            chosen = scenes.choose(found, scene)
            planes, size = chosen.planes(), (chosen.width, chosen.height)
            spacing_um, profile, orientation = chosen.spacing_um, chosen.profile, chosen.orientation
        else:
            image = plain.open_image(binary)
            planes, size = plain.planes(image, content, shrink), image.size
            step = 1 if planes[0].shape[1] == image.width else shrink
            spacing_um, profile = plain.spacing_um(image), image.info.get("icc_profile")
            orientation = plain.orientation(image)
    rgb = pixels.sharpest([pixels.as_rgb(plane, profile, brighten=brighten) for plane in planes])
    size_um, stretch = pixels.square_pixels(spacing_um)
    if stretch != 1:
        size = size[0], round(size[1] * stretch)
        pixels.check_size(*size)
        rgb = resize(rgb, rgb.shape[1], -(-size[1] // step))
    turned = orientation in (5, 6, 7, 8)
    return Picture(
        pixels.upright(rgb, orientation),
        size_um and size_um * step,
        step,
        (stretch, 1.0) if turned else (1.0, stretch),
        (size[1], size[0]) if turned else size,
    )


def load(image: ImageLike, *, shrink: int = 1, brighten: bool = True) -> Picture:
    """Read a picture from where a user has it.

    Parameters
    ----------
    image : path, URL or (height, width, 3) array
        A path may lead into a ZIP, as `export.zip/1.jpg`, or name a scene, as `scan.czi#scene-2`.
    shrink, brighten
        As for `decode`.

    Returns
    -------
    Picture

    Raises
    ------
    ImageError
        With the file's name and the cause.

    Examples
    --------
    >>> load(np.full((20, 30, 3), (0.98, 0.9, 0.82))).rgb[0, 0].tolist()
    [250, 230, 209]
    """
    if not isinstance(image, str | os.PathLike):
        try:
            return Picture(pixels.as_rgb(np.asarray(image), brighten=brighten))
        except ImageError as error:
            raise ImageError(f"The array: {error}") from error
    address = os.fspath(image)
    try:
        address = locate(address) if address.startswith("~") else address.replace(os.sep, "/")
        faults.check_name(addresses.without_scene(address))
        return decode(addresses.read_bytes(address), addresses.scene_of(address), shrink=shrink, brighten=brighten)
    except (ImageError, OSError) as error:
        raise ImageError(f"{os.fspath(image)}: {getattr(error, 'strerror', None) or error}") from error
