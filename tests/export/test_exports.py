import json
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely
import zarr
from drawing import field, write_cells
from fhir.resources.R4B.bundle import Bundle
from filed import HOSTILE, NON_LATIN, PRIVATE, copy_of, write_store
from hypothesis import given
from hypothesis import strategies as st
from ome_zarr_models.v05 import Image as OmeImage
from ome_zarr_models.v05 import ImageLabel
from PIL import Image
from pypdf import PdfReader
from scanners import write_mrxs
from typer.testing import CliRunner

import smearflow
from smearflow.cli.export import commands
from smearflow.export import loinc
from smearflow.export.anonymous import Codes, anonymous_table
from smearflow.export.folder import ExportFolder, safe_name
from smearflow.export.formats import FORMATS, export
from smearflow.inputs import labels as label_tables

FIELD = "007/overview_of_Lindqvist"


@pytest.fixture(scope="module")
def store(analyze, tmp_path_factory):
    return write_store(analyze, tmp_path_factory.mktemp("export"))


@pytest.fixture
def copied(store, tmp_path):
    return copy_of(store, tmp_path)


def pdf_pages(path):
    return [" ".join(page.extract_text().split()) for page in PdfReader(path).pages]


def all_text(folder):
    """Everything that can be read in a folder, its files' names included."""
    parts = []
    for path in folder.rglob("*"):
        parts.append(path.relative_to(folder).as_posix())
        if path.suffix == ".pdf":
            parts += [*pdf_pages(path), str(PdfReader(path).metadata)]
        elif path.suffix == ".parquet":
            parts += [
                pd.read_parquet(path).select_dtypes(exclude="floating").to_csv(),
                str(pq.read_schema(path).metadata),
            ]
        elif path.is_file():
            parts.append(path.read_bytes().decode(errors="ignore"))
    return "\n".join(parts)


def resources(path):
    """The bundle's resources by their addresses, once a FHIR library has accepted it."""
    text = path.read_text(encoding="utf-8")
    Bundle.model_validate_json(text)
    found = {entry["fullUrl"]: entry["resource"] for entry in json.loads(text)["entry"]}
    assert set(re.findall(r'"reference": "(.*?)"', text)) <= found.keys()
    return found


def test_csv_opens_in_excel_and_runs_nothing(store, tmp_path):
    export(store, tmp_path, "csv")
    assert (tmp_path / "cells.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    cells = pd.read_csv(tmp_path / "cells.csv", dtype={"sample": str})
    corrected = cells[cells.label == "myelocyte"].dropna(subset="corrected_by")
    assert corrected[["sample", "corrected_by"]].to_numpy().tolist() == [[f"'{HOSTILE}", "'@ann"]]
    medians, features = pd.read_csv(tmp_path / "medians.csv"), pd.read_csv(tmp_path / "features.csv")
    assert medians.query("sample == '007' and group == 'all'").cell_area_um2.item() == pytest.approx(
        features.cell_area_um2[:2].mean()
    )
    assert features.nucleus_lab_b_mean.max() < 0  # negative numbers stay numbers


def test_parquet_has_the_stores_tables_and_the_catalogue(store, tmp_path):
    export(store, tmp_path, "parquet")
    for name in ("samples", "cells", "features", "embeddings"):
        assert pd.read_parquet(tmp_path / f"{name}.parquet").equals(getattr(store, name)()), name
    assert pq.read_schema(tmp_path / "features.parquet").field("cell_area_um2").metadata[b"unit"].decode() == "µm²"


def test_geojson_has_valid_rings_that_match_the_masks(store, tmp_path):
    export(store, tmp_path, "geojson")
    collection = json.loads((tmp_path / f"{FIELD}.geojson").read_text())
    cell_mask, nucleus_mask = store.masks(store.cells().image_id[0])
    assert (collection["type"], len(collection["features"]), len(list(tmp_path.rglob("*.geojson")))) == (
        "FeatureCollection",
        2,
        7,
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


@pytest.mark.slow
def test_ome_zarr_is_valid_and_can_be_analysed_again(store, analyze, tmp_path):
    assert export(store, tmp_path / "out", "ome-zarr", samples="007") == []
    group, image = (
        zarr.open_group(tmp_path / "out" / f"{FIELD}.ome.zarr", mode="r"),
        store.images().query("status == 'ok'").iloc[0],
    )
    scale = OmeImage.from_zarr(group).attributes.ome.multiscales[0].datasets[0].coordinateTransformations[0].scale
    ImageLabel.from_zarr(group["labels/cells"])
    assert scale == [1, image.pixel_size_um, image.pixel_size_um]
    assert np.array_equal(group["0"][:].transpose(1, 2, 0), Image.open(image.path))
    assert np.array_equal([group[f"labels/{name}/0"][0] for name in ("cells", "nuclei")], store.masks(image.image_id))
    assert analyze(tmp_path / "out" / f"{FIELD}.ome.zarr", tmp_path / "again").samples.n_counted.tolist() == [2]


def test_an_export_writes_over_nothing_but_an_export(store, tmp_path):
    (tmp_path / "samples.csv").write_text("my own sheet")
    with pytest.raises(smearflow.InputError, match="something other than an export"):
        export(store, tmp_path, "csv")


@pytest.mark.slow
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


@pytest.mark.slow
def test_geojson_of_a_slide_counts_from_its_scanned_bounds(analyze, tmp_path):
    drawn = field("lymphocyte", size=(1024, 768))
    (tmp_path / "in").mkdir()
    write_mrxs(tmp_path / "in" / "slide.mrxs", drawn.rgb, blank_tiles=2)
    analyze(tmp_path / "in", tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")
    assert export(store, tmp_path / "out", "geojson") == []
    [feature] = json.loads(next(tmp_path.glob("out/*/*.geojson")).read_text())["features"]
    ys, xs = np.nonzero(drawn.cell_mask)
    assert shapely.geometry.shape(feature["geometry"]).centroid.coords[0] == pytest.approx(
        (xs.mean(), ys.mean()), abs=8
    )
    assert store.cells().x.item() > xs.max()  # the store's own pixels count from the canvas

    shutil.rmtree(tmp_path / "in")
    assert "out of place in QuPath" in export(store, tmp_path / "out", "geojson")[0]


def test_every_page_of_a_pdf_names_the_sample_and_user_text_stays_text(store, tmp_path):
    assert export(store, tmp_path, "pdf") == []
    pages = pdf_pages(tmp_path / f"{NON_LATIN}.pdf")
    for number, page in enumerate(pages, 1):
        for wanted in ("müller_", "王小明", "Иванов", "김", f"Page {number} of {len(pages)}", "research use only"):
            assert wanted in page
    text, sample = " ".join(pages), store.samples(NON_LATIN).iloc[0]
    for wanted in (
        "Signed by Dr Quist",
        "*Not bold* <b>#panic()",
        "Hairy cell",
        "Auer rods",
        "ward seven",
        "Northfield",
    ):
        assert wanted in text
    assert f"{sample.analysed_at:%Y-%m-%d %H:%M}" in text
    assert sample.model_version in text
    assert "[U+" not in text
    assert "5550100" not in text
    unsigned = " ".join(pdf_pages(tmp_path / f"{safe_name(HOSTILE)}.pdf"))
    assert HOSTILE in unsigned
    assert "Preliminary" in unsigned
    assert "1 file is refused" in unsigned


def test_fhir_is_valid_and_has_the_counts_under_their_codes(store, tmp_path):
    export(store, tmp_path, "fhir")
    report, *others = resources(tmp_path / f"{NON_LATIN}.json").values()
    assert (report["resourceType"], report["effectiveDateTime"]) == ("DiagnosticReport", "2026-01-05")
    assert report["resultsInterpreter"] == [{"display": "Dr Quist"}]
    observations = [resource for resource in others if resource["resourceType"] == "Observation"]
    assert len(observations) == len(report["result"])
    assert {resource["status"] for resource in (report, *observations)} == {"final"}
    coded = {
        each["code"]["coding"][0]["code"]: each["valueQuantity"] for each in observations if "coding" in each["code"]
    }
    assert (coded["26446-5"]["value"], coded["26446-5"]["code"]) == (25, "%")  # one blast in four cells
    assert (coded["26474-7"]["value"], coded["26474-7"]["code"]) == (4, "10*9/L")  # half of 8 are lymphocytes
    assert {each["status"] for each in resources(tmp_path / "007.json").values() if "status" in each} == {"preliminary"}


def test_a_result_that_changed_after_signing_is_preliminary_again(copied, tmp_path):
    copied.correct({copied.cells(NON_LATIN).cell_id.iloc[1]: "blast"}, "Bo")
    export(copied, tmp_path / "out", "fhir", samples=NON_LATIN)
    report = next(iter(resources(tmp_path / "out" / f"{NON_LATIN}.json").values()))
    assert report["status"] == "preliminary"
    assert "resultsInterpreter" not in report
    assert "changed since it was signed" in report["conclusion"]


def test_a_sample_without_cells_still_has_a_report(analyze, tmp_path):
    (tmp_path / "p1").mkdir()
    (tmp_path / "p1" / "empty.jpg").touch()
    analyze(tmp_path / "p1", tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")
    for form in FORMATS:
        assert export(store, tmp_path / "out", form) == []
    assert "Inconclusive" in pdf_pages(tmp_path / "out" / "p1.pdf")[0]
    assert "Inconclusive" in next(iter(resources(tmp_path / "out" / "p1.json").values()))["conclusion"]


def test_each_loinc_code_has_its_check_digit_and_stands_once():
    codes = [loinc.PANEL, *loinc.SHARE.values(), *loinc.CONCENTRATION.values()]
    assert len(set(codes)) == len(codes)
    for code in codes:
        digits = [int(digit) for digit in reversed(code.replace("-", ""))]
        assert (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0, code


def test_crops_lie_in_class_folders_with_their_labels(store, tmp_path):
    export(store, tmp_path, "crops")
    labels = pd.read_csv(tmp_path / "labels.csv")
    assert sorted(labels.path) == sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.jpg"))
    assert len(labels) == store.cells().counted.sum()
    assert len(label_tables.read(tmp_path / "labels.csv")) == len(labels)  # as `train` reads it
    hairy = labels[labels.label == "Hairy cell"].iloc[0]
    assert (hairy.path.split("/")[0], hairy["sample"], hairy.patient) == ("Hairy_cell", NON_LATIN, "Okafor")
    stored = store.per_cell("outlines", columns=["crop"]).set_index("cell_id").crop
    assert (tmp_path / hairy.path).read_bytes() == stored[hairy.cell_id]


def test_a_corrected_cell_leaves_its_former_class_folder(copied, tmp_path):
    export(copied, tmp_path / "out", "crops")
    cell_id = copied.cells(NON_LATIN).query("label == 'blast'").cell_id.item()
    copied.correct({cell_id: "basophil"})
    export(copied, tmp_path / "out", "crops")
    assert [path.parent.name for path in tmp_path.glob(f"out/*/{cell_id}.jpg")] == ["basophil"]


@pytest.mark.parametrize("form", FORMATS)
def test_an_anonymous_export_holds_no_name_path_reviewer_or_id(store, tmp_path, form):
    assert export(store, tmp_path, form, anonymous=True) == []
    text, images = all_text(tmp_path), store.images()
    ids = [*images.sample_id, *images.content_hash.dropna().str[:16]]
    assert [secret for secret in (*PRIVATE, *ids) if secret in text] == []
    assert "wbc_corrected" not in text and "cell count of" not in text
    assert len(set(re.findall(r"S-[0-9a-f]{16}", text))) == 3


def test_anonymous_codes_are_stable_join_the_tables_and_keep_the_figures(store, tmp_path):
    export(store, tmp_path / "all", "parquet", anonymous=True, columns=["wbc", "patient", "comment"])
    samples, cells, features = (
        pd.read_parquet(tmp_path / "all" / f"{name}.parquet") for name in ("samples", "cells", "features")
    )
    assert samples["sample"].is_monotonic_increasing
    assert sorted(samples.patient.value_counts()) == [1, 2]
    assert samples.patient.str.fullmatch("P-[0-9a-f]{16}").all()
    assert {"wbc", "sheet_comment", "model"} <= set(samples) and not {"ward", "comment", "phone"} & set(samples)
    assert features.cell_id.equals(cells.cell_id)
    signed = samples[samples.review_state == "signed"].iloc[0]
    assert (signed.blast_pct, signed.wbc) == (25, 8)
    own = features[cells["sample"] == signed["sample"]]
    assert own.cell_area_um2.tolist() == store.features(NON_LATIN).cell_area_um2.tolist()

    options = ["--store", store.directory.location, "--format", "fhir", "--anonymous", "--sample", NON_LATIN]
    assert CliRunner().invoke(commands, [str(tmp_path / "one"), *options]).exit_code == 0
    assert [path.stem for path in tmp_path.glob("one/*.json")] == [signed["sample"]]
    assert signed.patient in str(resources(tmp_path / "one" / f"{signed['sample']}.json"))


def test_text_that_is_not_known_to_be_plain_is_left_out():
    table = pd.DataFrame({"sample_id": ["a"], "later_column": "Ann", "segmenter": "masks:/data/Ann", "n_counted": 3})
    found = anonymous_table(table, Codes(b"one"))
    assert "Ann" not in found.to_csv()
    assert found.n_counted.item() == 3
    assert found.sample_id.item() != anonymous_table(table, Codes(b"two")).sample_id.item()


def test_named_and_anonymous_exports_never_share_a_folder(store, tmp_path):
    export(store, tmp_path / "named", "fhir", samples="007")
    with pytest.raises(smearflow.InputError, match="an export with names"):
        export(store, tmp_path / "named", "csv", anonymous=True)
    export(store, tmp_path / "coded", "fhir", samples="007", anonymous=True)
    with pytest.raises(smearflow.InputError, match="an anonymous export"):
        export(store, tmp_path / "coded", "csv")


@pytest.mark.parametrize("form", ["csv", "pdf", "fhir", "crops", "geojson"])
def test_sample_limits_an_export(store, tmp_path, form):
    export(store, tmp_path, form, samples=["007"])
    text = all_text(tmp_path)
    assert "007" in text
    others = store.samples().query("sample != '007'").sample_id
    assert [secret for secret in ("Okafor", "HYPERLINK", "müller", *others) if secret in text] == []


def test_an_export_of_one_sample_leaves_the_others_files(store, tmp_path):
    for name in ("007", NON_LATIN):
        export(store, tmp_path, "geojson", samples=name)
    assert {path.parent.name for path in tmp_path.rglob("*.geojson")} == {"007", NON_LATIN}


@pytest.mark.parametrize(
    ("options", "message"), [({"samples": "008"}, "no sample '008'"), ({"columns": "wart"}, "column 'wart'.*ward")]
)
def test_a_mistyped_name_is_refused_before_anything_is_written(store, tmp_path, options, message):
    with pytest.raises(smearflow.InputError, match=message):
        export(store, tmp_path / "out", "pdf", **options)
    assert not (tmp_path / "out").exists()


def test_a_later_patient_of_the_same_name_never_overwrites_a_filed_report(tmp_path):
    paths = []
    for name, owner in (("P7", "first"), ("p7", "second"), ("P7", "first")):
        folder = ExportFolder(tmp_path, anonymous=False)
        paths += folder.claim([f"{folder.stem_for(name, owner)}.pdf"], owner)
    assert [path.name for path in paths] == ["P7.pdf", "p7-second.pdf", "P7.pdf"]


@given(st.text(max_size=200))
def test_any_name_gives_a_file_name_that_every_system_takes(name):
    safe = safe_name(name)
    assert 0 < len(safe.encode()) <= 121
    assert not re.search(r'[<>:"/\\|?*\x00-\x20]|^\.|\.$', safe)
