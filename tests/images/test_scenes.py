"""Slides, scenes and archives: the pixels and the scale are those that were written."""

import io
import os
import shutil
import zipfile

import imagecodecs
import numpy as np
import openslide
import pydicom
import pytest
import tifffile
import zarr
from drawing import field, write_pyramid
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from PIL import Image
from s3fs import S3FileSystem
from scanners import write_czi, write_dicom, write_dicom_slide, write_ome_zarr, write_svs

from smearflow.errors import ImageError
from smearflow.images import addresses, files, read, slides
from smearflow.images.regions import IMAGE, SLIDE, Window
from smearflow.storage import sources

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")  # about the files that these tests spoil
FIRST, SECOND = field("blast").rgb, field("monocyte", seed=1).rgb[:400, :600]
WIDE = np.tile(FIRST, (1, 2, 1))


def row_of(address):
    content_hash, kind = files.fingerprint(address)
    return {"path": address, "content_hash": content_hash, "kind": kind, "region": 0} | files.stamp(address)._asdict()


def everything_in(path):
    """Each picture's pixels and pixel size, read as a run reads them."""
    found = []
    for row in map(row_of, files.parts(str(path))):
        if row["kind"] == IMAGE:
            picture = sources.picture_of(row)
            found.append((picture.rgb, picture.pixel_size_um))
        else:
            slide = sources.slide_of(row)
            found.append((slide.read(Window(0, 0, slide.width, slide.height)), slide.pixel_size_um))
    return found


def assert_holds(path, *expected, within=0.0):
    found = everything_in(path)
    assert [size for _, size in found] == pytest.approx([size for _, size in expected])
    for (rgb, _), (truth, _) in zip(found, expected, strict=True):
        assert np.abs(rgb.astype(int) - truth).mean() <= within


def ome_tiff(path, series, **options):
    with tifffile.TiffWriter(path, ome=True) as file:
        for name, rgb, size_um in series:
            metadata = {"Name": name} | ({"PhysicalSizeX": size_um, "PhysicalSizeY": size_um} if size_um else {})
            pyramid = options and rgb.shape[1] > 1024
            file.write(rgb, photometric="rgb", metadata=metadata, subifds=1 if pyramid else None, **options)
            if pyramid:
                file.write(rgb[::2, ::2], photometric="rgb", subfiletype=1, **options)


def ome_zarr(path, series):
    root = zarr.create_group(path, zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for number, (name, rgb, size_um) in enumerate(series):
        write_ome_zarr(root.create_group(str(number)), rgb, size_um or 1, name=name, chunk=512)


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.ome.tif", ome_tiff), ("a.ome.tif", lambda *given: ome_tiff(*given, tile=(256, 256))), ("a.zarr", ome_zarr)],
)
def test_every_scanned_scene_is_read_at_its_own_scale_and_nothing_else(tmp_path, name, write):
    series = [("x10", np.tile(WIDE, (2, 1, 1)), 0.8), ("one", WIDE, 0.1), ("label image", FIRST, None)]
    write(tmp_path / name, [*series, ("two", SECOND, 0.2), ("macro", FIRST, 0.1)])
    assert_holds(tmp_path / name, (WIDE, 0.1), (SECOND, 0.2))
    rows = [row_of(address) for address in files.parts(str(tmp_path / name))]
    assert len({row["content_hash"] for row in rows}) == 2
    assert len({row["kind"] for row in rows}) == 1


def test_one_of_several_scenes_is_never_taken_for_the_whole_file(tmp_path):
    ome_tiff(tmp_path / "a.ome.tif", [("one", FIRST, None), ("two", SECOND, None), ("", FIRST[::6, ::6], None)])
    with pytest.raises(ImageError, match="holds 2 scenes"):
        read.load(tmp_path / "a.ome.tif")
    assert np.array_equal(read.load(f"{tmp_path}/a.ome.tif#scene-2").rgb, SECOND)


@pytest.mark.parametrize(("version", "size_um"), [("0.3", None), ("0.4", 0.1), ("", 0.1)])
def test_older_ome_zarr_is_read(tmp_path, version, size_um):
    write_ome_zarr(zarr.create_group(tmp_path / "a.zarr", zarr_format=2), SECOND, version=version, chunk=512)
    assert_holds(tmp_path / "a.zarr", (SECOND, size_um))


def test_ome_zarr_0_5_is_read_with_its_channels_in_any_order(tmp_path):
    write_ome_zarr(group := zarr.create_group(tmp_path / "a.zarr"), SECOND[..., ::-1], version="", chunk=512)
    channels = [{"color": colour} for colour in ("0000FF", "00FF00", "FF0000")]
    group.attrs.put({"ome": {"version": "0.5", "omero": {"channels": channels}, **group.attrs}})
    assert_holds(tmp_path / "a.zarr", (SECOND, 0.1))


@pytest.mark.parametrize("lost", [["0/1.1.2"], ["0/0.1.2", "0/1.1.2", "0/2.1.2"], ["1/.zarray"]])
def test_an_ome_zarr_that_lost_a_file_is_refused(tmp_path, lost):
    write_ome_zarr(zarr.create_group(tmp_path / "a.zarr", zarr_format=2), SECOND)
    for name in lost:
        (tmp_path / "a.zarr" / name).unlink()
    with pytest.raises(ImageError, match="is missing"):
        everything_in(tmp_path / "a.zarr")


@pytest.mark.parametrize("tile", [None, 500])
def test_a_czi_gives_each_scene(tmp_path, tile):
    write_czi(tmp_path / "a.czi", {(-3000, 70): WIDE, (900, -40): SECOND}, 0.11, tile)
    assert_holds(tmp_path / "a.czi", (WIDE, 0.11), (SECOND, 0.11))
    if tile:
        halved = sources.slide_of(row_of(str(tmp_path / "a.czi"))).read(Window(900, 100, 1300, 500), 2)
        assert np.array_equal(halved, Image.fromarray(WIDE[100:500, 900:1300]).reduce(2))


def test_a_dicom_slide_is_one_picture_with_its_levels_and_without_its_label(tmp_path):
    finest = write_dicom_slide(tmp_path, WIDE)
    (tmp_path / "README").write_text("no picture")
    assert [address for path in tmp_path.iterdir() for address in files.parts(str(path))] == [str(finest)]
    assert_holds(finest, (WIDE, 0.1))
    slide = sources.slide_of(row_of(str(finest)))
    assert [level.width for level in slide.levels] == [1440, 360]
    assert np.array_equal(slide.read(Window(400, 100, 800, 500), 4), Image.fromarray(WIDE[100:500, 400:800]).reduce(4))


def test_a_dicom_picture_has_its_scale_and_a_key_that_tells_patients_apart(tmp_path):
    paths = [write_dicom(tmp_path / f"{n}.dcm", FIRST, name, PixelSpacing=[1e-4] * 2) for n, name in enumerate("AAB")]
    assert_holds(paths[0], (FIRST, 0.1))
    keys = [files.patient_key(str(path)) for path in paths]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("syntax", "colours", "encode"),
    [
        (pydicom.uid.JPEGBaseline8Bit, "YBR_FULL_422", lambda rgb: imagecodecs.jpeg_encode(rgb, 97)),
        (pydicom.uid.JPEGLosslessSV1, "RGB", lambda rgb: imagecodecs.jpeg_encode(rgb, lossless=True)),
        (pydicom.uid.JPEGLSLossless, "RGB", imagecodecs.jpegls_encode),
        (pydicom.uid.JPEG2000Lossless, "YBR_RCT", lambda rgb: imagecodecs.jpeg2k_encode(rgb, codecformat="j2k")),
    ],
)
def test_a_compressed_dicom_picture_is_read_and_is_refused_when_cut(tmp_path, syntax, colours, encode):
    rgb = np.ascontiguousarray(FIRST[:200, :300])
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", rgb))
    dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation = syntax, colours
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(encode(rgb))])
    dataset["PixelData"].is_undefined_length = True
    dataset.save_as(tmp_path / "a.dcm")
    assert_holds(tmp_path / "a.dcm", (rgb, None), within=2.5)
    with pytest.raises(ImageError, match="cut short"):
        read.decode((tmp_path / "a.dcm").read_bytes()[:5000])


@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "sm_image.dcm", "sm_image_jpegls.dcm"])
def test_real_slides_read_as_a_second_reader_reads_them(data, name):
    path = str(data / "formats" / name)
    if name.endswith(".svs"):
        truth, size_um, sizes = tifffile.imread(path), 0.499, [(2220, 2967)]
    else:  # both files hold one picture, and OpenSlide has no JPEG-LS
        with openslide.OpenSlide(data / "formats" / "sm_image.dcm") as other:
            truth, sizes = np.asarray(other.read_region((0, 0), 0, other.dimensions))[..., :3], other.level_dimensions
            size_um = float(other.properties["openslide.mpp-x"])
    (scene,) = slides.scenes_at(path)
    assert files.parts(path) == [path]
    assert [(level.width, level.height) for level in scene.levels] == list(sizes)
    assert scene.spacing_um == pytest.approx((size_um, size_um))
    assert np.abs(scene.planes()[0].astype(int) - truth).mean() < 0.5


def test_a_zip_is_a_folder(tmp_path):
    ome_tiff(scenes := io.BytesIO(), [("one", FIRST, 0.1), ("two", SECOND, 0.2)])
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("P7\\a.bmp", imagecodecs.bmp_encode(FIRST))
        archive.writestr("../b.ome.tif", scenes.getvalue())
        for name in ("__MACOSX/._a.png", "P7/results.xml", "P7/README"):
            archive.writestr(name, b"no picture")
    names = [address.removeprefix(f"{tmp_path}/export.zip/") for address in files.parts(f"{tmp_path}/export.zip")]
    assert names == ["P7/a.bmp", "b.ome.tif", "b.ome.tif#scene-2"]
    assert_holds(tmp_path / "export.zip", (FIRST, None), (FIRST, 0.1), (SECOND, 0.2))
    assert files.file_of(f"{tmp_path}/export.zip/b.ome.tif#scene-2") == f"{tmp_path}/export.zip"


def zipped(path, rgb):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.bmp", imagecodecs.bmp_encode(rgb))


WRITERS = {
    "plain.tif": tifffile.imwrite,
    "lzw.tif": lambda path, rgb: tifffile.imwrite(path, rgb, compression="lzw"),
    "tiled.tif": lambda path, rgb: tifffile.imwrite(path, rgb, tile=(64, 64)),
    "pillow.tif": lambda path, rgb: Image.fromarray(rgb).save(path, compression="tiff_lzw"),
    "stack.tif": lambda path, rgb: tifffile.imwrite(path, np.stack([rgb] * 3), imagej=True),
    "pyramid.tif": lambda path, rgb: write_pyramid(path, WIDE),
    "scenes.ome.tif": lambda path, rgb: ome_tiff(path, [("one", rgb, 0.1), ("two", rgb, 0.1)]),
    "a.svs": write_svs,
    "a.czi": lambda path, rgb: write_czi(path, {(0, 0): rgb}),
    "a.dcm": write_dicom,
    "slide.dcm": lambda path, rgb: shutil.move(write_dicom_slide(path.parent / "made", rgb), path),
    "a.zip": zipped,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_whose_data_is_not_all_there_is_refused(tmp_path, name):
    WRITERS[name](tmp_path / name, SECOND)
    assert everything_in(tmp_path / name)
    size = (tmp_path / name).stat().st_size
    for share in (0.97, 0.6, 0.33, 0.01):
        os.truncate(tmp_path / name, int(share * size))
        with pytest.raises(ImageError, match=r"cut short or damaged.*Copy it again"):
            everything_in(tmp_path / name)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.svs"])
def test_a_spoilt_header_is_read_or_refused_but_is_never_a_bug(tmp_path, name):
    WRITERS[name](tmp_path / name, SECOND[:64, :96])
    whole, rng = np.fromfile(tmp_path / name, np.uint8), np.random.default_rng(0)
    outcomes = []
    for _ in range(4):
        spoilt = whole.copy()
        spoilt[rng.integers(-400, 600, 4)] = rng.integers(0, 256, 4)
        spoilt.tofile(tmp_path / name)
        try:
            outcomes.append(
                all(rgb.dtype == np.uint8 and rgb.shape[2] == 3 for rgb, _ in everything_in(tmp_path / name))
            )
        except (ImageError, OSError) as error:
            outcomes.append(bool(str(error)))
    assert all(outcomes)


@pytest.mark.parametrize("layout", [{}, {"tile": (64, 64)}])
def test_a_strip_or_tile_that_decodes_to_too_few_pixels_is_refused(tmp_path, layout):
    tifffile.imwrite(tmp_path / "a.tif", SECOND, compression="lzw", **layout)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as file:
        counts = file.pages.first.tags["TileByteCounts" if layout else "StripByteCounts"]
        counts.overwrite([counts.value[0] // 2, *counts.value[1:]])
    with pytest.raises(ImageError, match="too few pixels"):
        read.load(tmp_path / "a.tif")
    with pytest.raises(ImageError, match="too few pixels"):
        slides.open_slide(str(tmp_path / "a.tif"), SLIDE).read(Window(0, 0, 100, 100))


@pytest.mark.parametrize("kind", [IMAGE, SLIDE])
def test_tiles_that_were_not_scanned_are_glass(tmp_path, kind):
    rgb, path = FIRST[:512, :640], str(tmp_path / "a.tif")
    tiles = [rgb[y : y + 128, x : x + 128] for y in range(0, 512, 128) for x in range(0, 640, 128)]
    tiles[6] = None
    tifffile.imwrite(path, iter(tiles), shape=rgb.shape, dtype="uint8", tile=(128, 128), compression="zlib")
    found = read.load(path).rgb if kind == IMAGE else slides.open_slide(path, SLIDE).read(Window(0, 0, 640, 512))
    assert np.abs(found[128:256, 128:256] - np.quantile(rgb, 0.9, axis=(0, 1))).max() < 8
    assert np.array_equal(found[260:], rgb[260:])


def test_a_dim_slide_with_oblong_pixels_and_a_linear_profile_reads_like_a_plain_one(tmp_path):
    linear = imagecodecs.cms_profile("linearrgb")
    values = imagecodecs.cms_transform(WIDE[::2], imagecodecs.cms_profile("srgb"), linear, outdtype="uint16") // 16
    size = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.2}
    write_pyramid(
        tmp_path / "a.ome.tif", values, None, compression=None, compressionargs=None, iccprofile=linear, metadata=size
    )
    assert_holds(tmp_path / "a.ome.tif", (WIDE, 0.1), within=3)


def test_an_svs_has_its_colour_profile_applied(tmp_path):
    linear = imagecodecs.cms_profile("linearrgb")
    write_svs(
        tmp_path / "a.svs", imagecodecs.cms_transform(FIRST, imagecodecs.cms_profile("srgb"), linear), iccprofile=linear
    )
    assert_holds(tmp_path / "a.svs", (FIRST, 0.1), within=3)


class Remote(AbstractFileSystem):
    """Local files behind fsspec's buffering, as s3fs has it, with a count of the bytes fetched."""

    protocol, fetched = "remote", 0

    class File(AbstractBufferedFile):
        DEFAULT_BLOCK_SIZE = 50 * 2**20

        def _fetch_range(self, start, end):
            with open(self.path, "rb") as file:  # noqa: PTH123
                file.seek(start)
                Remote.fetched += len(data := file.read(end - start))
            return data

    def info(self, path, **_):
        return {"name": path, "size": os.stat(path).st_size, "type": "file"}  # noqa: PTH116

    def _open(self, path, mode, block_size=None, cache_type="readahead", **_):
        return self.File(self, path, mode, block_size or "default", cache_type=cache_type)


@pytest.fixture
def remote(monkeypatch):
    """Gives the URL of a local file."""

    class Place:
        def __init__(self, url):
            self.fs, self.path = Remote(), url.removeprefix("remote://")

    monkeypatch.setattr(addresses, "open_path", Place)
    return lambda path: f"remote://{path}"


def test_a_remote_slide_fetches_at_most_twice_the_tiles_that_a_window_needs(tmp_path, remote):
    write_pyramid(tmp_path / "a.tif", np.tile(FIRST, (3, 4, 1)))
    slide = slides.open_slide(remote(tmp_path / "a.tif"), SLIDE)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        needed = np.reshape(file.pages.first.databytecounts, file.pages.first.chunked[:2])[1:4, 2:5].sum()
    Remote.fetched = 0
    slide.read(Window(512, 256, 1280, 1024))
    assert needed / 2 < Remote.fetched <= 2 * needed


@pytest.mark.parametrize("subsampling", [{}, {"subsampling": (2, 1)}])
def test_aperios_jpeg_2000_has_the_same_colours_by_url_as_from_disk(tmp_path, remote, subsampling):
    rgb = FIRST[:256, :512]
    ycbcr = np.asarray(Image.fromarray(rgb).convert("YCbCr"))
    options = {"codecformat": "j2k", "mct": False, "colorspace": "SYCC", **subsampling}
    tiles = (bytes(imagecodecs.jpeg2k_encode(ycbcr[:, x : x + 256].copy(), **options)) for x in (0, 256))
    description = "Aperio Image Library v12\n512x256 (256x256) J2K/YUV16 Q=70|MPP = 0.1"
    layout = {"shape": rgb.shape, "dtype": "uint8", "tile": (256, 256), "photometric": "rgb", "metadata": None}
    tifffile.imwrite(tmp_path / "a.svs", tiles, compression=33003, description=description, **layout)
    for address in (str(tmp_path / "a.svs"), remote(tmp_path / "a.svs")):
        assert np.abs(slides.open_slide(address, SLIDE).read(Window(0, 0, 512, 256)).astype(int) - rgb).mean() < 2


def test_each_file_of_a_set_that_shares_its_ome_description_has_its_own_scale(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = "".join(
        f'<Image ID="Image:{n}"><Pixels ID="Pixels:{n}" DimensionOrder="XYCZT" Type="uint8" SizeX="600" SizeY="400" '
        f'SizeC="3" SizeZ="1" SizeT="1" PhysicalSizeX="0.{n}" PhysicalSizeY="0.{n}">'
        f'<Channel ID="Channel:{n}:0" SamplesPerPixel="3"/><TiffData IFD="0" PlaneCount="1">'
        f'<UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData></Pixels></Image>'
        for n in (1, 2)
    )
    for n in (1, 2):
        xml = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{n}">{images}</OME>'
        tifffile.imwrite(f"{n}.ome.tif", SECOND[:: (-1) ** n], description=xml, metadata=None)
    assert_holds(tmp_path / "2.ome.tif", (SECOND, 0.2))


@pytest.mark.slow
def test_each_kind_of_container_is_read_from_s3(tmp_path, monkeypatch):
    from moto.server import ThreadedMotoServer

    write_svs(tmp_path / "a.svs", SECOND)
    write_czi(tmp_path / "a.czi", {(0, 0): SECOND}, tile=256)
    write_dicom_slide(tmp_path / "dicom", SECOND)
    write_ome_zarr(zarr.create_group(tmp_path / "a.zarr", zarr_format=2), SECOND, chunk=512)
    zipped(tmp_path / "a.zip", SECOND)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    S3FileSystem.clear_instance_cache()
    try:
        S3FileSystem().mkdir("scans")
        S3FileSystem().put(f"{tmp_path}/", "scans", recursive=True)
        for name in ("a.svs", "a.czi", "dicom/IM3", "a.zarr", "a.zip"):
            assert_holds(f"s3://scans/{name}", (SECOND, None if name == "a.zip" else 0.1), within=2.5)
    finally:
        server.stop()
        S3FileSystem.clear_instance_cache()
