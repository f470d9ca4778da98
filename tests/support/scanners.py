"""The least of each scanner's format that OpenSlide opens, at 0.1 µm a pixel."""

import configparser
import io
import struct

import numpy as np
import tifffile
from PIL import Image

MRXS_TILE = 256


def _jpeg(rgb, **options):
    Image.fromarray(rgb).save(content := io.BytesIO(), "JPEG", quality=92, subsampling=0, **options)
    return content.getvalue()


def write_svs(path, rgb):
    description = (
        f"Aperio Image Library v12\n{rgb.shape[1]}x{rgb.shape[0]} (256x256) JPEG/RGB Q=90|AppMag = 100|MPP = 0.1"
    )
    tifffile.imwrite(path, rgb, tile=(256, 256), compression="jpeg", description=description, metadata=None)


def write_ndpi(path, rgb):
    """A TIFF with links of 64 bits, in which each level is one JPEG that restart markers cut into tiles."""
    rgb = rgb[: rgb.shape[0] // 32 * 32, : rgb.shape[1] // 128 * 128]
    content, link = bytearray(b"II*\0" + bytes(8)), 4
    for step in (1, 4):
        level = np.asarray(Image.fromarray(rgb).reduce(step))
        (height, width), resolution_at = level.shape[:2], len(content)
        jpeg = _jpeg(level, restart_marker_blocks=16 // step)
        content += struct.pack("<II", 100_000, step) + jpeg
        long, rational, signed, real = 4, 5, 9, 11
        tags = {256: width, 257: height, 259: 7, 262: 6, 273: resolution_at + 8, 277: 3, 278: height, 279: len(jpeg)}
        tags = {tag: (long, value) for tag, value in (tags | {296: 3, 65420: 1}).items()}
        tags |= {282: (rational, resolution_at), 283: (rational, resolution_at), 65421: (real, 100 / step)}
        tags[65424] = signed, 0  # the focal plane
        struct.pack_into("<Q", content, link, len(content))
        content += struct.pack("<H", len(tags))
        for tag, (kind, value) in sorted(tags.items()):
            content += struct.pack("<HHIf" if kind == real else "<HHII", tag, kind, 1, value)
        link = len(content)
        content += bytes(8 + 4 * len(tags))  # the next link, and each value's upper half
    path.write_bytes(content)


def write_mrxs(path, rgb, blank_tiles=0):
    """A folder of JPEG tiles. As on a real slide, the canvas can start with `blank_tiles` that were never scanned."""
    (folder := path.with_suffix("")).mkdir()
    path.write_bytes(_jpeg(rgb[::10, ::10]))
    across = (blank_tiles + max(rgb.shape) // MRXS_TILE) // 4 * 4 + 4
    canvas, start = np.full((across * MRXS_TILE, across * MRXS_TILE, 3), 255, np.uint8), blank_tiles * MRXS_TILE
    canvas[start:, start:][: rgb.shape[0], : rgb.shape[1]] = rgb
    settings = {
        "GENERAL": {"SLIDE_ID": "a", "SLIDE_VERSION": "1.9", "IMAGENUMBER_X": across, "IMAGENUMBER_Y": across},
        "HIERARCHICAL": {"INDEXFILE": "Index.dat", "HIER_COUNT": 1, "HIER_0_NAME": "Slide zoom level"},
        "DATAFILE": {"FILE_COUNT": 1, "FILE_0": "Data0000.dat"},
    }
    settings["GENERAL"] |= {"OBJECTIVE_MAGNIFICATION": 100, "CameraImageDivisionsPerSide": 1}
    settings["HIERARCHICAL"] |= {"HIER_0_COUNT": 2, "NONHIER_COUNT": 0}
    tiles, index = bytearray(), bytearray(b"01.02a" + struct.pack("<4i", 14, 0, 0, 0))
    for number, step in enumerate((1, 4)):
        settings["HIERARCHICAL"][f"HIER_0_VAL_{number}_SECTION"] = f"LEVEL_{number}"
        settings[f"LEVEL_{number}"] = (
            {"IMAGE_FORMAT": "JPEG", "IMAGE_FILL_COLOR_BGR": 0xFFFFFF, "IMAGE_CONCAT_FACTOR": 2 * number}
            | {"OVERLAP_X": 0, "OVERLAP_Y": 0, "DIGITIZER_WIDTH": MRXS_TILE, "DIGITIZER_HEIGHT": MRXS_TILE}
            | dict.fromkeys(("MICROMETER_PER_PIXEL_X", "MICROMETER_PER_PIXEL_Y"), step / 10)
        )
        level, entries = np.asarray(Image.fromarray(canvas).reduce(step)), []
        for row, column in np.ndindex(across // step, across // step):
            tile = level[row * MRXS_TILE :, column * MRXS_TILE :][:MRXS_TILE, :MRXS_TILE]
            if tile.min() < 255:
                jpeg = _jpeg(tile)
                entries.append(struct.pack("<4i", step * (row * across + column), len(tiles), len(jpeg), 0))
                tiles += jpeg
        struct.pack_into("<i", index, 14 + 4 * number, len(index))
        index += struct.pack("<4i", 0, len(index) + 8, len(entries), 0) + b"".join(entries)
    (folder / "Data0000.dat").write_bytes(tiles)
    (folder / "Index.dat").write_bytes(index)
    parser = configparser.ConfigParser()
    parser.optionxform = str
    parser.read_dict(settings)
    with (folder / "Slidedat.ini").open("w") as file:
        parser.write(file, space_around_delimiters=False)
