import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from drawing import single
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from scipy import ndimage

from smearflow.errors import ImageError
from smearflow.images.read import decode, load

RGB = single("eosinophil").rgb[:300]
DEEP = RGB.astype(np.uint16)


def saved(image, form, **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, form, **options)
    return buffer.getvalue()


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def blurred(sigma):
    return ndimage.gaussian_filter(RGB, (sigma, sigma, 0))


def long_history():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<edit/>" * 500_000, zip=True)
    return text


def in_profile(profile, dtype="uint8"):
    return imagecodecs.cms_transform(RGB, imagecodecs.cms_profile("srgb"), profile, outdtype=dtype)


def named_srgb(profile):
    name = ImageCms.getProfileDescription(io.BytesIO(profile)).strip()
    renamed = profile.replace(name.encode("utf-16-be"), "sRGB".ljust(len(name)).encode("utf-16-be"))
    assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(renamed))
    return renamed


LINEAR, WIDE_GAMUT = imagecodecs.cms_profile("linearrgb"), imagecodecs.cms_profile("rec2020")
FORMS = {
    "bmp": lambda: saved(RGB, "BMP"),
    "webp": lambda: saved(RGB, "WEBP", lossless=True),
    "heic": lambda: saved(RGB, "HEIF", quality=95),
    "jpeg 2000": lambda: saved(RGB, "JPEG2000"),
    "progressive jpeg": lambda: saved(RGB, "JPEG", quality=97, progressive=True),
    "jpeg with an srgb profile": lambda: saved(
        RGB, "JPEG", quality=97, icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    ),
    "cmyk jpeg": lambda: saved(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=97),
    "cmyk tiff": lambda: saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"),
    "palette png": lambda: saved(Image.fromarray(RGB).quantize(256), "PNG"),
    "palette tiff": lambda: saved(Image.fromarray(RGB).quantize(256), "TIFF"),
    "png with a fourth channel of zeros": lambda: saved(np.dstack([RGB, 0 * RGB[..., 0]]), "PNG"),
    "tiff with a fourth channel": lambda: tiff(np.dstack([RGB, RGB[..., 0]]), photometric="rgb"),
    "16-bit png": lambda: imagecodecs.png_encode(DEEP * 257),
    "12 bits in a 16-bit png": lambda: imagecodecs.png_encode(DEEP * 16),
    "10 bits in a 16-bit tiff": lambda: tiff(DEEP * 4, photometric="rgb"),
    "12 bits in a 16-bit tiff": lambda: tiff(DEEP * 16, photometric="rgb"),
    "8 bits in a 16-bit tiff": lambda: tiff(DEEP, photometric="rgb"),
    "12 bits with a burnt-in bar at 65535": lambda: tiff(
        np.where(np.arange(300)[:, None, None] < 2, 65535, DEEP * 16).astype(np.uint16), photometric="rgb"
    ),
    "jpeg with a broken profile": lambda: saved(RGB, "JPEG", quality=97, icc_profile=b"nonsense"),
    "cmyk tiff with a thumbnail": lambda: saved(
        Image.fromarray(RGB).convert("CMYK"), "TIFF", save_all=True, append_images=[Image.new("RGB", (32, 32))]
    ),
    "ome channels known by their colours": lambda: tiff(
        RGB.transpose(2, 0, 1)[::-1],
        ome=True,
        photometric="minisblack",
        metadata={"axes": "CYX", "Channel": {"Color": [65535, 16711935, -16776961]}},
    ),
    "float tiff": lambda: tiff(RGB / np.float32(255), photometric="rgb"),
    "lzw tiff": lambda: tiff(RGB, compression="lzw"),
    "jpeg in tiff": lambda: tiff(RGB, compression="jpeg"),
    "planar tiff": lambda: tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "imagej composite": lambda: tiff(RGB.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}),
    "ome channels as blue, green, red": lambda: tiff(
        RGB.transpose(2, 0, 1)[::-1],
        ome=True,
        photometric="minisblack",
        metadata={"axes": "CYX", "Channel": {"Name": ["Blue", "Green", "Red"]}},
    ),
    "imagej stack of three named slices": lambda: tiff(
        RGB.transpose(2, 0, 1)[[1, 0, 2]], imagej=True, metadata={"axes": "ZYX", "Labels": ["Green", "Red", "Blue"]}
    ),
    "jpeg without its end marker": lambda: saved(RGB, "JPEG", quality=97)[:-2],
    "progressive jpeg without its end marker": lambda: saved(RGB, "JPEG", quality=97, progressive=True)[:-2],
    "jpeg with a phone's trailer": lambda: saved(RGB, "JPEG", quality=97) + b"SEFT" * 100,
    "jpeg with broken exif": lambda: saved(RGB, "JPEG", quality=97, exif=b"Exif\0\0nonsense"),
    "png without its end": lambda: saved(RGB, "PNG")[:-12],
    "png with megabytes of text": lambda: saved(RGB, "PNG", pnginfo=long_history()),
    "tiff with megabytes of text": lambda: tiff(RGB, description="x" * 5_000_000, metadata=None),
    "ppm": lambda: saved(RGB, "PPM"),
    "linear jpeg": lambda: saved(in_profile(LINEAR), "JPEG", quality=100, subsampling=0, icc_profile=LINEAR),
    "linear png whose profile is named srgb": lambda: saved(in_profile(LINEAR), "PNG", icc_profile=named_srgb(LINEAR)),
    "linear 16-bit png": lambda: imagecodecs.png_encode(in_profile(LINEAR, "uint16"), iccprofile=LINEAR),
    "linear 12-bit tiff": lambda: tiff(in_profile(LINEAR, "uint16") // 16, iccprofile=LINEAR),
    "wide-gamut tiff": lambda: tiff(in_profile(WIDE_GAMUT), iccprofile=WIDE_GAMUT),
    "focus stack": lambda: tiff(np.stack([blurred(6), blurred(3), RGB, blurred(3)]), photometric="rgb"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_picture(form):
    picture = decode(FORMS[form]())
    assert np.abs(picture.rgb.astype(int) - RGB).mean() < 2.5
    assert picture.pixel_size_um is None


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_every_orientation_is_turned_upright_as_pillow_would(orientation, form):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(RGB, form, exif=exif)
    assert np.array_equal(decode(content).rgb, ImageOps.exif_transpose(Image.open(io.BytesIO(content))))


@pytest.mark.parametrize(
    ("content", "size_um"),
    [
        (lambda: saved(RGB, "JPEG", dpi=(96, 96)), None),
        (lambda: tiff(RGB, resolution=(300, 300), resolutionunit="INCH"), None),
        (lambda: saved(RGB, "PNG", dpi=(254_000, 254_000)), 0.1),
        (lambda: tiff(RGB, resolution=(125_000, 125_000), resolutionunit="CENTIMETER"), 0.08),
        (lambda: tiff(RGB, imagej=True, resolution=(8, 8), metadata={"unit": "micron"}), 0.125),
        (lambda: tiff(RGB, ome=True, metadata={"PhysicalSizeX": 70, "PhysicalSizeXUnit": "nm"}), 0.07),
    ],
)
def test_only_a_microscopes_pixel_size_is_taken(content, size_um):
    assert decode(content()).pixel_size_um == pytest.approx(size_um)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"<html>Not found</html>", "not an image"),
        (lambda: saved(RGB, "JPEG")[:4000], "cut short"),
        (lambda: saved(RGB, "JPEG")[:-40], "cut short"),
        (lambda: saved(RGB, "JPEG")[:4000] + b"\xff\xd9", "cut short"),
        (lambda: saved(RGB, "JPEG")[:4000] + bytes(30_000), "cut short"),
        (lambda: saved(RGB, "JPEG", progressive=True)[:-900], "cut short"),
        (lambda: saved(RGB, "JPEG")[:100], "cut short"),
        (lambda: saved(RGB, "BMP")[:100_000], "cut short"),
        (lambda: saved(RGB, "WEBP")[:2000], "cut short"),
        (lambda: saved(RGB, "JPEG2000")[:20_000], "cut short"),
        (lambda: saved(RGB[:64, :64], "HEIF")[:-100], "cut short"),
        (lambda: b"\xda\xce\xbe\x0a" + bytes(200), "Nikon ND2.*OME-TIFF"),
        (lambda: b"%PDF-1.7" + bytes(200), "a PDF"),
        (lambda: with_compression(32809), "does not read"),
        (lambda: saved(RGB, "PNG")[:40_000], "cut short"),
        (lambda: tiff(RGB)[:100_000], "cut short"),
        (lambda: saved(RGB[..., 1], "PNG"), "monochrome"),
        (lambda: saved(RGB[..., [1, 1, 1]], "JPEG"), "monochrome"),
        (lambda: tiff(DEEP[..., 1]), "monochrome"),
        (lambda: tiff(RGB, photometric="cielab"), "stored as CIELAB"),
        (lambda: saved(RGB[:8, :8], "PNG"), "too small"),
        (lambda: tiff(np.stack([RGB, single("blast").rgb[60:]]), photometric="rgb"), "different fields"),
        (lambda: tiff(np.zeros((201, 16, 16, 3), np.uint8), photometric="rgb"), "more than 200 pages"),
    ],
)
def test_a_refusal_names_the_cause(content, cause):
    with pytest.raises(ImageError, match=cause) as refusal:
        decode(content())
    assert ("Copy it again" in str(refusal.value)) == (cause in ("empty", "cut short"))


def with_compression(code):
    content = io.BytesIO(tiff(RGB, compression="lzw"))
    with tifffile.TiffFile(content, mode="r+b") as file:
        file.pages.first.tags["Compression"].overwrite(code)
    return content.getvalue()


def test_a_raw_file_is_named_although_it_would_pass_for_a_tiff(tmp_path):
    (tmp_path / "a.NEF").write_bytes(tiff(RGB))
    with pytest.raises(ImageError, match=r"a\.NEF: it is a camera's raw file.*Export it as"):
        load(tmp_path / "a.NEF")


def test_a_bug_in_smearflow_is_not_blamed_on_the_file(monkeypatch):
    monkeypatch.setattr("smearflow.images.tiff.UM_PER_UNIT", None)
    with pytest.raises(AttributeError):
        decode(tiff(RGB, ome=True, metadata={"PhysicalSizeX": 0.1}))


@pytest.mark.parametrize(
    ("glass", "dtype"), [(17_000, "uint16"), (4300, "uint16"), (1100, "uint16"), (66, "uint8"), (0.1, "float32")]
)
def test_the_picture_does_not_depend_on_exposure(glass, dtype):
    values = RGB * (glass / np.quantile(RGB[..., 0], 0.99))
    found = decode(tiff((values if dtype == "float32" else values.round()).astype(dtype), photometric="rgb")).rgb
    assert np.abs(found - values * 235 / glass).mean() < 1.5


def test_a_cell_cut_out_on_black_is_not_brightened():
    cut_out = RGB // 2 * (single("eosinophil").cell_mask[:300, :, None] > 0)
    assert np.array_equal(load(cut_out).rgb, cut_out)


def test_oblong_pixels_are_made_square():
    picture = decode(tiff(RGB[::2], ome=True, metadata={"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.2}))
    assert (picture.rgb.shape, picture.pixel_size_um, picture.stretch) == (RGB.shape, 0.1, (1, 2))


def test_a_jpeg_decoded_at_reduced_size_knows_its_own_size_and_scale():
    exif = Image.Exif()
    exif[0x0112] = 6
    content = saved(RGB[:297], "JPEG", exif=exif, dpi=(50_800, 50_800), quality=97)
    whole, halved = decode(content), decode(content, shrink=2)
    assert (halved.step, halved.size, halved.pixel_size_um) == (2, whole.size, pytest.approx(1.0))
    assert halved.rgb.shape[:2] == tuple(-(-side // 2) for side in whole.rgb.shape[:2])


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_a_small_file_that_claims_a_huge_size_is_refused_under_a_cap_on_memory(tmp_path):
    png = bytearray(saved(RGB, "PNG"))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "bomb.png").write_bytes(png)
    for name, options in (("bomb.tif", {}), ("tiled.tif", {"tile": (64, 64)})):
        (tmp_path / name).write_bytes(tiff(RGB, compression="zlib", metadata=None, **options))
        with tifffile.TiffFile(tmp_path / name, mode="r+b") as file:
            for tag in ("ImageWidth", "ImageLength"):
                file.pages.first.tags[tag].overwrite(2_000_000 if options else 60_000)
    script = """
import pathlib, resource, sys
from smearflow.errors import ImageError
from smearflow.images import files, slides
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for path in map(str, pathlib.Path(sys.argv[1]).iterdir()):
    try:
        slides.open_slide(path, files.fingerprint(path)[1])
    except ImageError as error:
        print(error)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, timeout=60, check=True
    ).stdout
    assert printed.count("too large") == 3, printed
