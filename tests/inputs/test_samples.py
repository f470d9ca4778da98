"""Which images make a sample, and which sample is which. Two patients must never be merged."""

import os
import shutil
import zipfile
from datetime import date

import pytest
from filing import Filing, picture, tag, write
from PIL import Image, ImageEnhance

import smearflow
from smearflow.inputs import discovery, folders


@pytest.fixture
def store(tmp_path):
    return Filing(tmp_path / "store")


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def sheet(tmp_path):
    def written(text):
        (tmp_path / "sheet.csv").write_text(text)
        return tmp_path / "sheet.csv"

    return written


def test_two_folders_of_one_name_are_two_samples(inbox, store):
    assert store.run(write(inbox / "day1" / "p7", [1, 2, 3]).parent).counts() == {"p7": 3}
    write(inbox / "day2" / "p7", [4, 5])
    assert store.run(inbox).counts() == {"day1/p7": 3, "day2/p7": 2}


def test_a_name_tells_the_patient(inbox, store):
    write(inbox / "P1" / "2026-01-05" / "slide1", [1])
    write(inbox / "P2" / "100x", [2])
    alone = write(inbox.parent / "P3" / "100x", [3])
    assert set(store.run(inbox, alone).counts()) == {"P1/2026-01-05/slide1", "P2/100x", "P3/100x"}


@pytest.mark.parametrize(
    ("names", "apart"),
    [
        (["Lymphocyte", "Monocyte", "Abnormal promyelocyte", "Other", "Blasts (25)", "01_Blast"], []),
        (["Segmented neutrophils", "Blast, no lineage spec"], []),
        (["Lymphozyten", "Monozyten", "Blasten", "Sonstige"], []),
        (["1 Neutrófilos", "2 Linfocitos", "3 Blastos", "Faggot cells"], []),
        (["SNE", "LY", "MO", "BL", "UI"], []),
        (["Lymphocyte", "Monocyte", "Blast", "P8"], ["P8"]),
        (["MO", "LY"], ["MO", "LY"]),
        (["01_Blast", "02_Blast"], ["01_Blast", "02_Blast"]),
        (["P1 blasts", "P2 monocytes"], ["P1 blasts", "P2 monocytes"]),
        (["Smith", "Jones", "Blast", "Monocyte"], ["Smith", "Jones"]),
    ],
)
def test_the_siblings_decide_which_folders_are_cell_types(names, apart):
    places = folders.sample_folders(f"/P7/{name}" for name in names)
    assert [folders.last_name(folder) for folder, place in places.items() if place != "/P7"] == apart


def test_type_folders_are_one_sample_in_whatever_order_they_come(inbox, store):
    assert store.run(write(inbox / "P7" / "Odd ones", [1, 2]).parent.parent).counts() == {"P7/Odd ones": 2}
    for seed, name in enumerate(["Lymphocyte", "Monocyte", "Blasts (25)"], 3):
        write(inbox / "P7" / name, [seed])
    assert store.run(inbox).counts() == {"P7": 5}
    assert store.run(write(inbox / "P7" / "Odd ones", [9], start=5)).counts() == {"P7": 6}


def test_a_second_run_a_touch_and_a_move_redo_nothing(inbox, store):
    before = store.run(write(inbox / "a", [1, 2, 3])).rows
    assert not len(store.run(inbox).plan.notes)
    os.utime(inbox / "a" / "0.jpg", (1, 1))
    (inbox / "a" / "2.jpg").unlink()
    moved = (inbox / "a").rename(inbox.parent / "renamed")
    assert store.run(moved).analysed == 0
    assert sorted(store.rows.image_id) == sorted(before.image_id)
    assert store.counts() == {"renamed": 3}


def test_two_folders_that_swap_names_keep_their_cells(inbox, store):
    write(inbox / "a", [1, 2, 3])
    write(inbox / "b", [4, 5])
    store.run(inbox)
    for old, new in ("ac", "ba", "cb"):
        (inbox / old).rename(inbox / new)
    assert store.run(inbox).counts() == {"a": 2, "b": 3}
    assert not any(store.warnings.values())


@pytest.mark.parametrize("overwritten", [1, 5])
def test_a_camera_that_reuses_its_folder_makes_a_new_sample(inbox, store, overwritten):
    capture = write(inbox / "capture", range(6))
    (capture / "broken.jpg").touch()
    store.run(inbox)
    write(capture, range(10, 10 + overwritten))
    assert store.run(inbox).counts() == {"capture": 6, "capture (2)": overwritten}
    assert store.counts("refused") == {"capture": 1}
    assert "Kept apart from capture (2)" in store.warnings["capture"]


def test_a_calibration_picture_does_not_join_two_patients(inbox, store):
    write(inbox / "today", [99], "calibration.jpg")
    store.run(write(inbox / "today", [1, 2], "ann{n}.jpg"))
    for path in inbox.glob("today/ann*"):
        path.unlink()
    assert store.run(write(inbox / "today", [3, 4], "bob{n}.jpg")).counts() == {"today": 3, "today (2)": 2}


def test_a_picture_that_every_sample_has_moves_with_its_folder(inbox, store):
    for number in range(10):
        write(write(inbox / f"p{number}", [number, 20 + number]), [99], "calibration.jpg")
    store.run(inbox)
    assert store.run((inbox / "p0").rename(inbox / "q0")).counts() == {"q0": 3} | {f"p{n}": 3 for n in range(1, 10)}


def test_files_that_are_added_a_day_later_warn(inbox, store):
    os.utime(write(inbox / "a", [1]) / "0.jpg", (1e9, 1e9))
    assert "many hours after" in store.run(inbox).run(write(inbox / "a", [2], start=1)).warnings["a"]


@pytest.mark.parametrize("keeps_no_change_time", [False, True])
def test_new_files_with_the_old_names_sizes_and_times_are_noticed(inbox, store, monkeypatch, keeps_no_change_time):
    if keeps_no_change_time:
        find = discovery.find
        monkeypatch.setattr(discovery, "find", lambda *a, **k: find(*a, **k).assign(change_mark="0"))
    for seeds in ([1, 2], [3, 4]):
        for path in write(inbox / "a", seeds, "{n}.bmp").iterdir():
            os.utime(path, (1e9, 1e9))
        store.run(inbox)
    assert store.counts() == {"a": 2, "a (2)": 2}


def test_tagged_retouched_and_converted_pictures_supersede_their_files(inbox, store):
    store.run(folder := write(inbox / "a", [1, 2, 3, 4]))
    tag(folder / "0.jpg")
    ImageEnhance.Brightness(Image.open(folder / "1.jpg")).enhance(1.1).save(folder / "1.jpg")
    Image.open(folder / "2.jpg").rotate(90).save(folder / "2.jpg")
    Image.open(folder / "3.jpg").save(folder / "3.png")
    (folder / "3.jpg").unlink()
    assert store.run(inbox).rows["sample"].tolist() == ["a"] * 4
    assert len(store.plan.moves) == 3  # a point in the turned picture is no longer the same point


def test_a_file_given_alone_joins_its_folder_and_a_misfiled_one_leaves_it(inbox, store):
    store.run(write(inbox / "a", [1, 2, 3, 4]))
    (inbox / "a" / "0.jpg").unlink()
    assert store.run(write(inbox / "a", [9], start=9) / "9.jpg").counts() == {"a": 5}
    assert "had been deleted" in store.warnings["a"]
    (inbox / "a" / "3.jpg").rename(write(inbox / "b", [20]) / "3.jpg")
    shutil.rmtree(inbox / "a")
    assert store.run(inbox).counts() == {"a": 4, "b": 2}


def test_a_picture_counts_once_in_a_sample_and_warns_across_two(inbox, store):
    folder = write(inbox / "a", [1, 2, 3])
    shutil.copy(folder / "0.jpg", folder / "0 - Copy.jpg")
    (folder / "1.tiff").write_bytes(picture(2, "TIFF"))
    store.run(inbox)
    shutil.copy(folder / "2.jpg", write(inbox / "b", [4]) / "2.jpg")
    assert store.run(inbox / "b").counts() == {"a": 3, "b": 2}
    assert store.counts("duplicate") == {"a": 2}
    assert store.warnings == {key: f"1 picture is also in {other}. Check for a mix-up." for key, other in ("ab", "ba")}


def test_a_refused_file_is_not_retried_and_is_taken_once_it_is_mended(inbox, store):
    (write(inbox / "a", [1, 2]) / "0.jpg").write_bytes(picture(1)[:300])
    assert store.run(inbox).warnings == {"a": "1 file is refused, and not counted."}
    assert store.run(inbox).analysed == 0
    assert store.run(write(inbox / "a", [1])).counts() == {"a": 2}


def test_files_that_are_being_copied_are_pending_until_they_come_or_vanish(inbox, store):
    folder = write(inbox / "a", [1, 2, 3])
    (folder / "big.tif.part").write_bytes(b"II*")
    store.run(inbox, waiting=[folder / "1.jpg", folder / "2.jpg"], inbox=True)
    assert sorted(store.rows.status) == ["ok", "pending", "pending", "refused"]
    for name in ("2.jpg", "big.tif.part"):
        (folder / name).unlink()
    assert store.run(inbox, waiting=[folder / "0.jpg"], inbox=True).rows.status.tolist() == ["ok", "ok"]


def test_loose_files_warn_the_samples_beside_them(inbox, store):
    write(inbox / "a", [1])
    loose = write(inbox, [2]) / "0.jpg"
    assert "1 file is loose" in store.run(inbox, inbox=True).warnings["a"]
    loose.rename(inbox / "a" / "1.jpg")
    assert store.run(inbox, inbox=True).warnings == {"a": ""}
    assert "lie loose beside the folders of a" in store.run(write(inbox, [3])).warnings["in"]


def test_a_zip_is_a_folder(inbox, store):
    inbox.mkdir()
    with zipfile.ZipFile(inbox / "export.zip", "w") as archive:
        for seed, name in enumerate(["P1/Blast/1.jpg", "P1/Monocyte/1.jpg", "P2/1.jpg"]):
            archive.writestr(name, picture(seed))
    assert store.run(inbox).counts() == {"export/P1": 2, "export/P2": 1}
    assert not len(store.run(inbox).plan.notes)


def test_hidden_files_links_odd_names_and_our_own_folders_are_passed_over(inbox):
    folder = write(inbox / "frotis nº 3 [é] 50% #1's", [1, 2])
    write(inbox.parent / "someone else", [3])
    (write(inbox / "exported", [4]) / ".smearflow-export").touch()
    for name in (".DS_Store", "._0.jpg", "Thumbs.db", "notes.txt", "README"):
        (folder / name).write_bytes(b"\0\5\x16\7")
    (folder / "loop").symlink_to(folder)
    (folder / "up").symlink_to(inbox.parent)
    (folder / "dangling.jpg").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.jpg")
    store = Filing(inbox / "results 100% #é").run(inbox).run(inbox)
    assert (store.counts(), store.counts("refused")) == ({folder.name: 2}, {folder.name: 1})


def test_folders_need_no_inodes_of_their_own(inbox, monkeypatch):
    for name in "ab":
        write(inbox / name, [1])
    stat = os.stat
    monkeypatch.setattr(os, "stat", lambda *a, **k: os.stat_result((stat(*a, **k).st_mode, 0, *[1] * 8)))
    assert len(discovery.find([inbox])) == 2


@pytest.fixture
def flat(inbox):
    write(inbox, [1, 2], "007_{n}.jpg")
    return write(inbox, [3], "08_{n}.jpg")


@pytest.mark.parametrize("rule", ["{sample}_*", r"(?P<sample>\d+)_(0|1)"])
def test_a_pattern_splits_a_folder_and_holds_on_later_runs(flat, store, rule):
    store.run(flat, sample_from=rule)
    write(flat, [50], start=50)
    assert list(store.run(flat).plan.left_out) == [f"{flat}/50.jpg"]
    (flat / "50.jpg").unlink()
    assert store.run(flat.rename(flat.with_name("moved"))).counts() == {"007": 2, "08": 1}


def test_a_pattern_that_meets_one_number_in_two_folders_gives_two_samples(inbox, store):
    write(inbox / "mon", [1, 2], "001_{n}.jpg")
    write(inbox / "tue", [3], "001_{n}.jpg")
    assert store.run(inbox, sample_from="{sample}_*").counts() == {"mon/001": 2, "tue/001": 1}
    assert "Kept apart from tue/001" in store.warnings["mon/001"]


def test_a_depth_joins_a_patients_subfolders(inbox, store):
    for seed, folder in enumerate(["p1/x", "p1/y", "p2/x"]):
        write(inbox / folder, [seed])
    assert store.run(inbox).run(inbox, sample_from=1).counts() == {"p1": 2, "p2": 1}
    assert store.run(inbox.rename(inbox.with_name("moved"))).counts() == {"p1": 2, "p2": 1}


@pytest.mark.parametrize("rule", ["{sample}*.jpg", "0*", "(", "-1"])
def test_a_rule_that_would_not_tell_samples_apart_is_refused(flat, store, rule):
    with pytest.raises(smearflow.InputError, match="--sample-from"):
        store.run(flat, sample_from=rule)


def test_a_sheet_regroups_without_redoing(flat, store, sheet):
    store.run(flat)
    store.run(flat, samples=sheet("File;Sample\n007_0.JPG;007\nin\\007_1.jpg;007\n;\n08_0.jpg;08\n"))
    assert (store.analysed, store.counts()) == (0, {"007": 2, "08": 1})
    store.regroup(samples=sheet("path,sample\n007_0.jpg,08\n007_1.jpg,08\n08_0.jpg,007\n"))
    assert (store.analysed, store.counts()) == (0, {"007": 1, "08": 2})


@pytest.mark.parametrize("columns", ["path,sample\nin/a,1\n", "sample\na\n"])
def test_a_sheets_columns_stay_with_their_types_when_the_folder_is_renamed(inbox, store, sheet, columns):
    header, row = columns.split()
    store.run(write(inbox / "a", [1, 2]), samples=sheet(f"{header},patient,wbc,date\n{row},007,7.5,31/01/2026\n"))
    store.run(inbox.rename(inbox.with_name("renamed")))
    assert list(store.attributes.values()) == [{"patient": "007", "wbc": 7.5, "date": date(2026, 1, 31)}]


@pytest.mark.parametrize("patients", [("Ann", "Bob"), ("", "")])
def test_two_sheets_that_use_one_sample_name_give_two_samples(inbox, store, sheet, patients):
    for day, seeds, patient in zip(("mon", "tue"), ([1, 2], [3]), patients, strict=True):
        write(inbox / day, seeds)
        store.run(inbox, samples=sheet(f"path,sample,patient\nin/{day},1,{patient}\n"))
    assert store.counts() == {"1": 2, "1 (2)": 1}
    assert tuple(store.attributes[name].get("patient", "") for name in ("1", "1 (2)")) == patients
    assert all(store.warnings.values())


@pytest.mark.parametrize("names", ["AA", "AB"])
def test_a_sheet_for_a_reused_folder_leaves_the_earlier_patients_files_alone(inbox, store, sheet, names):
    for name, patient, seeds in zip(names, ("Ann", "Bob"), ([1, 2, 3], [4, 5]), strict=True):
        store.run(write(inbox / "capture", seeds), samples=sheet(f"path,sample,patient\nin/capture,{name},{patient}\n"))
    store.run(inbox, samples=inbox.parent / "sheet.csv").run(inbox)
    counts = store.counts()
    assert {said["patient"]: counts[name] for name, said in store.attributes.items()} == {"Ann": 3, "Bob": 2}


def test_a_sheets_sample_may_arrive_over_several_runs(inbox, store, sheet):
    for seed, day in enumerate(("d1", "d2")):
        store.run(write(inbox / day, [seed]), samples=sheet("path,sample\nin/d1,S\nin/d2,S\n"))
    assert store.counts() == {"S": 2}


def test_regrouping_the_store_keeps_two_patients_of_one_folder_apart(inbox, store, sheet):
    store.run(write(inbox / "p7", [1, 2, 3])).run(write(inbox / "p7", [4, 5]))
    store.regroup(sample_from="folder")
    for text in ("sample,patient\np7,Ann\n", "path,sample\np7,A\n"):
        with pytest.raises(smearflow.InputError, match="has held several samples"):
            store.regroup(samples=sheet(text))
    store.regroup(samples=sheet("sample,patient\np7,Ann\np7 (2),Bob\n"))
    assert store.counts() == {"p7": 3, "p7 (2)": 2}
    assert store.attributes == {"p7": {"patient": "Ann"}, "p7 (2)": {"patient": "Bob"}}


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
def test_a_sheet_that_could_mix_patients_up_is_refused(inbox, store, sheet, text, words):
    write(inbox / "a", [1])
    write(inbox / "b", [2])
    with pytest.raises(smearflow.InputError, match=words):
        store.run(inbox, samples=sheet(text))
