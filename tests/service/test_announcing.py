"""What is announced, to whom, and how often."""

from types import SimpleNamespace

import pandas as pd
import pytest
from serving import webhook

from smearflow.errors import InputError, StoreError
from smearflow.service import announcing, notifications
from smearflow.service.verdicts import Verdicts
from smearflow.service.work import Work
from smearflow.storage.directory import open_directory

NAME = "Mrs_Example"


class Results:
    """Stands in for a store whose one sample the test rewrites."""

    def __init__(self, directory):
        self.directory, self.rows, self.revision = directory, [], 0

    def set(self, screen, **others):
        row = {"sample": NAME, "sample_id": "ab12", "screen": screen, "reasons": "Because.", "urgent": False}
        counts = {"n_images": 100, "n_pending": 0, "n_counted": 100, "n_to_review": 0, "blast_pct": 30.0}
        self.rows, self.revision = [row | counts | others], self.revision + 1

    def revisions(self):
        return pd.Series({row["sample_id"]: self.revision for row in self.rows})

    def samples_of(self, _):
        return pd.DataFrame(self.rows)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """`lab.start()` is a start of the service, and `lab.look()` one round of announcements."""
    lab = SimpleNamespace(store=Results(open_directory(tmp_path, create=True)), lines=[], events=[])
    monkeypatch.setattr(announcing, "emit_event", lambda *event, payload: lab.events.append((*event, payload)))
    monkeypatch.setattr("apprise.url.URLBase.throttle", lambda *_, **__: None)

    def start(*other_urls, **options):
        senders = notifications.targets([lab.hook.url, *other_urls])
        lab.notifier = notifications.Notifier(lab.store.directory, senders, lab.lines.append, **options)
        lab.announcer = announcing.Announcer(lab.lines.append, lab.notifier, "http://127.0.0.1:1/")
        lab.verdicts = Verdicts(lab.store)

    def look():
        lab.verdicts.announce(lab.announcer.changed)
        lab.notifier.deliver()
        return [message["title"] for message in lab.hook.messages]

    with webhook() as lab.hook:
        lab.start, lab.look = start, look
        start()
        yield lab


def test_a_flag_is_sent_once_even_across_more_files_and_a_restart(lab):
    lab.store.set("flagged", n_pending=1, n_images=99)
    assert lab.look() == ["smearflow: a sample is flagged"]
    lab.store.set("flagged")
    lab.look()
    lab.start()
    lab.store.set("flagged")
    assert len(lab.look()) == 1
    assert [event[0] for event in lab.events] == ["smearflow.sample.flagged"]
    assert lab.lines == [
        f"{NAME}: flagged; 100 white cells, 30.0% blasts; more files are arriving.",
        f"{NAME}: flagged; 100 white cells, 30.0% blasts. Because.",
    ]


def test_each_change_of_a_flag_is_sent(lab):
    for screen, urgent in [("flagged", False), ("flagged", True), ("not_flagged", False), ("flagged", False)]:
        lab.store.set(screen, urgent=urgent)
        titles = lab.look()
    endings = ["flagged", "urgent", "withdrawn", "flagged"]
    assert [title.split()[-1] for title in titles] == endings


def test_other_samples_get_a_line_once_they_are_complete(lab):
    lab.store.set("inconclusive", n_pending=40)
    lab.look()
    assert not lab.lines
    lab.store.set("not_flagged")
    assert not lab.look()
    assert len(lab.lines) == 1


def test_flags_from_before_the_first_service_are_no_news(lab, tmp_path):
    (tmp_path / "announced.json").unlink()
    lab.store.set("flagged")
    lab.start()
    assert not lab.look()


def test_no_name_leaves_or_is_saved_unless_asked_for(lab, tmp_path):
    lab.store.set("flagged")
    lab.announcer.failed(StoreError(f"{NAME}/1.jpg is locked."))
    assert len(lab.look()) == 2
    assert NAME not in str(lab.hook.messages) + str(lab.events)
    assert "http://127.0.0.1:1/sample/ab12" in lab.hook.messages[1]["message"]
    lab.start(with_names=True)
    lab.store.set("not_flagged")
    lab.verdicts.announce(lab.announcer.changed)
    assert all(NAME not in path.read_text() for path in tmp_path.glob("*.json"))
    lab.look()
    assert NAME in lab.hook.messages[2]["message"]


def test_a_message_waits_for_an_address_that_is_down_and_the_others_get_it_once(lab):
    with webhook() as down:
        down.status = 500
        lab.start(down.url)
        lab.store.set("flagged")
        lab.look()
        lab.look()
        assert lab.notifier.undelivered == 1
        assert sum("Could not deliver" in line for line in lab.lines) == 1
        down.status = 200
        lab.start(down.url)
        assert len(lab.look()) == len(down.messages) == 1


def test_a_mistyped_address_is_refused_without_showing_its_password():
    with pytest.raises(InputError, match="number 1") as refusal:
        notifications.targets(["mialto://me:hunter2@localhost"])
    assert "hunter2" not in str(refusal.value)


def test_a_failure_is_told_once_shows_in_the_health_and_is_tried_again(lab):
    failures = [StoreError("The disk is full.")] * 3

    def ingest():
        if failures:
            raise failures.pop()
        return SimpleNamespace(refused={"p1/a.jpg": "it is cut short."}, remarks=[])

    watcher = SimpleNamespace(error=None, has_news=True, take=None, looked_at=None, waiting=0)
    work = Work(watcher, ingest, lab.verdicts, lab.announcer)
    work.step(0)
    watcher.has_news = False
    work.step(0)
    assert len(failures) == 2  # it does not hammer
    assert work.health()["failure"] == "StoreError"
    for _ in range(3):
        work.step(float("inf"))
    assert work.health()["failure"] is None
    assert lab.lines == ["Failed: The disk is full.", "Refused p1/a.jpg: it is cut short.", "Working again."]
    assert lab.look() == ["smearflow: a run failed"]
    assert [event[0] for event in lab.events] == ["smearflow.run.failed"]
