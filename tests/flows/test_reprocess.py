import dataclasses
import errno
import shutil
import threading
import time

import numpy as np
import pandas as pd
import pytest
from comparing import assert_same_results, batch_files, counts
from drawing import write_cells
from hypothesis import given
from hypothesis import strategies as st

import smearflow
from smearflow.analysis import classifying
from smearflow.cell_types import LABELS
from smearflow.flows.analyze import ingest
from smearflow.pipeline import execution, ledger
from smearflow.pipeline.changes import NO_CELL, label_pairs
from smearflow.pipeline.outcome import summary
from smearflow.storage import defaults, models
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import to_frame, to_table


@pytest.fixture
def inbox(tmp_path):
    write_cells(tmp_path / "in" / "a", ["monocyte"] * 3)
    write_cells(tmp_path / "in" / "b", ["blast"] * 3)
    return tmp_path / "in"


def test_only_the_stage_that_changed_is_redone_and_options_stay(analyze, reprocess, inbox, tmp_path):
    store = tmp_path / "store"
    analyze(inbox, store)
    before = batch_files(store)
    assert reprocess(store, only=["b"], features="shape,wavelet").analysed == 3
    assert {table for table, names in batch_files(store).items() if names != before[table]} == {"features"}
    write_cells(inbox / "b", ["blast"], 7)
    assert (analyze(inbox, store).analysed, reprocess(store).analysed) == (1, 0)
    assert smearflow.open_store(store).images().groupby("sample").features.agg(set).tolist() == [
        {"standard"},
        {"shape,wavelet"},
    ]
    reprocess(store, features="full", segmenter="threshold")
    analyze(inbox, tmp_path / "fresh", features="full", segmenter="threshold")
    assert_same_results(store, tmp_path / "fresh")


def test_a_missing_source_is_reported_and_keeps_its_results(analyze, reprocess, inbox, tmp_path):
    analyze(inbox, tmp_path / "store")
    (inbox / "a" / "0.jpg").unlink()
    outcome = reprocess(tmp_path / "store", segmenter="threshold")
    assert outcome.refused == {f"{inbox}/a/0.jpg": "it has gone missing. Its earlier results are kept."}
    assert smearflow.open_store(tmp_path / "store").images().segmenter.tolist() == ["network"] + ["threshold"] * 5
    assert counts(tmp_path / "store") == {"a": 3, "b": 3}


def test_readers_see_a_samples_old_results_whole_until_it_is_done(analyze, reprocess, inbox, tmp_path, monkeypatch):
    analyze(inbox, tmp_path / "store")
    monkeypatch.setattr(execution, "_MOST_IMAGES", 1)
    monkeypatch.setattr(ledger, "_COMMIT_EVERY_S", 0)
    seen, commit = [], ledger.Ledger.commit

    def commit_and_look(self):
        commit(self)
        seen.append("".join(smearflow.open_store(tmp_path / "store").images().segmenter.str[0]))

    monkeypatch.setattr(ledger.Ledger, "commit", commit_and_look)
    reprocess(tmp_path / "store", segmenter="threshold")
    states = list(dict.fromkeys(seen))
    assert states in (["nnnnnn", "tttnnn", "tttttt"], ["nnnnnn", "nnnttt", "tttttt"])


@pytest.mark.parametrize("failing", ["batches/outlines", "batches/types", "samples.parquet", "reports/"])
def test_a_full_disk_gives_a_clear_error_and_no_half_result(analyze, inbox, tmp_path, monkeypatch, failing):
    analyze(inbox, tmp_path / "undisturbed")
    put, allowed = StoreDirectory.put, iter([True] if failing.startswith("batches") else [])

    def put_until_full(self, name, content, **options):
        if name.startswith(failing) and not next(allowed, False):
            with self.writing():
                raise OSError(errno.ENOSPC, "No space left on device")
        put(self, name, content, **options)

    with monkeypatch.context() as patch:
        patch.setattr(execution, "_MOST_IMAGES", 2)
        patch.setattr(StoreDirectory, "put", put_until_full)
        with pytest.raises(smearflow.StoreError, match="No space left on device"):
            analyze(inbox, tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")
    assert len(store.images()) == len(store.cells()) == len(store.features()) == 6 - store.samples().n_pending.sum()
    analyze(inbox, tmp_path / "store")
    assert_same_results(tmp_path / "store", tmp_path / "undisturbed")
    assert len(list((tmp_path / "store" / "reports").glob("*.html"))) == 3


def test_ingestion_waits_for_a_copy_updates_a_sample_and_leaves_loose_files(inline, inbox, tmp_path):
    store, whole = tmp_path / "store", (write_cells(tmp_path / "spare", ["blast"], 8) / "8.jpg").read_bytes()
    shutil.copy(tmp_path / "spare" / "8.jpg", inbox / "loose.jpg")
    done = threading.Event()

    def copy_slowly():
        with (inbox / "b" / "8.jpg").open("wb", buffering=0) as file:
            for start in range(0, len(whole), 10):
                file.write(whole[start : start + 10])
                done.wait(0.01)

    (copying := threading.Thread(target=copy_slowly)).start()
    time.sleep(0.05)
    first = inline(ingest, inbox, store, settle_s=0.3)
    done.set()
    copying.join()
    assert (first.analysed, first.remarks[0]) == (6, "1 files are still being copied.")
    assert list(first.refused) == [f"{inbox}/loose.jpg"]
    assert inline(ingest, inbox, store, settle_s=0).analysed == 1
    assert counts(store) == {"a": 3, "b": 4}


def test_an_empty_inbox_is_no_error(inline, tmp_path):
    (tmp_path / "in").mkdir()
    assert inline(ingest, tmp_path / "in", tmp_path / "store").analysed == 0
    store = smearflow.open_store(tmp_path / "store")
    assert [
        len(table())
        for table in (store.images, store.cells, store.samples, store.features, store.red_cells, store.corrections)
    ] == [0] * 6


def test_an_idle_ingestion_repeats_no_flag_and_no_refusal(inline, inbox, tmp_path):
    (inbox / "b" / "page.jpg").write_text("<html>")
    shutil.copy(inbox / "a" / "0.jpg", inbox / "loose.jpg")
    first = inline(ingest, inbox, tmp_path / "store", settle_s=0)
    assert (first.samples["sample"].tolist(), len(first.refused)) == (["a", "b"], 2)
    idle = inline(ingest, inbox, tmp_path / "store", settle_s=0)
    assert (len(idle.samples), idle.refused, idle.remarks) == (0, {}, [])
    assert "Flagged samples\n\n    none" in summary(idle, with_names=True)
    write_cells(inbox / "a", ["monocyte"], 9)
    assert inline(ingest, inbox, tmp_path / "store", settle_s=0).samples["sample"].tolist() == ["a"]


def test_a_new_sample_gets_the_stores_settings_but_not_another_cameras_scale(analyze, reprocess, inbox, tmp_path):
    store = tmp_path / "store"
    analyze(inbox / "a", store, features="shape", pixel_size_um=0.1)
    reprocess(store, only=["a"], segmenter="threshold")
    outcome = analyze(inbox / "b", store)
    assert outcome.remarks == ["New images got the store's features, shape. To change that, give --features."]
    new = smearflow.open_store(store).images().query("sample == 'b'")
    assert set(zip(new.features, new.segmenter, new.pixel_size_source, strict=True)) == {
        ("shape", "network", "estimated")
    }


def test_a_store_without_recorded_settings_has_those_of_its_newest_result(analyze, inbox, tmp_path):
    analyze(inbox / "a", tmp_path / "store", features="shape")
    (tmp_path / "store" / defaults.FILE).unlink()
    analyze(inbox / "b", tmp_path / "store")
    assert set(smearflow.open_store(tmp_path / "store").images().features) == {"shape"}


def test_reprocessing_says_which_verdicts_and_labels_changed(analyze, reprocess, tmp_path, monkeypatch):
    def calling_all(label):
        def classify(crops):
            certain = np.tile(np.float32([name == label for name in LABELS]), (len(crops), 1))
            return dataclasses.replace(classify_crops(crops), probabilities=certain)

        monkeypatch.setattr(classifying, "classify_crops", classify)
        monkeypatch.setattr(models, "version", lambda _: label)

    classify_crops = classifying.classify_crops
    calling_all("band_neutrophil")
    first = analyze(write_cells(tmp_path / "Jane Doe", ["blast"] * 8), tmp_path / "store")
    assert (len(first.changes.verdicts), len(first.changes.labels)) == (0, 0)
    calling_all("blast")
    outcome = reprocess(tmp_path / "store")
    verdict = outcome.changes.verdicts.iloc[0]
    assert (verdict["sample"], verdict.before, verdict.after) == ("Jane Doe", "inconclusive", "flagged")
    assert outcome.changes.labels.to_numpy().tolist() == [["band_neutrophil", "blast", 8]]
    assert summary(outcome, with_names=True).startswith("## Changed verdicts\n\n    Jane Doe: inconclusive -> flagged")
    anonymous = summary(outcome, with_names=False)
    assert f"{verdict.sample_id}: inconclusive -> flagged" in anonymous
    assert "| band_neutrophil | 8 |" in anonymous
    assert "Jane" not in anonymous


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 5), st.sampled_from("xy")), max_size=8), st.randoms())
def test_every_old_and_every_new_cell_is_in_exactly_one_pair(cells, random):
    table = pd.DataFrame(cells, columns=["image_id", "x_um", "label"]).assign(y_um=0)
    before, after = (table[np.array([random.random() < 0.7 for _ in cells], bool)] for _ in range(2))
    pairs = list(label_pairs(before, after).elements())
    assert sorted(old for old, _ in pairs if old != NO_CELL) == sorted(before.label)
    assert sorted(new for _, new in pairs if new != NO_CELL) == sorted(after.label)


def test_a_batch_does_not_grow_with_the_archive():
    def first_batch(count):
        paths = [f"archive/{number:06}.jpg" for number in range(count)]
        rows = pd.DataFrame({"sample_id": "a", "path": paths, "content_hash": paths, "size": 1000, "region": 0})
        return next(execution._cut(to_frame(to_table(rows.assign(kind="image"))), 2))

    assert len(first_batch(20_000)) == len(first_batch(400)) == 200
