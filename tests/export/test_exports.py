import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely
import zarr
from drawing import field, write_cells
from ome_zarr_models.v05 import Image as OmeImage
from ome_zarr_models.v05 import ImageLabel
from PIL import Image

import smearflow
from smearflow.export.formats import export

HOSTILE = '=HYPERLINK("x") <img src=x onerror=alert(1)> é'


@pytest.fixture(scope="module")
def store(analyze, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    write_cells(folder / "in" / HOSTILE, ["blast", "monocyte"])
    (folder / "in" / "007").mkdir()
    Image.fromarray(field("segmented_neutrophil", "eosinophil").rgb).save(folder / "in" / "007" / "field.png")
    (folder / "in" / "007" / "<script>.jpg").touch()
    analyze(folder / "in", folder / "store")
    opened = smearflow.open_store(folder / "store")
    opened.correct({opened.cells().cell_id.iloc[-1]: "myelocyte"}, "@ann")
    return opened


def test_csv_opens_in_excel_and_runs_nothing(store, tmp_path):
    export(store, tmp_path, "csv")
    assert (tmp_path / "cells.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    cells = pd.read_csv(tmp_path / "cells.csv", dtype={"sample": str})
    assert cells.iloc[-1][["sample", "label", "model_label", "corrected_by"]].tolist() == [
        f"'{HOSTILE}",
        "myelocyte",
        "monocyte",
        "'@ann",
    ]
    medians, features = pd.read_csv(tmp_path / "medians.csv"), pd.read_csv(tmp_path / "features.csv")
    assert medians.query("sample == '007' and group == 'all'").cell_area_um2.item() == pytest.approx(
        features.cell_area_um2[:2].mean()
    )
    assert features.nucleus_lab_b_mean.max() < 0  # negative numbers stay numbers


def test_parquet_has_the_stores_tables_and_the_catalogue(store, tmp_path):
    export(store, tmp_path, "parquet")
    for name in ("samples", "cells", "features"):
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / f"{name}.parquet"), getattr(store, name)())
    assert pq.read_schema(tmp_path / "features.parquet").field("cell_area_um2").metadata[b"unit"].decode() == "µm²"


def test_geojson_has_valid_rings_that_match_the_masks(store, tmp_path):
    export(store, tmp_path, "geojson")
    collection = json.loads((tmp_path / "007" / "field.geojson").read_text())
    cell_mask, nucleus_mask = store.masks(store.cells().image_id[0])
    assert (collection["type"], len(collection["features"]), len(list(tmp_path.rglob("*.geojson")))) == (
        "FeatureCollection",
        2,
        3,
    )
    for cell, feature in zip(store.cells("007").itertuples(), collection["features"], strict=True):
        assert (feature["properties"]["objectType"], feature["properties"]["classification"]["name"]) == (
            "cell",
            cell.label,
        )
        for key, mask in (("geometry", cell_mask), ("nucleusGeometry", nucleus_mask)):
            shape = shapely.geometry.shape(feature[key])
            assert shape.is_valid
            assert shape.area == pytest.approx((mask == cell.cell).sum(), rel=0.04)
        assert shapely.geometry.shape(feature["nucleusGeometry"]).centroid.coords[0] == pytest.approx(
            (cell.x + 0.5, cell.y + 0.5), abs=1
        )


def test_ome_zarr_is_valid_and_can_be_analysed_again(store, analyze, tmp_path):
    assert export(store, tmp_path / "out", "ome-zarr") == []
    group, image = (
        zarr.open_group(tmp_path / "out" / "007" / "field.ome.zarr", mode="r"),
        store.images().query("status == 'ok'").iloc[0],
    )
    scale = OmeImage.from_zarr(group).attributes.ome.multiscales[0].datasets[0].coordinateTransformations[0].scale
    ImageLabel.from_zarr(group["labels/cells"])
    assert scale == [1, image.pixel_size_um, image.pixel_size_um]
    assert np.array_equal(group["0"][:].transpose(1, 2, 0), Image.open(image.path))
    assert np.array_equal([group[f"labels/{name}/0"][0] for name in ("cells", "nuclei")], store.masks(image.image_id))
    assert analyze(tmp_path / "out" / "007" / "field.ome.zarr", tmp_path / "again").samples.n_counted.tolist() == [2]


def test_an_export_writes_over_nothing_but_an_export(store, tmp_path):
    (tmp_path / "samples.csv").write_text("my own sheet")
    with pytest.raises(smearflow.InputError, match="something other than an export"):
        export(store, tmp_path, "csv")


def test_reports_keep_markup_as_text_and_only_changed_ones_are_written_again(store):
    from smearflow.report.publishing import publish

    pages = {path: path.stat().st_mtime_ns for path in (store.directory.root / "reports").glob("*.html")}
    publish(store)
    changed = store.cells().sample_id.iloc[-1]
    assert {path.stem for path, time in pages.items() if path.stat().st_mtime_ns != time} == {"index", changed}
    text = "".join(path.read_text() for path in pages)
    assert "&lt;img src=x" in text
    assert "✓ @ann" in text
    assert not any(markup in text for markup in ("<img src=x", "<script", "http://", "https://"))
    assert all(
        words in text
        for words in (
            "research use",
            "does not exclude leukaemia",
            "lymphoblast",
            "picked by hand",
            "the file is empty",
        )
    )


def test_a_later_export_leaves_no_image_under_its_former_sample(analyze, tmp_path):
    analyze(write_cells(tmp_path / "p1", ["blast"]), tmp_path / "store")
    export(smearflow.open_store(tmp_path / "store"), tmp_path / "out", "geojson")
    (tmp_path / "out" / "p1" / "mine.geojson").touch()
    analyze((tmp_path / "p1").rename(tmp_path / "p2"), tmp_path / "store")
    export(smearflow.open_store(tmp_path / "store"), tmp_path / "out", "geojson")
    assert {f"{path.parent.name}/{path.name}" for path in tmp_path.rglob("*.geojson")} == {
        "p1/mine.geojson",
        "p2/0.geojson",
    }
