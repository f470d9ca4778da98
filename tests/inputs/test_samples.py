"""Which images make a sample, and which sample is which. Two patients must never be merged."""

import os
import shutil

import pytest
from comparing import counts
from drawing import write_cells

import smearflow

NEUTROPHILS = ["segmented_neutrophil"] * 3


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "in"


def test_two_folders_of_one_name_are_two_samples(analyze, inbox, store):
    write_cells(inbox / "day1" / "p7", NEUTROPHILS)
    analyze(inbox / "day1", store)
    assert counts(store) == {"p7": 3}
    write_cells(inbox / "day2" / "p7", NEUTROPHILS[:2], 10)
    analyze(inbox / "day2", store)
    assert counts(store) == {"day1/p7": 3, "day2/p7": 2}


def test_folders_named_for_cell_types_belong_to_their_parent_but_initials_do_not(analyze, inbox, store):
    for seed, folder in enumerate(["007/Segmented neutrophils", "007/Blast, no lineage spec", "ward/MO", "ward/LY"]):
        write_cells(inbox / folder, ["lymphocyte"], seed)
    analyze(inbox, store)
    assert counts(store) == {"007": 2, "LY": 1, "MO": 1}


def test_a_second_run_a_touch_and_a_move_redo_nothing(analyze, inbox, store):
    write_cells(inbox / "a", NEUTROPHILS)
    assert analyze(inbox, store).analysed == 3
    before = smearflow.open_store(store).cells()
    assert analyze(inbox, store).analysed == 0
    os.utime(inbox / "a" / "0.jpg", (1, 1))
    assert analyze(inbox, store).analysed == 0
    moved = (inbox / "a").rename(inbox.parent / "renamed")
    assert analyze(moved, store).analysed == 0
    after = smearflow.open_store(store)
    assert after.cells().cell_id.tolist() == before.cell_id.tolist()
    assert after.images().path.tolist() == [f"{moved}/{n}.jpg" for n in range(3)]
    assert counts(store) == {"renamed": 3}


def test_a_folder_moved_and_partly_edited_counts_each_file_once(analyze, inbox, store):
    analyze(write_cells(inbox / "a", NEUTROPHILS), store)
    moved = (inbox / "a").rename(inbox / "b")
    shutil.copy(write_cells(inbox.parent / "spare", ["blast"]) / "0.jpg", moved / "0.jpg")
    assert analyze(moved, store).analysed == 1
    assert counts(store) == {"b": 3}


def test_two_folders_that_swap_names_keep_their_cells(analyze, inbox, store):
    write_cells(inbox / "a", NEUTROPHILS)
    write_cells(inbox / "b", ["blast"] * 2)
    analyze(inbox, store)
    (inbox / "a").rename(inbox / "c")
    (inbox / "b").rename(inbox / "a")
    (inbox / "c").rename(inbox / "b")
    analyze(inbox, store)
    assert counts(store) == {"a": 2, "b": 3}


def test_a_known_folder_with_new_content_is_a_new_sample_even_if_a_broken_file_stayed(analyze, inbox, store):
    (write_cells(inbox / "today", NEUTROPHILS) / "broken.jpg").touch()
    analyze(inbox, store)
    write_cells(inbox / "today", ["blast"] * 3)
    analyze(inbox, store)
    cells = smearflow.open_store(store).cells()
    assert cells.groupby("sample").label.agg(set).to_dict() == {
        "today": {"segmented_neutrophil"},
        "today (2)": {"blast"},
    }
    assert analyze(inbox, store).analysed == 0


def test_an_edited_file_supersedes_its_predecessor(analyze, inbox, store):
    analyze(write_cells(inbox / "a", NEUTROPHILS), store)
    write_cells(inbox / "a", ["blast"])
    assert analyze(inbox, store).analysed == 1
    assert sorted(smearflow.open_store(store).cells().label) == ["blast", *NEUTROPHILS[:2]]


def test_a_file_given_alone_joins_its_folders_sample_and_a_deleted_one_keeps_its_result(analyze, inbox, store):
    analyze(write_cells(inbox / "a", NEUTROPHILS), store)
    (inbox / "a" / "0.jpg").unlink()
    analyze(write_cells(inbox / "a", ["blast"], 9) / "9.jpg", store)
    analyze(inbox, store)
    assert counts(store) == {"a": 4}


def test_a_misfiled_image_leaves_the_sample_that_it_is_moved_out_of(analyze, inbox, store):
    analyze(write_cells(inbox / "a", [*NEUTROPHILS, "blast"]), store)
    (inbox / "b").mkdir()
    (inbox / "a" / "3.jpg").rename(inbox / "b" / "3.jpg")
    analyze(inbox / "b", store)
    assert counts(store) == {"a": 3, "b": 1}


def test_a_copy_counts_once_in_a_sample_and_is_reported_across_two(analyze, inbox, store):
    write_cells(inbox / "a", NEUTROPHILS)
    shutil.copy(inbox / "a" / "0.jpg", inbox / "a" / "0 - Copy.jpg")
    analyze(inbox, store)
    shutil.copytree(inbox / "a", inbox / "b")
    outcome = analyze(inbox, store)
    images = smearflow.open_store(store).images().query("sample == 'a'")
    assert counts(store) == {"a": 3, "b": 3}
    assert images.status.tolist() == ["duplicate", "ok", "ok", "ok"]
    assert set(images.also_in[1:]) == {"b"}
    assert outcome.remarks == ["The same 3 images are in a and b. Check for a mix-up."]


def test_a_refused_file_is_listed_not_retried_and_taken_once_it_is_mended(analyze, inbox, store):
    whole = (write_cells(inbox / "a", NEUTROPHILS) / "0.jpg").read_bytes()
    (inbox / "a" / "0.jpg").write_bytes(whole[:2000])
    first, second = analyze(inbox, store), analyze(inbox, store)
    assert "cut short" in first.refused[f"{inbox}/a/0.jpg"]
    assert (second.analysed, second.refused) == (0, first.refused)
    (inbox / "a" / "0.jpg").write_bytes(whole)
    assert not analyze(inbox, store).refused
    assert counts(store) == {"a": 3}


def test_hidden_files_links_odd_names_and_a_store_inside_the_input_do_no_harm(analyze, inbox):
    folder = write_cells(inbox / "frotis nº 3 [é] 50% #1", NEUTROPHILS)
    write_cells(inbox.parent / "someone else", ["blast"])
    for name in (".DS_Store", "._0.jpg", "Thumbs.db", "notes.txt"):
        (folder / name).write_bytes(b"\0\5\x16\7")
    (folder / "loop").symlink_to(folder)
    (folder / "up").symlink_to(inbox.parent)
    (folder / "dangling.jpg").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.jpg")
    store = inbox / "results 100% #é"
    analyze(inbox, store)
    assert list(analyze(inbox, store).refused) == [f"{folder}/dangling.jpg"]
    assert counts(store) == {folder.name: 3}


@pytest.fixture
def flat(inbox):
    write_cells(inbox, NEUTROPHILS)
    for seed, name in enumerate(["007_a", "007_b", "08_a"]):
        (inbox / f"{seed}.jpg").rename(inbox / f"{name}.jpg")
    return inbox


@pytest.mark.parametrize("rule", ["{sample}_*", r"^(\d+)_", r"(?P<sample>\d+)_(a|b)"])
def test_a_pattern_splits_a_folder_and_holds_on_later_runs(analyze, flat, store, rule):
    analyze(flat, store, sample_from=rule)
    write_cells(flat, ["blast"], 50)
    assert list(analyze(flat, store).refused) == [f"{flat}/50.jpg"]
    assert list(analyze(flat, store, sample_from=rule).refused) == [f"{flat}/50.jpg"]
    (flat / "50.jpg").unlink()
    analyze(flat.rename(flat.with_name("moved")), store)
    assert counts(store) == {"007": 2, "08": 1}


def test_a_depth_joins_a_patients_subfolders(analyze, inbox, store):
    for seed, folder in enumerate(["p1/x", "p1/y", "p2/x"]):
        write_cells(inbox / folder, ["lymphocyte"], seed)
    analyze(inbox, store, sample_from=1)
    assert counts(store) == {"p1": 2, "p2": 1}
    analyze(inbox.rename(inbox.with_name("moved")), store)
    assert counts(store) == {"p1": 2, "p2": 1}


def test_a_sheet_regroups_without_redoing_and_its_columns_reach_the_samples(analyze, reprocess, flat, store):
    analyze(flat, store)
    sheet = flat.parent / "sheet.csv"
    sheet.write_bytes(
        "File;Sample;Patient;Screen\r\n007_A.JPG;007;Zoë;x\r\nin\\007_b.jpg;007;Zoë;x\r\n;;;\r\n08_a.jpg;08;Ann;y\r\n".encode(
            "utf-8-sig"
        )
    )
    assert analyze(flat, store, samples=sheet).analysed == 0
    analyze(flat, store)
    samples = smearflow.open_store(store).samples()
    assert samples[["sample", "n_counted", "patient", "sheet_screen"]].to_numpy().tolist() == [
        ["007", 2, "Zoë", "x"],
        ["08", 1, "Ann", "y"],
    ]
    sheet.write_text("path,sample\n007_a.jpg,08\n007_b.jpg,08\n08_a.jpg,007\n")
    assert reprocess(store, samples=sheet).analysed == 0
    assert counts(store) == {"007": 1, "08": 2}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("path,sample\n0.jpg,A\n", "could be"),
        ("path,sample\na/0.jpg,A\na/0.jpg,B\n", "both A and B"),
        ("path,sample,patient\na,A,1\nb,A,2\n", "two patients"),
        ("path,sample\nc,A\n", "No row"),
        ("path,name\na,A\n", "no header row with the column sample"),
    ],
)
def test_a_sheet_that_could_mix_patients_up_is_refused(analyze, inbox, store, text, words):
    write_cells(inbox / "a", ["lymphocyte"])
    write_cells(inbox / "b", ["blast"])
    (inbox / "sheet.csv").write_text(text)
    with pytest.raises(smearflow.InputError, match=words):
        analyze(inbox, store, samples=inbox / "sheet.csv")


@pytest.mark.parametrize("rule", ["{sample}*.jpg", "0*", "(", "-1"])
def test_a_rule_that_would_not_tell_samples_apart_is_refused(analyze, flat, store, rule):
    with pytest.raises(smearflow.InputError, match="--sample-from"):
        analyze(flat, store, sample_from=rule)


def test_regrouping_the_store_keeps_two_patients_of_one_folder_apart(analyze, reprocess, inbox, store):
    analyze(write_cells(inbox / "p7", NEUTROPHILS), store)
    shutil.rmtree(inbox / "p7")
    analyze(write_cells(inbox / "p7", ["blast"] * 2, 5), store)
    reprocess(store, sample_from="folder")
    for text in ("sample,patient\np7,Ann\n", "path,sample\np7,A\n"):
        (inbox / "sheet.csv").write_text(text)
        with pytest.raises(smearflow.InputError, match="has held several samples"):
            reprocess(store, samples=inbox / "sheet.csv")
    assert counts(store) == {"p7": 3, "p7 (2)": 2}


def test_one_of_an_analysers_coded_folders_given_alone_stays_with_its_patient(analyze, inbox, store):
    for seed, code in enumerate(["SNE", "LY", "MO", "BL"]):
        write_cells(inbox / "p7" / code, ["blast"], seed)
    analyze(inbox, store)
    analyze(inbox / "p7" / "BL", store)
    assert counts(store) == {"p7": 4}


def test_one_misfiled_image_does_not_take_its_vanished_sample_along(analyze, inbox, store):
    analyze(write_cells(inbox / "a", [*NEUTROPHILS, "blast"]), store)
    (inbox / "b").mkdir()
    (inbox / "a" / "3.jpg").rename(inbox / "b" / "3.jpg")
    shutil.rmtree(inbox / "a")
    analyze(inbox, store)
    assert counts(store) == {"a": 3, "b": 1}


def test_a_renamed_sample_keeps_its_new_name_though_a_file_was_deleted(analyze, reprocess, inbox, store):
    analyze(write_cells(inbox / "wrong", NEUTROPHILS), store)
    (inbox / "wrong" / "0.jpg").unlink()
    analyze((inbox / "wrong").rename(inbox / "right"), store)
    reprocess(store, count="all")
    analyze(inbox, store)
    assert counts(store) == {"right": 3}


def test_a_sheets_sample_may_arrive_over_several_runs(analyze, inbox, store):
    write_cells(inbox / "d1", NEUTROPHILS)
    write_cells(inbox / "d2", ["blast"])
    (inbox / "sheet.csv").write_text("path,sample\nd1,S\nd2,S\n")
    for day in ("d1", "d2"):
        analyze(inbox / day, store, samples=inbox / "sheet.csv")
    assert counts(store) == {"S": 4}


def test_one_image_under_two_settings_keeps_two_results(analyze, reprocess, inbox, store):
    for name, size_um in (("a", 0.1), ("b", 0.11)):
        analyze(write_cells(inbox / name, ["blast"]), store, pixel_size_um=size_um)
    reprocess(store, features="shape")
    first, second = smearflow.open_store(store).features().cell_area_um2
    assert second / first == pytest.approx(1.21, rel=0.03)
