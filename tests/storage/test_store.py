import json
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from comparing import assert_same_results, batch_files
from drawing import field, write_cells
from PIL import Image

import smearflow
from smearflow.storage import garbage_collection
from smearflow.storage.index import Index


@pytest.fixture(scope="module")
def made(analyze, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    write_cells(folder / "in" / "007", ["lymphocyte", "monocyte", "segmented_neutrophil"])
    (folder / "in" / "fields").mkdir()
    Image.fromarray(field("blast", "eosinophil").rgb).save(folder / "in" / "fields" / "two.png")
    Image.fromarray(field().rgb).save(folder / "in" / "fields" / "none.png")
    analyze(folder / "in", folder / "store")
    return folder


@pytest.fixture
def store(made, tmp_path):
    return smearflow.open_store(shutil.copytree(made / "store", tmp_path / "store"))


def test_the_store_holds_what_the_plain_functions_give(store):
    cells, features = store.cells(), store.features().set_index("cell_id")
    assert features.index.tolist() == cells.cell_id.tolist() == store.embeddings().cell_id.tolist()
    for image in store.images().itertuples():
        result, own = smearflow.analyze_image(image.path), cells[cells.image_id == image.image_id]
        assert np.array_equal(store.masks(image.image_id), (result.cell_mask, result.nucleus_mask))
        pd.testing.assert_frame_equal(own[result.cells.columns].reset_index(drop=True), result.cells, check_dtype=False)
        measured = smearflow.measure(
            image.path, result.cell_mask, result.nucleus_mask, pixel_size_um=image.pixel_size_um
        )
        assert features.loc[own.cell_id].to_numpy() == pytest.approx(
            measured.drop(columns="cell").to_numpy(), nan_ok=True
        )
        assert len(store.red_cells().query("image_id == @image.image_id")) == len(result.red_cells)


def test_a_window_is_that_part_of_the_masks(store):
    image_id = store.images().image_id[0]
    assert np.array_equal(
        store.masks(image_id, (100, 150, 200, 300)), np.array(store.masks(image_id))[:, 150:300, 100:200]
    )
    with pytest.raises(smearflow.InputError, match="does not lie in the image"):
        store.masks(image_id, (0, 0, 999, 10))


def test_the_derived_files_are_the_tables_and_are_not_needed(store, made):
    root = store.directory.root
    written = pd.read_parquet(root / "cells.parquet").sort_values("sample", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(written.drop(columns="revision"), store.cells())
    assert pd.read_parquet(root / "samples.parquet")["sample"].tolist() == ["007", "fields"]
    for name in ("cells.parquet", "samples.parquet"):
        store.directory.remove(name)
        assert_same_results(root, made / "store")


def test_feature_files_describe_their_columns(store):
    field = pq.read_schema(next((store.directory.root / "batches" / "features").iterdir())).field("nucleus_area_um2")
    assert field.metadata[b"unit"].decode() == "µm²"
    assert field.metadata[b"definition"]


def test_corrections_change_counts_and_the_screen_and_can_be_undone(store):
    before = store.cells()
    first, second = before.cell_id[:2]
    store.correct({first: "not_a_cell"}, "ann")
    action = store.correct({second: "blast"}, "bo")
    cells, sample = store.cells(), store.samples().iloc[0]
    assert cells[["label", "counted", "corrected_by"]][:2].to_numpy().tolist() == [
        ["not_a_cell", False, "ann"],
        ["blast", True, "bo"],
    ]
    assert cells.model_label.tolist() == before.label.tolist()
    assert (sample.n_counted, sample.blast_pct, sample.screen) == (2, 50, "flagged")
    store.undo(action)
    assert store.samples().screen[0] == "inconclusive"
    assert store.cells().label[1] == before.label[1]
    assert len(list(store.directory.root.glob("work/*/*"))) == 3


def test_corrections_survive_another_segmenter_and_an_orphaned_blast_still_flags(store, reprocess, monkeypatch):
    target = store.cells().iloc[0]
    store.correct({target.cell_id: "blast"}, "ann")
    reprocess(store.directory.location, segmenter="threshold")
    assert store.cells().query("image_id == @target.image_id").label.tolist() == ["blast"]
    monkeypatch.setattr(
        "smearflow.segmentation.contour.segment", lambda rgb, maps: np.zeros((2, *rgb.shape[:2]), np.uint16)
    )
    reprocess(store.directory.location, segmenter="contour")
    assert store.corrections().cell_id.isna().tolist() == [True]
    assert store.samples().screen[0] == "flagged"


def test_superseded_batches_are_cleared_only_after_the_grace_time(store, reprocess, made):
    root, old = store.directory.root, batch_files(store.directory.root)
    reprocess(root, features="shape")
    assert old["features"] < batch_files(root)["features"]
    garbage_collection.collect(store.directory, grace_hours=0)
    assert not old["features"] & batch_files(root)["features"]
    reprocess(root, features="standard")
    assert_same_results(root, made / "store")


def test_many_commits_are_compacted_without_changing_what_is_read(store, made):
    from deltalake import DeltaTable

    from smearflow.storage.index import to_table

    index = Index(store.directory)
    rows = to_table(index.current())
    for _ in range(26):
        index.append(rows)
    garbage_collection.collect(store.directory)
    assert len(DeltaTable(store.directory.url("index", "images")).file_uris()) == 1
    assert_same_results(store.directory.root, made / "store")


def test_a_newer_format_and_a_foreign_folder_are_refused(store, analyze, made, tmp_path):
    (store.directory.root / "smearflow.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(smearflow.StoreError, match="Upgrade smearflow"):
        smearflow.open_store(store.directory.root)
    with pytest.raises(smearflow.StoreError, match="not a smearflow store"):
        analyze(made / "in", made / "in")
    with pytest.raises(smearflow.StoreError, match="no smearflow store"):
        smearflow.open_store(tmp_path / "nowhere")
    with pytest.raises(smearflow.StoreError, match="path cannot hold"):
        analyze(made / "in", tmp_path / "results [May]")
