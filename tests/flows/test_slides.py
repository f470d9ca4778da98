"""Slides, large images and overlapping fields: every cell counts once."""

import shutil
import zipfile

import numpy as np
import pytest
import zarr
from drawing import field, write_cells, write_pyramid
from PIL import Image
from scanners import MRXS_TILE, write_czi, write_dicom, write_dicom_slide, write_mrxs, write_ndpi

import smearflow
from smearflow.images import files
from smearflow.images.resample import rescale
from smearflow.simulator import smear

# Regions are 2,000 px wide here, so these lie on seams, beside them and on a corner.
PLACES = [2000 + 700j, 1985 + 1400j, 2030 + 1000j, 900 + 2000j, 2000 + 2000j, 500 + 500j, 2400 + 2300j, 1500 + 1200j]


@pytest.fixture(scope="module")
def drawn():
    return smear.draw(np.random.default_rng(0), ["blast", "segmented_neutrophil"] * 4, 2700, 2500, places=PLACES)


def assert_each_cell_once(store, offset=0j, zoom=1.0):
    cells = store.cells()
    distances = np.abs((cells.x + 1j * cells.y).to_numpy()[:, None] - (np.array(PLACES) * zoom + offset))
    assert sorted(distances.argmin(axis=1)) == list(range(len(PLACES)))
    assert distances.min(axis=1).max() < 25 * zoom
    assert store.samples().n_counted.tolist() == [len(PLACES)]


@pytest.mark.parametrize("shift", [0, 9])
def test_a_cell_on_a_seam_is_counted_once_and_whole_however_the_grid_falls(analyze, drawn, tmp_path, shift):
    analyze(write_pyramid(tmp_path / "007.tif", drawn.rgb[shift:, shift:]), tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")
    assert_each_cell_once(store, -shift * (1 + 1j))
    (image,) = store.images().itertuples()
    assert (image.sample, image.pixel_size_source) == ("007", "metadata")
    stitched, truth = store.masks(image.image_id)[0], drawn.cell_mask[shift:, shift:]
    assert set(np.unique(stitched)) == {0, *store.cells().cell}
    for number in range(1, 9):
        assert np.bincount(stitched[truth == number])[1:].max() > 0.9 * (truth == number).sum()
    assert len(store.features()) == len(PLACES)
    assert store.samples().n_red_cells[0] == pytest.approx(
        (np.minimum(drawn.red_cells.real, drawn.red_cells.imag) > shift - 20).sum(), rel=0.03
    )


def as_ome_zarr(path, rgb):
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", "unit": "nanometer"} for name in "yx")]
    datasets = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 100, 100]}]}]
    group = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [{"axes": axes, "datasets": datasets}]})
    group.create_array("0", data=rgb.transpose(2, 0, 1).astype(np.uint16) * 16, chunks=(3, 1024, 1024))


@pytest.mark.parametrize(
    ("name", "write", "source"),
    [
        ("a.ndpi", write_ndpi, "metadata"),
        ("a.ome.zarr", as_ome_zarr, "metadata"),
        ("a.tif", lambda path, rgb: write_pyramid(path, rgb, None), "estimated"),
    ],
)
def test_other_formats_give_the_same_cells(analyze, drawn, tmp_path, name, write, source):
    write(tmp_path / name, drawn.rgb)
    assert not analyze(tmp_path, tmp_path / "store").refused
    store = smearflow.open_store(tmp_path / "store")
    assert_each_cell_once(store)
    assert store.samples()[["sample", "pixel_size_source"]].to_numpy().tolist() == [["a", source]]


@pytest.mark.slow
def test_an_mrxs_is_read_where_it_was_scanned_and_is_refused_without_its_folder(analyze, drawn, tmp_path):
    write_mrxs(tmp_path / "a.mrxs", drawn.rgb, blank_tiles=16)
    shutil.copy(tmp_path / "a.mrxs", tmp_path / "alone.mrxs")
    assert "folder" in analyze(tmp_path / "alone.mrxs", tmp_path / "other").refused[str(tmp_path / "alone.mrxs")]
    assert not analyze(tmp_path / "a.mrxs", tmp_path / "store").refused
    store = smearflow.open_store(tmp_path / "store")
    assert_each_cell_once(store, 16 * MRXS_TILE * (1 + 1j))
    assert store.samples()[["pixel_size_um", "n_unfit_images"]].to_numpy().tolist() == [[0.1, 0]]
    assert len(store.snapshot().rows.query("region > 0")) == 4


@pytest.mark.slow
def test_a_finer_slide_is_read_shrunk_and_its_masks_come_back_in_its_own_pixels(analyze, reprocess, drawn, tmp_path):
    analyze(write_pyramid(tmp_path / "fine.tif", rescale(drawn.rgb, 2), 0.05), tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")
    assert_each_cell_once(store, zoom=2)
    window = store.masks(store.images().image_id[0], (3800, 3800, 4200, 4200))[0]
    assert (window > 0).sum() == pytest.approx(4 * (drawn.cell_mask == 5).sum(), rel=0.1)
    before = store.features()
    reprocess(tmp_path / "store", features="shape")
    assert store.features().cell_area_um2.tolist() == before.cell_area_um2.tolist()
    reprocess(tmp_path / "store", pixel_size_um=0.056)
    assert_each_cell_once(store, zoom=2)


@pytest.mark.slow
def test_a_very_large_ordinary_image_takes_the_same_path_but_stays_in_its_folders_sample(
    analyze, drawn, tmp_path, monkeypatch
):
    monkeypatch.setattr(files, "_LARGE_PIXELS", 1_000_000)
    (tmp_path / "p1").mkdir()
    Image.fromarray(drawn.rgb).save(tmp_path / "p1" / "panorama.jpg", quality=92)
    analyze(tmp_path / "p1", tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")
    assert_each_cell_once(store)
    assert store.images()[["sample", "kind"]].to_numpy().tolist() == [["p1", "large"]]


@pytest.mark.slow
def test_bare_glass_and_thick_smear_are_skipped_and_max_cells_stops_early(analyze, drawn, tmp_path, monkeypatch):
    monkeypatch.setattr("smearflow.pipeline.execution._MOST_REGIONS", 1)
    layer = drawn.rgb[:2000, :2000]
    thick = 250 * np.prod([np.roll(layer, 37 * n, (0, 1)) / (253, 229, 205) for n in range(1, 8)], axis=0) ** 0.6
    glass = np.full_like(layer, (253, 229, 205))
    path = write_pyramid(tmp_path / "slide.tif", np.hstack([glass, *[layer] * 5, thick.clip(0, 255).astype(np.uint8)]))
    analyze(path, tmp_path / "store", max_cells=3)
    store = smearflow.open_store(tmp_path / "store")
    regions = store.snapshot().rows.query("region > 0")
    assert sorted(regions.left) == [2000, 4000, 6000, 8000, 10000]
    assert "skipped" in set(regions.state)
    assert store.samples().n_counted.tolist() == [3]
    assert analyze(path, tmp_path / "store").analysed == 0
    assert analyze(path, tmp_path / "store", max_cells=0).analysed == (regions.state == "skipped").sum()
    assert store.samples().n_counted[0] >= 10


def test_a_cell_in_two_overlapping_fields_counts_once_but_its_twin_elsewhere_counts_too(analyze, drawn, tmp_path):
    twin = smear.draw(np.random.default_rng(5), ["monocyte"], 900, 700, places=[450 + 350j])
    twin.rgb[270:430, 370:530] = drawn.rgb[1120:1280, 1420:1580]
    fields = [drawn.rgb[800:1500, 900:1800], (0.9 * drawn.rgb[950:1650, 1330:1900]).astype(np.uint8), twin.rgb]
    (tmp_path / "p1").mkdir()
    for number, rgb in enumerate(fields):
        Image.fromarray(rgb).save(tmp_path / "p1" / f"{number}.jpg", quality=90)
    analyze(tmp_path / "p1", tmp_path / "store")
    cells = smearflow.open_store(tmp_path / "store").cells()
    assert cells[["counted", "repeat"]].to_numpy().tolist() == [[True, False], [False, True], [True, False]]


def test_scenes_archives_and_dicom_become_their_samples_and_no_patients_name_is_stored(analyze, tmp_path):
    inbox, blast, monocyte = tmp_path / "in", field("blast").rgb, field("monocyte", seed=1).rgb
    write_dicom_slide(inbox / "archive", field("lymphocyte", seed=2).rgb, "Quixote^Dulcinea")
    (inbox / "camera").mkdir()
    write_dicom(inbox / "camera" / "1.dcm", field("basophil", seed=3).rgb, "Quixote^Alonso")
    write_czi(
        inbox / "scan.czi", {(0, 0): np.hstack([monocyte, monocyte[::-1, :400] // 9 + 220]), (5000, 0): blast}, tile=512
    )
    with zipfile.ZipFile(inbox / "export.zip", "w") as archive:
        for path in write_cells(tmp_path / "cells", ["eosinophil"] * 3).iterdir():
            archive.write(path, f"p7/{path.name}")
    assert not analyze(inbox, tmp_path / "store").refused
    store = smearflow.open_store(tmp_path / "store")
    counts = store.cells().query("counted").groupby("sample").size().to_dict()
    assert len(counts) == 4
    for word, count in (("archive", 1), ("camera", 1), ("p7", 3), ("scan", 2)):
        assert [found for name, found in counts.items() if word in name] == [count]
    stored = [path for path in (tmp_path / "store").rglob("*") if path.is_file()]
    assert not any(b"Quixote" in path.read_bytes() for path in stored)
    assert "Quixote" not in store.snapshot().rows.to_csv()
    assert analyze(inbox, tmp_path / "store").analysed == 0
