"""The least of each scanner's format that its readers open, at 0.1 µm a pixel."""

import configparser
import io
import struct

import numpy as np
import pydicom
import tifffile
from PIL import Image

MRXS_TILE = 256


def _jpeg(rgb, **options):
    Image.fromarray(rgb).save(content := io.BytesIO(), "JPEG", quality=92, subsampling=0, **options)
    return content.getvalue()


def write_svs(path, rgb, **options):
    description = (
        f"Aperio Image Library v12\n{rgb.shape[1]}x{rgb.shape[0]} (256x256) JPEG/RGB Q=90|AppMag = 100|MPP = 0.1"
    )
    tifffile.imwrite(path, rgb, tile=(256, 256), compression="jpeg", description=description, metadata=None, **options)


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


def _czi_segment(name, data):
    return struct.pack("<16sqq", name, len(data), len(data)) + data


def write_czi(path, scenes, pixel_size_um=0.1, tile=None):
    """`scenes` maps stage corners to pictures. With `tile`, each is a mosaic with a level of half the size."""
    content, entries = bytearray(544), []
    for scene, ((left, top), rgb) in enumerate(scenes.items()):
        for step in (1, 2) if tile else (1,):
            side = step * (tile or max(rgb.shape))
            corners = [(x, y) for y in range(0, rgb.shape[0], side) for x in range(0, rgb.shape[1], side)]
            for number, (x, y) in enumerate(corners):
                stored = np.asarray(Image.fromarray(rgb[y : y + side, x : x + side]).reduce(step))[..., ::-1]
                height, width = stored.shape[:2]
                axes = [(b"X", left + x, step * width, 0, width), (b"Y", top + y, step * height, 0, height)]
                axes += [(b"C", 0, 1, 0, 1), (b"S", scene, 1, 0, 1)]
                if step == 1:
                    axes.append((b"M", number, 1, 0, 1))
                bgr24, pyramid_type = 3, 2 * (step - 1)
                entry = struct.pack("<2siqiiB5xi", b"DV", bgr24, len(content), 0, 0, pyramid_type, len(axes))
                entries.append(entry + b"".join(struct.pack("<4siifi", *axis) for axis in axes))
                header = (struct.pack("<iiq", 0, 0, stored.size) + entries[-1]).ljust(256, b"\0")
                content += _czi_segment(b"ZISRAWSUBBLOCK", header + stored.tobytes())
    distances = "".join(f'<Distance Id="{axis}"><Value>{pixel_size_um / 1e6}</Value></Distance>' for axis in "XY")
    xml = f"<ImageDocument><Metadata><Scaling><Items>{distances}</Items></Scaling></Metadata></ImageDocument>".encode()
    metadata_at = len(content)
    content += _czi_segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml)
    header = struct.pack("<ii8x32xiqqiq", 1, 0, 0, len(content), metadata_at, 0, 0).ljust(512, b"\0")
    content += _czi_segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    content[:544] = _czi_segment(b"ZISRAWFILE", header)
    path.write_bytes(content)
    return path


def _dataset(**elements):
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return dataset


def _dicom(sop_class, rgb, patient, **elements):
    dataset = _dataset(SOPClassUID=sop_class, PatientName=patient, PatientID=patient, Modality="SM", **elements)
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.set_pixel_data(np.ascontiguousarray(rgb), "RGB", 8)
    return dataset


def write_dicom(path, rgb, patient="Doe^Jane", **elements):
    """One picture of a microscope's camera."""
    dataset = _dicom(pydicom.uid.VLMicroscopicImageStorage, rgb, patient, **elements)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_dicom_slide(folder, rgb, patient="Doe^Jane", side=256):
    """A file for each of two levels and one for the label, named as archives name them. Returns the finest."""
    folder.mkdir(parents=True, exist_ok=True)
    shared = {
        name: pydicom.uid.generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    }
    for name, step, flavour in (("IM1", 8, "LABEL"), ("IM2", 4, "VOLUME"), ("IM3", 1, "VOLUME")):
        level = np.asarray(Image.fromarray(rgb).reduce(step))
        height, width = level.shape[:2]
        padded = np.pad(level, ((0, -height % side), (0, -width % side), (0, 0)))
        tiles = padded.reshape(-1, side, padded.shape[1] // side, side, 3).swapaxes(1, 2).reshape(-1, side, side, 3)
        measures = _dataset(PixelSpacing=[step / 10_000] * 2, SliceThickness=0.001)
        dataset = _dicom(
            pydicom.uid.VLWholeSlideMicroscopyImageStorage,
            tiles if len(tiles) > 1 else tiles[0],
            patient,
            ImageType=["ORIGINAL", "PRIMARY", flavour, "NONE"],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixColumns=width,
            TotalPixelMatrixRows=height,
            TotalPixelMatrixFocalPlanes=1,
            ImagedVolumeWidth=rgb.shape[1] / 10_000,
            ImagedVolumeHeight=rgb.shape[0] / 10_000,
            ImagedVolumeDepth=1,
            NumberOfOpticalPaths=1,
            OpticalPathSequence=[_dataset(OpticalPathIdentifier="1")],
            SharedFunctionalGroupsSequence=[_dataset(PixelMeasuresSequence=[measures])],
            **shared,
        )
        dataset.NumberOfFrames = len(tiles)
        dataset.save_as(folder / name, enforce_file_format=True)
    return folder / "IM3"


def write_ome_zarr(group, rgb, pixel_size_um=0.1, version="0.4", name="", steps=(1, 4), chunk=128):
    """Into a Zarr group. Version 0.3 names its axes and no more."""
    axes = [{"name": "c", "type": "channel"}, *({"name": axis, "type": "space", "unit": "nanometer"} for axis in "yx")]
    datasets = []
    for level, step in enumerate(steps):
        data = rgb[::step, ::step].transpose(2, 0, 1)
        group.create_array(str(level), data=np.ascontiguousarray(data), chunks=(1, chunk, chunk))
        scale = {"type": "scale", "scale": [1, *[1000 * pixel_size_um * step] * 2]}
        datasets.append({"path": str(level)} | ({"coordinateTransformations": [scale]} if version != "0.3" else {}))
    entry = {"axes": list("cyx") if version == "0.3" else axes, "datasets": datasets, "name": name}
    group.attrs["multiscales"] = [entry | ({"version": version} if version else {})]
