"""What a change to one sample does to its results, to the other samples, and to the files that show them."""

import shutil

import pandas as pd
import pytest
from drawing import single, write_cells
from filing import Filing, tag, write
from PIL import Image

import smearflow
from smearflow.storage import catalogue, derived, index
from smearflow.storage.catalogue import Catalogue


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "in"


def test_a_correction_follows_its_picture_and_stays_out_of_other_samples(analyze, inbox, tmp_path):
    write_cells(inbox / "a", ["lymphocyte", "monocyte"])
    shutil.copy(inbox / "a" / "0.jpg", write_cells(inbox / "b", ["eosinophil"], 5))
    analyze(inbox, tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")

    def confirmed():
        return pd.read_parquet(tmp_path / "store" / "samples.parquet").set_index("sample").n_confirmed_blast.to_dict()

    shared = store.cells("a").merge(store.images("a")).query("counted and also_in == 'b'")
    store.correct({shared.cell_id.iloc[0]: "blast"}, "ann")
    assert confirmed() == {"a": 1, "b": 0}
    assert all("Check for a mix-up" in text for text in store.samples().warnings)

    tag(inbox / "a" / "0.jpg")
    assert analyze(inbox, tmp_path / "store").samples.screen[0] == "flagged"
    assert confirmed() == {"a": 1, "b": 0}

    (inbox / "c").mkdir()
    (inbox / "a" / "0.jpg").rename(inbox / "c" / "0.jpg")
    analyze(inbox, tmp_path / "store")
    assert confirmed() == {"a": 0, "b": 0, "c": 1}

    # A run that is stopped as soon as it has noted its work leaves no file with the sample's old verdict.
    page = tmp_path / "store" / "reports" / f"{store.samples('b').sample_id[0]}.html"
    Filing(tmp_path / "store").run(write(inbox / "b", [1], start=9), waiting=[inbox / "b" / "9.jpg"])
    assert confirmed() == {"a": 0, "c": 1}
    assert set(pd.read_parquet(tmp_path / "store" / "cells.parquet")["sample"]) == {"a", "c"}
    assert "Being updated" in page.read_text()
    assert derived.refresh(store.directory).n_pending.tolist() == [0, 1, 0]


def test_a_cell_counts_once_if_it_is_saved_in_two_formats_or_cut_out_twice(analyze, inbox, tmp_path):
    rgb = single("lymphocyte").rgb
    inbox.mkdir()
    Image.fromarray(rgb).save(inbox / "1.jpg", quality=85)
    Image.fromarray(rgb).save(inbox / "1.tiff")
    Image.fromarray(rgb[14:, 14:]).save(inbox / "2.png")
    sample = analyze(inbox, tmp_path / "store").samples.iloc[0]
    assert (sample.n_images, sample.n_duplicates, sample.n_counted) == (2, 1, 1)
    assert "repeat" in set(smearflow.open_store(tmp_path / "store").cells().why_not_counted)


def test_a_new_sample_reads_no_other_samples_rows_and_the_catalogue_is_as_if_made_anew(inbox, tmp_path, monkeypatch):
    for number in range(4):
        write(inbox / f"old{number}", [10 * number, 10 * number + 1])
    store = Filing(tmp_path / "store").run(inbox)
    Catalogue.read(store.directory)
    read, to_frame = set(), index.to_frame

    def noting(table):
        read.update(table["sample_name"].to_pylist() if "sample_name" in table.column_names else [])
        return to_frame(table)

    with monkeypatch.context() as patch:
        patch.setattr(index, "to_frame", noting)
        updated = Catalogue.read(store.run(write(inbox / "new", [99, 31])).directory).samples
    assert read == {"new", "old3"}  # which has one of its pictures
    store.directory.remove(catalogue.FILE)
    pd.testing.assert_frame_equal(updated, Catalogue.read(store.directory).samples)
