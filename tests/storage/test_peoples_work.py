"""What people do to a sample is kept, stays with that sample, and can be taken back."""

import json
import shutil

import pandas as pd
import pytest
import released
from drawing import field, write_cells
from hypothesis import given
from hypothesis import strategies as st

import smearflow
from smearflow.errors import InputError
from smearflow.images.encode import jpeg
from smearflow.storage import actions
from smearflow.storage.directory import StoreDirectory


@pytest.fixture(scope="module")
def made(analyze, tmp_path_factory):
    """p1 and p2 share the picture 0.jpg. The sample `fields` is one field."""
    folder = tmp_path_factory.mktemp("work")
    write_cells(folder / "in" / "p1", ["segmented_neutrophil"] * 4)
    write_cells(folder / "in" / "p2", ["segmented_neutrophil"])
    write_cells(folder / "in" / "p2", ["segmented_neutrophil"] * 2, first_seed=10)
    (folder / "in" / "fields").mkdir()
    (folder / "in" / "fields" / "1.jpg").write_bytes(jpeg(field("segmented_neutrophil", "monocyte").rgb))
    analyze(folder / "in", folder / "store")
    return folder


@pytest.fixture
def store(made, tmp_path):
    return smearflow.open_store(shutil.copytree(made / "store", tmp_path / "store"))


def counted(store, sample):
    return store.cells(sample).query("counted").cell_id.tolist()


def row(store, sample):
    return store.samples(sample).iloc[0]


def confirm_all(store, sample):
    cells = store.cells(sample)
    return store.correct(dict(zip(cells.cell_id, cells.label, strict=True)), "ann")


def test_a_correction_of_a_shared_picture_changes_only_its_own_sample(store):
    before = store.cells("p2")
    store.correct(dict.fromkeys(counted(store, "p1"), "blast"), "ann")
    assert row(store, "p1").n_blast == 4
    pd.testing.assert_frame_equal(store.cells("p2"), before)
    assert (row(store, "p1").review_state, row(store, "p2").review_state) == ("in_review", "new")


def test_any_action_can_be_undone_later_and_the_undo_too(store):
    first, second = counted(store, "p1")[:2]
    old = store.correct({first: "blast", second: "blast"}, "ann")
    store.correct({second: "monocyte"}, "bo")
    undo = store.undo(old, "cy")
    assert store.corrections()[["cell_id", "label"]].to_numpy().tolist() == [[second, "monocyte"]]
    store.undo(undo, "ann")
    assert store.corrections().label.tolist() == ["blast", "monocyte"]
    store.correct({first: None}, "ann")
    cell = store.cells("p1").set_index("cell_id").loc[first]
    assert cell.label == cell.model_label and pd.isna(cell.corrected_by)
    assert store.history("p1").query("cell_id == @second").who.tolist() == ["ann", "bo"]
    with pytest.raises(InputError, match="in force"):
        store.undo(undo)


@given(st.lists(st.integers(0, 30), max_size=10))
def test_an_action_is_in_force_unless_an_undo_that_is_in_force_names_it(tmp_path_factory, steps):
    directory, targets = StoreDirectory(str(tmp_path_factory.mktemp("undos"))), {}
    for step in steps:
        target = list(targets)[step % len(targets)] if targets and step % 3 else None
        kind = actions.UNDO if target else actions.COMMENT
        targets[actions.append(directory, {"s": [{"kind": kind, "value": target}]}, "ann")] = target

    def undone(action):
        return any(target == action and not undone(undo) for undo, target in targets.items())

    work = actions.read(directory, ["s"])
    assert work.action_id.tolist() == list(targets)
    assert work.undone.tolist() == [undone(action) for action in targets]


def test_a_person_counts_a_cell_or_marks_a_duplicate(store):
    first = counted(store, "p1")[0]
    store.set_counted({first: False}, "ann")
    assert row(store, "p1").n_counted == 3
    assert store.cells("p1").set_index("cell_id").why_not_counted[first] == "duplicate"
    store.set_counted({first: None}, "ann")
    assert row(store, "p1").n_counted == 4


def test_own_classes_are_counted_under_their_name_and_screened_as_their_type(store):
    store.define_class(" plasma  cell ")
    store.define_class("lymphoblast", "blast")
    assert store.define_class("Plasma_Cell") == "plasma cell"
    first, second = counted(store, "p1")[:2]
    store.correct({first: "plasma cell", second: "lymphoblast"}, "ann")
    sample = row(store, "p1")
    assert json.loads(sample.own_classes) == {"plasma cell": 1, "lymphoblast": 1}
    assert (sample.n_counted, sample.n_other, sample.n_blast, sample.screen) == (4, 1, 1, "flagged")
    assert store.corrections().own_class.tolist() == ["plasma cell", "lymphoblast"]
    for name, counts_as in (("Blast", None), ("lymphoblast", None), ("  ", None), ("hairy cell", "dragon")):
        with pytest.raises(InputError):
            store.define_class(name, counts_as)


def test_red_cells_and_platelets_are_corrected_and_counted_again(store):
    red, platelets, before = store.red_cells("fields"), store.platelets("fields"), row(store, "fields")
    store.correct_red_cells(red[:3], "schistocyte", "ann")
    action = store.correct_red_cells(red[3:5], "not_a_cell", "ann")
    store.correct_platelets(platelets[:1], "not_a_cell", "ann")
    assert store.red_cells("fields").query("corrected_by == 'ann'").counted_as.tolist() == ["schistocyte"] * 3
    assert row(store, "fields").n_red_cells == before.n_red_cells - 2
    assert len(store.platelets("fields")) == len(platelets) - 1
    store.undo(action)
    assert row(store, "fields").n_red_cells == before.n_red_cells


def test_a_signed_result_is_kept_and_the_sample_says_when_it_has_changed(store, reprocess):
    confirm_all(store, "p1")
    store.comment("p1", "Left shift.", "ann")
    signature = store.sign("p1", "ann")
    signed = row(store, "p1")
    assert (signed.review_state, signed.signed_by, signed.comment) == ("signed", "ann", "Left shift.")
    assert signed.signed_at.tzinfo is not None

    action = store.correct({counted(store, "p1")[0]: "blast"}, "bo")
    changed = row(store, "p1")
    assert (changed.review_state, changed.last_signed_by) == ("changed", "ann") and pd.isna(changed.signed_by)
    store.undo(action)
    reprocess(store.directory.root, only=["p1"], features="shape")
    assert row(store, "p1").review_state == "signed"

    store.remark({counted(store, "p1")[0]: "Auer rods"}, "bo")
    (kept,) = store.signoffs().itertuples()
    assert (kept.sample, kept.signed_by, kept.screen, kept.n_counted) == ("p1", "ann", signed.screen, 4)
    assert kept.cells.remark.isna().all() and kept.cells.counted.sum() == 4
    with pytest.raises(InputError, match="Only ann"):
        store.undo(signature, "bo")
    store.undo(signature, "ann")
    assert store.signoffs().empty


def test_new_images_change_a_signed_sample(made, analyze, tmp_path):
    folder = shutil.copytree(made / "in" / "p1", tmp_path / "in" / "p1")
    analyze(tmp_path / "in", tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")
    confirm_all(store, "p1")
    store.sign("p1", "ann")
    write_cells(folder, ["segmented_neutrophil"], first_seed=20)
    analyze(tmp_path / "in", tmp_path / "store")
    assert (row(store, "p1").review_state, store.signoffs("p1").n_counted.tolist()) == ("changed", [4])


def test_a_blank_name_and_unknown_things_are_refused_and_store_nothing(store):
    first = counted(store, "p1")[0]
    for labels, who in (({first: "blast"}, " "), ({first: "dragon"}, "ann"), ({"x": "blast"}, "ann"), ({}, "ann")):
        with pytest.raises(InputError):
            store.correct(labels, who)
    with pytest.raises(InputError):
        store.correct_red_cells(store.red_cells("fields")[:0], "normal")
    assert store.history().empty


def test_work_follows_an_image_and_trains_once(store):
    cell = store.cells("p1").query("counted").iloc[0]
    store.correct({cell.cell_id: "blast"}, "ann")
    store.undo(store.correct({cell.cell_id: "monocyte"}, "ann"))
    content = store.images("p1").set_index("image_id").content_hash[cell.image_id]
    p2 = row(store, "p2").sample_id
    assert content in store.images("p2").content_hash.tolist()
    move = {"old_sample_id": cell.sample_id, "old_content_hash": content, "sample_id": p2, "content_hash": content}
    for _ in range(2):
        actions.carry(store.directory, pd.DataFrame([move]))
    assert store.cells("p2").dropna(subset="corrected_by").label.tolist() == ["blast"]
    assert len(actions.ids(store.directory, p2)) == 3


def test_forgetting_an_image_leaves_nothing_of_it_in_any_action(store):
    confirm_all(store, "p1")
    store.sign("p1", "ann")
    sample_id, content = row(store, "p1").sample_id, store.images("p1").content_hash[0]
    actions.forget(store.directory, sample_id, [content])
    work = actions.read(store.directory, [sample_id])
    assert content not in work.drop(columns="crop").to_csv()
    assert work.content_hash.nunique() == 3 and store.signoffs().n_counted.tolist() == [4]


def test_reading_a_sample_opens_no_file_of_another(store, monkeypatch):
    confirm_all(store, "p2")
    opened, get_table = [], StoreDirectory.get_table
    monkeypatch.setattr(StoreDirectory, "get_table", lambda *args: opened.append(args[1]) or get_table(*args))
    other = row(store, "p2").sample_id
    actions._file.cache_clear()
    opened.clear()
    store.correct({counted(store, "p1")[0]: "blast"}, "ann")
    store.samples("p1")
    assert opened and not [name for name in opened if name.startswith(f"work/{other}")]


def test_released_corrections_are_read_and_can_be_undone(tmp_path):
    store = smearflow.open_store(released.unpack(tmp_path))
    blasts = store.corrections().query("label == 'blast'")
    assert store.samples().set_index("sample").n_confirmed_blast.to_dict() == {"p1": 1, "p2": 0}
    assert store.cells().query("counted").corrected_by.notna().all()
    store.undo(blasts.action_id.item(), "ann")
    assert store.samples().n_confirmed_blast.sum() == 0
