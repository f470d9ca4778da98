"""The watcher, and ingestion of samples that are still arriving."""

from datetime import datetime

import pytest
from drawing import write_cells
from serving import until
from typer.testing import CliRunner

import smearflow
from smearflow.cli import app
from smearflow.errors import InputError
from smearflow.flows.analyze import ingest
from smearflow.inputs import discovery, settling
from smearflow.runtime.watcher import InboxWatcher, next_look
from smearflow.service import servers
from smearflow.storage.directory import open_directory

NEVER = "0 0 29 2 *"


def watcher_of(folder, cron=NEVER):
    return InboxWatcher(settling.Inbox(folder, settling.Arrivals(settle_s=0)).look, cron)


def test_an_arriving_file_is_news_once(tmp_path):
    watcher = watcher_of(tmp_path)
    with watcher.watching(str(tmp_path), "elsewhere"):
        assert watcher.take().empty
        assert not watcher.has_news
        until(lambda: (tmp_path / "a.jpg").write_bytes(b"1") and watcher.has_news)
    assert len(watcher.take()) == 1
    assert not watcher.has_news


def test_an_inbox_that_sends_no_events_is_looked_at_on_the_schedule(tmp_path):
    watcher = watcher_of(tmp_path, cron="* * * * * *")
    with watcher.watching("s3://sends/no/events", "elsewhere"):
        until(lambda: watcher.has_news)
        watcher.take()
        (tmp_path / "a.jpg").write_bytes(b"1")
        assert until(lambda: watcher.has_news)


def test_an_inbox_that_is_gone_is_an_error_until_it_is_back(tmp_path, monkeypatch):
    monkeypatch.setattr("smearflow.runtime.watcher._AFTER_ERROR_S", 0.1)
    watcher = watcher_of(tmp_path / "share")
    with watcher.watching(str(tmp_path / "share"), "elsewhere"):
        assert "no file or folder" in str(until(lambda: watcher.error))
        (tmp_path / "share").mkdir()
        assert until(lambda: watcher.error is None)


@pytest.mark.parametrize("cron", ["0 2 * *", "61 * * * *", "nightly", "0 0 30 2 *"])
def test_a_wrong_schedule_is_refused(cron):
    with pytest.raises(InputError, match="no cron expression"):
        next_look(cron, datetime.now())


def test_a_sample_is_incomplete_from_its_first_file_until_it_has_settled_and_again_when_more_come(inline, tmp_path):
    arrivals = settling.Arrivals(6)

    def ingest_at(now):
        files = discovery.find([tmp_path / "in"])
        with settling.watched(lambda: files.assign(waiting=arrivals.waiting(files, now))):
            analysed = inline(ingest, tmp_path / "in", tmp_path / "store").analysed
        sample = smearflow.open_store(tmp_path / "store").samples().squeeze()
        return analysed, sample.n_images, sample.n_pending

    write_cells(tmp_path / "in" / "p1", ["lymphocyte"] * 3)
    assert [ingest_at(now) for now in (0, 2, 7)] == [(0, 0, 3), (2, 2, 1), (1, 3, 0)]
    arrivals = settling.Arrivals(6)  # a restart
    assert ingest_at(50) == (0, 3, 0)
    write_cells(tmp_path / "in" / "p1", ["lymphocyte"] * 2, first_seed=3)
    assert [ingest_at(now) for now in (100, 107)] == [(0, 3, 2), (2, 5, 0)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        pytest.param(["--model=ourlabb"], "ourlabb", marks=pytest.mark.slow),  # makes an MLflow database
        (["--features=shpae"], "shpae"),
        (["--samples=no-sheet.csv"], "no-sheet.csv"),
        (["--cron=nightly"], "no cron expression"),
        (["--notify=nowhere"], "--notify"),
        (["--notify-names"], "needs an address"),
        (["--watch=no-inbox"], "no-inbox"),
    ],
)
def test_a_mistyped_option_stops_serve_before_it_starts(tmp_path, monkeypatch, options, cause):
    monkeypatch.setattr(servers, "sole_service", None)
    done = CliRunner().invoke(app, ["serve", f"--store={tmp_path / 'store'}", f"--watch={tmp_path}", *options])
    assert isinstance(done.exception, InputError)
    assert cause in str(done.exception)


def test_a_second_service_is_refused_and_leaves_the_first_ones_address(tmp_path):
    directory = open_directory(tmp_path, create=True)
    directory.put("server.json", b"first")
    with servers.sole_service(directory):
        done = CliRunner().invoke(app, ["serve"], env={"SMEARFLOW_STORE": str(tmp_path)})
    assert "already running" in str(done.exception)
    assert (tmp_path / "server.json").read_bytes() == b"first"
