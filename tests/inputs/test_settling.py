"""Which of an inbox's files must wait, on a clock that the tests turn."""

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from smearflow.inputs import settling
from smearflow.inputs.settling import Arrivals


def waiting(arrivals, sizes, now):
    files = pd.DataFrame({"path": pd.Series(list(sizes), dtype="str"), "size": pd.Series(sizes.values(), dtype=int)})
    return set(files.path[arrivals.waiting(files, now)])


def test_a_growing_file_waits_however_long_it_takes():
    arrivals = Arrivals(6)
    assert all(waiting(arrivals, {"p1/slide.svs": second}, second) for second in range(100))
    assert not waiting(arrivals, {"p1/slide.svs": 99}, 105)


def test_one_busy_folder_does_not_hold_up_another():
    arrivals, sizes = Arrivals(6), {"p1/a.jpg": 1}
    for second in range(8):
        sizes[f"p2/{second}.jpg"] = 1
        still = waiting(arrivals, sizes, second)
    assert still
    assert all(path.startswith("p2/") for path in still)


def test_a_camera_that_takes_ten_seconds_a_picture_is_waited_for():
    arrivals, sizes = Arrivals(6), {}
    for number in range(3):
        sizes[f"p1/{number}.jpg"] = 1
        waiting(arrivals, sizes, 10 * number)
    assert waiting(arrivals, sizes, 35) == {"p1/2.jpg"}
    assert not waiting(arrivals, sizes, 46)


def test_a_later_delivery_is_not_slowed_by_the_pause_before_it():
    arrivals = Arrivals(6)
    for now, sizes in [(0, {"p1/a.jpg": 1}), (7, {"p1/a.jpg": 1}), (500, {"p1/a.jpg": 1, "p1/b.jpg": 1})]:
        waiting(arrivals, sizes, now)
    assert not waiting(arrivals, sizes, 507)


def test_a_sample_still_waits_when_its_newest_file_was_a_temporary_one():
    arrivals = Arrivals(6)
    waiting(arrivals, {"p1/a.jpg": 1, "p1/b.jpg.part": 1}, 0)
    assert waiting(arrivals, {"p1/a.jpg": 1}, 2) == {"p1/a.jpg"}


def test_a_shared_folder_that_is_never_quiet_still_releases_its_older_samples():
    arrivals, sizes = Arrivals(6, shared_folders=True), {"in/p1_0.jpg": 1}
    for second in range(8):
        sizes[f"in/p2_{second}.jpg"] = 1
        still = waiting(arrivals, sizes, second)
    assert "in/p1_0.jpg" not in still


@given(
    st.booleans(),
    st.lists(st.tuples(st.floats(0, 8), st.sampled_from("ab"), st.none() | st.integers(0, 3)), min_size=1, max_size=12),
)
def test_a_sample_has_a_waiting_file_until_it_has_been_quiet_and_none_in_the_end(shared_folders, history):
    arrivals, sizes, changed_at, now = Arrivals(6, shared_folders=shared_folders), {}, {}, 0
    for pause_s, sample, number in history:
        now += pause_s
        if number is not None:
            path = f"in/{sample}_{number}.jpg" if shared_folders else f"in/{sample}/{number}.jpg"
            sizes[path], changed_at[sample] = sizes.get(path, 0) + 1, now
        held = {path[3] for path in waiting(arrivals, sizes, now)}
        assert held >= {sample for sample, moment in changed_at.items() if now - moment < 6}
    assert not waiting(arrivals, sizes, now + 76)


def test_without_a_watcher_what_changes_between_two_looks_waits(tmp_path, monkeypatch):
    for name in ("done.jpg", "growing.jpg"):
        (tmp_path / name).write_bytes(b"1")

    def copy_on(_):
        (tmp_path / "growing.jpg").write_bytes(b"12")
        (tmp_path / "new.jpg").write_bytes(b"1")

    monkeypatch.setattr(settling.time, "sleep", copy_on)
    assert settling.look(tmp_path, 10).waiting.tolist() == [False, True, True]
