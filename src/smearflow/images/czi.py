"""The scenes of a Zeiss CZI file, through czifile."""

from functools import partial
from typing import IO, Any

from smearflow.arrays import Array
from smearflow.images import faults, pixels
from smearflow.images.regions import Window
from smearflow.images.scenes import RGB_ORDER, Level, Scene, colour_order, colours_last

SUFFIX, SIGNATURE = ".czi", b"ZISRAWFILE"


def _decoded(image: Any) -> Array:
    order = colour_order(list(image.channels)) if "C" in image.dims else None
    return colours_last(image.asarray(maxworkers=1), image.axes, order or RGB_ORDER)


def _planes(image: Any) -> list[Array]:
    pixels.check_size(image.sizes["X"], image.sizes["Y"], -(-image.size // (4 * image.sizes["X"] * image.sizes["Y"])))
    return list(_decoded(image))


def _level(finest: Any, image: Any) -> Level:
    """A level with the finest one's corner and extent. czifile takes windows in that one's pixels on the stage."""
    left, top, width, height = finest.bbox
    entry = image.directory_entries[0]
    shrink = entry.scale[entry.dims.index("X")] if image is not finest else 1
    starts = dict(zip(image.dims, image.start, strict=True))
    middle = {axis: starts[axis] + size // 2 for axis, size in image.sizes.items() if axis not in "CYXS"}

    def read(window: Window) -> Array:
        x, y, across, down = (round(shrink * edge) for edge in (*window[:2], window.width, window.height))
        part = image(roi=(left + x, top + y, across, down), **middle)
        if min(window.width, window.height) > 1:
            plane: Array = _decoded(part)[0]
            return plane
        return read(Window(window.left, window.top, window.right + 1, window.bottom + 1))[:-1, :-1]  # no axis of 1

    return Level(round(width / shrink), round(height / shrink), read)


def scenes(binary: IO[bytes]) -> list[Scene]:
    """The scenes of an open CZI file, which must stay open while they are read. Labels are attachments, not scenes.

    Parameters
    ----------
    binary : binary file
        It must allow seeking.

    Returns
    -------
    list of Scene
        No pixel is decoded yet.
    """
    import czifile  # only these files need it

    size = binary.seek(0, 2)
    binary.seek(0)
    file = czifile.CziFile(binary)
    if max(file.header.directory_position, file.header.metadata_position) >= size:
        raise faults.damaged(f"it ends after {size:,} bytes, before its table of contents")
    last = max(file.subblock_directory, key=lambda entry: entry.file_position).read_segment_data(file)
    if not isinstance(last, czifile.CziSubBlockSegmentData):
        raise faults.damaged("its table of contents does not match its tiles")
    if last.data_offset + last.data_size > size:
        raise faults.damaged(f"it ends after {size:,} of at least {last.data_offset + last.data_size:,} bytes")
    return [
        Scene(
            [_level(image, level) for level in image.levels],
            image.mpp,
            tiled=len({entry.mosaic_index for entry in image.directory_entries}) > 1 or image.is_pyramid,
            read_planes=partial(_planes, image),
        )
        for image in file.scenes.values()
    ]
