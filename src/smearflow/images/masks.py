"""Masks as other tools save them: numbered or binary, in grey or colour, inverted, or blurred by JPEG."""

import io
import os

import cv2
import numpy as np
import tifffile
from scipy import ndimage

from smearflow.arrays import Array, Labels
from smearflow.errors import ImageError, InputError
from smearflow.images import addresses, faults, pixels, plain, tiff, tiff_checks
from smearflow.images.read import ImageLike

_LEAST_LEVEL_PX = 20  # flat pixels of one colour, for it to be one of the mask's own
_LEAST_CONTRAST = 30  # of 255, between two colours that JPEG leaves apart
_FLAT_WITHIN = 12
_LEAST_ENCLOSED = 0.5  # the share of a nucleus's edge that borders on cytoplasm


def _decode(content: bytes) -> Array:
    """A file's values as they are stored: a palette's indices, not its colours."""
    if content.startswith(b"\x93NUMPY"):
        return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))
    if content.startswith(tiff.SIGNATURES):
        tiff.check_complete(io.BytesIO(content), "")
        with tiff_checks.strictly(), tifffile.TiffFile(io.BytesIO(content)) as file:
            pixels.check_size(file.series[0].size // 4, 1)
            values = file.asarray(maxworkers=1)
        return np.moveaxis(values, 0, -1) if values.ndim == 3 and len(values) in (3, 4) else values
    image = plain.open_image(io.BytesIO(content))
    pixels.check_size(image.width, image.height)
    values = np.asarray(image)
    if image.mode == "P" and _is_blurred(values):  # a palette's order says nothing of its blends
        values = np.asarray(image.convert("RGB"))
    return pixels.upright(values.astype(np.uint8) if values.dtype == bool else values, plain.orientation(image))


def _values(mask: ImageLike, name: str) -> Array:
    if not isinstance(mask, str | os.PathLike):
        return np.asarray(mask)
    try:
        with faults.decoding():
            return _decode(addresses.read_bytes(os.fspath(mask)))
    except (ImageError, OSError) as error:
        raise InputError(f"The {name} {os.fspath(mask)}: {getattr(error, 'strerror', None) or error}") from error


def _without_alpha(values: Array) -> Array:
    """What is transparent is background. Where all the rest is of one colour, the opacity is the mask."""
    colours, alpha = values[..., :-1], values[..., -1]
    if alpha.min() == alpha.max():
        return colours
    opaque = alpha > alpha.max() / 2
    if (colours[opaque] == colours[opaque][0]).all():
        return np.asarray(opaque[..., None], np.uint8)
    return np.where(opaque[..., None], colours, 0)


def _packed(colours: Array) -> Array:
    """One number for each colour."""
    return colours if colours.ndim == 2 else colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _pieces(values: Array) -> Labels:
    """A number for each connected area of one value but 0."""
    from skimage.measure import label  # slow to import, and plain masks do without it

    pieces: Labels = label(values)
    return pieces


def _is_blurred(values: Array) -> bool:
    """Whether JPEG or resampling has strewn a mask with values that are scattered over many tiny pieces."""
    if values.dtype != np.uint8 or values.max() <= 2:
        return False
    if np.count_nonzero(cv2.calcHist([values.reshape(len(values), -1)], [0], None, [256], [0, 256])) <= 3:
        return False
    packed = _packed(values)
    sizes = np.bincount(_pieces(packed).ravel())[1:]
    tiny = np.count_nonzero(sizes <= 4)
    return bool(tiny > len(sizes) / 2 and len(sizes) > 1.5 * len(np.unique(packed)) + 8)


def _snapped(values: Array, name: str) -> Array:
    """Each pixel of a blurred mask as the nearest of the colours that fill its flat areas."""
    colours = np.atleast_3d(values)
    spread = np.atleast_3d(cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))).max(axis=2)
    flat = colours[spread <= _FLAT_WITHIN].astype(np.int16)
    levels: list[Array] = []
    while len(flat) >= _LEAST_LEVEL_PX and len(levels) < 64:
        _, first, counts = np.unique(_packed(flat[None]) if values.ndim == 3 else flat, True, False, True)
        level = flat[first[counts.argmax()]]
        alike = np.abs(flat - level).max(axis=1) < _LEAST_CONTRAST
        if alike.sum() >= _LEAST_LEVEL_PX:
            levels.append(level)
        flat = flat[~alike]
    if len(levels) < 2:
        raise InputError(f"The {name}'s values are blurred, as by JPEG, and cannot be told apart. Save it as PNG.")
    nearest, distance = np.zeros(spread.shape, np.uint8), np.full(spread.shape, np.inf, np.float32)
    for index, level in enumerate(levels):
        own = np.square(colours - level.astype(np.float32)).sum(axis=2)
        nearest[own < distance] = index
        distance = np.minimum(distance, own)
    # An edge between two colours may pass through a third. Its thin line goes to what is next to it.
    solid = np.zeros(spread.shape, bool)
    for index in range(len(levels)):
        solid |= ndimage.binary_opening(nearest == index, np.ones((3, 3)))
    nearest = nearest[tuple(ndimage.distance_transform_edt(~solid, return_distances=False, return_indices=True))]
    palette = np.array(levels, np.uint8)
    palette[palette.max(axis=1) < _LEAST_CONTRAST] = 0
    snapped: Array = palette[nearest].reshape(values.shape)
    return snapped


def _with_background_zero(values: Array) -> Array:
    """Background is 0, unless hardly any of the mask's border is, and one other value fills it."""
    if values.dtype == bool or not (values[0, 0] or values[0, -1] or values[-1, 0] or values[-1, -1]):
        return values
    border = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    if (border == 0).mean() > 0.1:
        return values
    seen, counts = np.unique(border, return_counts=True)
    background = seen[counts.argmax()]
    rest = values != background
    if (
        counts.max() < len(border) / 2
        or not rest.any()
        or (values.min() == 0 and values.max() == 1 and rest.mean() < 0.01)
    ):
        return values
    numbers = np.where(values == 0, background, values).astype(np.int64)
    return np.where(rest, np.abs(numbers), 0)


def _nucleus_value(values: Array) -> int | None:
    """Of a mask with one value for cytoplasm and one for nuclei, the latter: the one that the other encloses."""
    high = values.max(initial=0)
    if high <= 1:
        return None
    others = values[(values != 0) & (values != high)]
    if not len(others) or others.min() != others.max():
        return None
    enclosed = {}
    for inner, outer in ((high, others[0]), (others[0], high)):
        own = (values == inner).view(np.uint8)
        beside = cv2.dilate(own, np.ones((3, 3), np.uint8)) > own
        enclosed[int(inner)] = (values[beside] == outer).mean()
    inner = max(enclosed, key=lambda value: enclosed[value])
    return int(inner) if enclosed[inner] > _LEAST_ENCLOSED else None


def _read(mask: ImageLike, name: str, shape: tuple[int, ...]) -> tuple[Labels, Labels | None]:
    """What a mask marks, and the nuclei among that if it marks them by a value of their own."""
    values = _values(mask, name)
    if values.shape[:2] != shape or values.ndim > 3 or (values.ndim == 3 and values.shape[2] > 4):
        raise InputError(f"The {name} has the shape {values.shape} and the image {shape}. They must be of one size.")
    if values.ndim == 3:
        if values.dtype.kind == "f" and values.max() <= 1:
            values = np.rint(255 * values).astype(np.uint8)
        values = _without_alpha(values) if values.shape[2] in (2, 4) else values
        values = values[..., 0] if (values == values[..., :1]).all() else values
    if values.dtype.kind == "f" and np.isfinite(values).all() and not (values % 1).any():
        values = values.astype(np.int64)
    if values.dtype.kind not in "bui":
        raise InputError(f"The {name} must hold 0 for background and a positive whole number for each cell.")
    values = np.ascontiguousarray(values)
    if blurred := _is_blurred(values):
        values = _snapped(values, name)
    labels = _with_background_zero(_packed(values))
    if labels.dtype.kind == "i" and labels.min(initial=0) < 0:
        raise InputError(f"The {name} must hold 0 for background and a positive whole number for each cell.")
    if labels.dtype != bool and (nucleus := _nucleus_value(labels)) is not None:
        return (labels != 0).view(np.uint8), (labels == nucleus).view(np.uint8)
    return _pieces(labels) if blurred or values.ndim == 3 else labels, None


def read_pair(cell_mask: ImageLike, nucleus_mask: ImageLike | None, shape: tuple[int, ...]) -> tuple[Labels, Labels]:
    """Read the masks of one image.

    Parameters
    ----------
    cell_mask : path, URL or array
        A number or a colour for each cell; or one value for all cells; or one for cytoplasm and one for nuclei.
        The background is 0, or else the value that fills the mask's border.
    nucleus_mask : path, URL, array or None
        Likewise. Without it, the nuclei are those that `cell_mask` marks, if any.
    shape : (int, int)
        The image's height and width.

    Returns
    -------
    cells, nuclei : (height, width) integer arrays
        0 is background. Numbered cells keep their numbers. `features.masks.numbered` numbers those of a binary mask.

    Examples
    --------
    >>> mask = np.full((9, 9), 255, np.uint8)
    >>> mask[2:7, 2:7], mask[4, 4] = 128, 0
    >>> [int(part.sum()) for part in read_pair(mask, None, (9, 9))]
    [25, 1]
    """
    cells, nuclei = _read(cell_mask, "cell mask", tuple(shape))
    if nucleus_mask is not None:
        marked, inner = _read(nucleus_mask, "nucleus mask", tuple(shape))
        nuclei = marked if inner is None else inner
    return cells, np.zeros(shape, np.uint8) if nuclei is None else nuclei
