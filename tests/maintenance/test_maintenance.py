"""Removal, backups, status, and stores of the released format."""

import json
import os
import shutil
import stat
import zipfile
from urllib.parse import urlsplit

import pandas as pd
import pyarrow.parquet as pq
import pytest
import released
import zarr
from comparing import assert_same_results
from drawing import write_cells
from filing import Filing, tag, write
from typer.testing import CliRunner

import smearflow
from smearflow.cli import app
from smearflow.inputs import discovery
from smearflow.maintenance import backups, overview, removal
from smearflow.maintenance.opening import open_store


@pytest.fixture(scope="module")
def made(analyze, tmp_path_factory):
    """Zelda's two samples and Otto's one share batches and an index file. Each has a confirmed blast."""
    folder = tmp_path_factory.mktemp("made")
    for seed, name in enumerate(["zelda-first", "zelda-second", "otto"]):
        write_cells(folder / "in" / name, ["lymphocyte", "monocyte"], 10 * seed)
    shutil.copy(folder / "in" / "otto" / "20.jpg", folder / "in" / "zelda-second")
    (folder / "sheet.csv").write_text("sample,patient\nzelda-first,Z-1957\nzelda-second,Z-1957\notto,O-1960\n")
    analyze(folder / "in", folder / "store", samples=folder / "sheet.csv")
    store = open_store(folder / "store")
    store.correct(dict.fromkeys(store.cells().query("counted").groupby("sample").cell_id.first(), "blast"), "ann")
    return folder


@pytest.fixture
def store(made, tmp_path):
    return shutil.copytree(made / "store", tmp_path / "store")


def everything_in(folder):
    """All names and bytes, with Parquet files decoded."""
    found = []
    for path in folder.rglob("*"):
        found.append(str(path.relative_to(folder)).encode())
        if path.is_file():
            found.append(path.read_bytes())
        if path.is_file() and path.suffix == ".parquet":
            found.append(repr(pq.read_table(path).to_pylist()).encode())
    return b"\n".join(found)


def masks_in(store):
    arrays = [zarr.open_array(path)[:] for path in store.glob("batches/masks/*/*")]
    return sum(int(array.any(axis=(1, 2, 3)).sum()) for array in arrays)


def test_a_removed_patient_leaves_nothing_even_after_a_stop_and_does_not_come_back(made, store, monkeypatch):
    opened, inputs = open_store(store), everything_in(made / "in")
    images, otto = opened.images(), opened.cells("otto")
    hashes = set(images.content_hash) - set(images.content_hash[images["sample"] == "otto"])
    masks = opened.masks(otto.image_id[0])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("smearflow.storage.erasure.from_batches", lambda *_: signal_stop())
        removal.remove(store, patients="Z-1957")
    assert overview.status(store)["waiting"]["removals"] == 1
    gone = removal.remove(store, patients="Z-1957")

    assert (gone.samples, gone.kept_elsewhere) == ({"zelda-first": 2, "zelda-second": 3}, 1)
    left = everything_in(store)
    assert [text for text in ("zelda", "Z-1957", *hashes) if text.encode() in left] == []
    assert masks_in(store) == 2
    pd.testing.assert_frame_equal(opened.cells(), otto)
    assert (opened.masks(otto.image_id[0])[0] == masks[0]).all()
    assert opened.samples()[["screen", "warnings"]].to_numpy().tolist() == [["flagged", ""]]
    assert everything_in(made / "in") == inputs

    again = Filing(store).run(made / "in")
    assert again.counts() == {"otto": 2}
    assert "--readmit" in again.plan.remarks[0]
    assert again.run(made / "in" / "zelda-first", readmit=True).counts() == {"otto": 2, "zelda-first": 2}


def signal_stop():
    raise KeyboardInterrupt


@pytest.mark.slow
def test_the_command_asks_and_takes_a_misfiled_image_with_its_correction(made, store, tmp_path):
    opened = open_store(store)
    blast = (
        opened.images()
        .set_index("image_id")
        .path[opened.cells("zelda-first").query("label == 'blast'").image_id.iloc[0]]
    )
    line = ["remove", "--store", str(store), "--file", blast]
    refused = CliRunner().invoke(app, line, input="n\n")
    assert (refused.exit_code, len(opened.images())) == (2, 7)
    assert blast in refused.output
    assert "Earlier backups and exports still hold it" in CliRunner().invoke(app, line, input="y\n").output
    assert blast.encode() not in everything_in(store)
    assert len(opened.corrections()) == 2
    assert pd.read_parquet(store / "samples.parquet").set_index("sample").n_images["zelda-first"] == 1
    with pytest.raises(smearflow.InputError, match="no patient"):
        removal.remove(store, patients="nobody")


@pytest.mark.slow
def test_a_removed_picture_stays_out_when_it_is_tagged_or_moved(tmp_path):
    folder = write(tmp_path / "in" / "a", [1, 2])
    filing = Filing(tmp_path / "store").run(folder)
    removal.remove(tmp_path / "store", samples="a")
    tag(folder / "0.jpg")
    (folder / "1.jpg").rename(folder / "renamed.jpg")
    assert filing.run(write(folder, [3], start=1)).counts() == {"a": 1}


def test_a_backup_brings_the_store_back_anywhere(made, tmp_path):
    file = backups.backup(tmp_path / "backup.zip", made / "store")
    restored = backups.restore(file, tmp_path / "elsewhere")
    assert_same_results(tmp_path / "elsewhere", made / "store")
    assert restored.directory.secret("anonymous") == open_store(made / "store").directory.secret("anonymous")
    assert (tmp_path / "elsewhere" / "reports" / "index.html").exists()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, tmp_path / "elsewhere", made / "store")] == [
        0o600,
        0o700,
        0o700,
    ]
    with pytest.raises(smearflow.StoreError, match="overwrites nothing"):
        backups.restore(file, tmp_path / "elsewhere")
    with pytest.raises(smearflow.InputError, match="not an earlier backup"):
        backups.backup(made / "sheet.csv", made / "store")
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(smearflow.InputError, match="damaged"):
        backups.restore(file, tmp_path / "third")


@pytest.mark.slow
def test_a_backup_is_of_one_moment_though_a_run_commits_meanwhile(made, store, tmp_path, monkeypatch):
    monkeypatch.setattr(backups, "_add_mlflow", lambda *_: Filing(store).run(write(tmp_path / "late", [1])))
    file = backups.backup(tmp_path / "backup.zip", store)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("smearflow.storage.index.Index.append_as_they_are", lambda *_: signal_stop())
        backups.restore(file, tmp_path / "restored")
    with pytest.raises(smearflow.StoreError, match="restore` again"):
        open_store(tmp_path / "restored")
    assert len(backups.restore(file, tmp_path / "restored").cells()) == len(open_store(made / "store").cells())


def test_a_backup_cannot_write_outside_the_new_store(tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("smearflow-backup.json", '{"format": 2}')
        archive.writestr("../outside", "")
    with pytest.raises(smearflow.InputError, match="outside a store"):
        backups.restore(tmp_path / "bad.zip", tmp_path / "store")


def test_status_counts_what_is_held_and_names_nobody(made):
    printed = CliRunner().invoke(app, ["status", "--store", str(made / "store"), "--json"]).output
    found = json.loads(printed)
    assert (found["samples"], found["images"], found["screen"]["flagged"], found["private"]) == (3, 7, 3, True)
    assert [(model["name"], model["samples"]) for model in found["models"]] == [("builtin", 3)]
    assert found["waiting"]["reports"] == 0
    assert "zelda" not in printed


def test_a_disk_without_hard_links_is_refused_with_the_cause(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(smearflow.StoreError, match="has no hard links"):
        Filing(tmp_path / "store")


def test_a_released_store_opens_whole(tmp_path):
    folder = released.unpack(tmp_path)
    before = pd.read_parquet(folder / "cells.parquet")
    store = open_store(folder)
    same = ["sample", "cell_id", "x", "y", "label", "model_label", "counted", "corrected_by", "corrected_at"]
    pd.testing.assert_frame_equal(store.cells()[same], before[same])
    samples = store.samples()
    assert samples[["patient", "wbc", "model", "n_confirmed_blast"]].to_numpy().tolist() == [
        ["A1", 7.5, "builtin", 1],
        ["B2", 12, "ourlab", 0],
    ]
    assert len(store.corrections()) == 8
    assert store.masks(before.image_id[0])[0].any()
    assert json.loads((folder / "smearflow.json").read_text()) == {"format": 2}
    assert Filing(folder).run(write(tmp_path / "p3", [1])).counts() == {"p1": 4, "p2": 4, "p3": 1}


@pytest.mark.slow
def test_a_released_stores_runs_and_models_survive_a_backup_and_are_named_on_removal(tmp_path):
    from smearflow.tracking.registry import Registry

    backups.restore(backups.backup(tmp_path / "backup.zip", released.unpack(tmp_path)), store := tmp_path / "restored")
    shutil.rmtree(tmp_path / "store")
    registry = Registry(str(store))
    assert all(
        registry.stored_files(version) for name in ("ourlab", "corrected") for version in registry.versions(name)
    )
    assert removal.remove(store, patients="A1").models == ["corrected/1"]
    assert b"/in/p1" not in everything_in(store)


@pytest.mark.slow
def test_the_backup_that_the_released_manual_described_gives_its_corrections_back(tmp_path):
    (tmp_path / "copied").mkdir()
    (released.unpack(tmp_path) / "corrections").rename(tmp_path / "copied" / "corrections")
    assert len(backups.restore(tmp_path / "copied", tmp_path / "new").corrections()) == 8
    assert len(open_store(tmp_path / "copied").corrections()) == 8


@pytest.mark.slow
def test_a_store_on_s3_is_restored_and_forgets_and_its_exports_are_no_input(made, tmp_path):
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", urlsplit(os.environ["AWS_ENDPOINT_URL"]).port, verbose=False)
    server.start()
    try:
        files = fsspec.filesystem("s3", use_listings_cache=False)
        files.mkdirs("kept", exist_ok=True)
        backups.restore(backups.backup(tmp_path / "backup.zip", made / "store"), "s3://kept/store")
        removal.remove("s3://kept/store", patients="Z-1957")
        files.get("kept/store", str(tmp_path / "fetched"), recursive=True)
        assert b"zelda" not in everything_in(tmp_path / "fetched")
        restored = backups.restore(backups.backup(tmp_path / "backup.zip", "s3://kept/store"), tmp_path / "back")
        assert restored.samples()[["sample", "screen"]].to_numpy().tolist() == [["otto", "flagged"]]
        files.pipe(dict.fromkeys(["kept/p1/1.jpg", "kept/out/.smearflow-export", "kept/out/blast/1.jpg"], b"picture"))
        listed = discovery.find(["s3://kept"])
        assert listed.path.tolist() == ["s3://kept/p1/1.jpg"]
        assert listed.change_mark[0] == discovery.describe(listed.path[0]).change_mark != ""
    finally:
        server.stop()
