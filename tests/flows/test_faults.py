"""Which faults refuse an image, which are retried, and which fail the run."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from comparing import counts
from drawing import write_cells

import smearflow
from smearflow.errors import AnalysisError
from smearflow.pipeline import execution, head_start, steps
from smearflow.pipeline.recipe import Recipe
from smearflow.storage import sources
from smearflow.storage.directory import open_directory
from smearflow.tasks import stages, versions


@pytest.fixture
def inbox(tmp_path):
    write_cells(tmp_path / "in" / "a", ["monocyte"] * 4)
    write_cells(tmp_path / "in" / "b", ["blast"] * 3, 4)
    return tmp_path / "in"


def test_a_bug_in_a_stage_fails_the_run_and_refuses_nothing(analyze, inbox, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stages, "measure", lambda *_: 1 / 0)
        with pytest.raises(AnalysisError, match=r"(?s)[ab]/\d\.jpg.*ZeroDivisionError"):
            analyze(inbox, tmp_path / "store")
    samples = smearflow.open_store(tmp_path / "store").samples()
    assert (samples.n_pending.sum(), samples.n_refused.sum(), set(samples.screen)) == (7, 0, {"inconclusive"})
    assert analyze(inbox, tmp_path / "store").analysed == 7


def test_a_bug_that_one_image_meets_does_not_hold_up_the_others(analyze, inbox, tmp_path, monkeypatch):
    segment = stages.segment

    def faulty(source, *arguments):
        return {}["bug"] if source["path"].endswith("1.jpg") else segment(source, *arguments)

    monkeypatch.setattr(stages, "segment", faulty)
    with pytest.raises(AnalysisError, match=r"a/1\.jpg"):
        analyze(inbox, tmp_path / "store")
    assert counts(tmp_path / "store") == {"a": 3, "b": 3}
    assert smearflow.open_store(tmp_path / "store").samples().n_pending.tolist() == [1, 0]
    assert (tmp_path / "store" / "reports" / "index.html").exists()


def test_a_lost_connection_is_not_blamed_on_the_image(analyze, inbox, tmp_path, monkeypatch):
    def dropped(*_):
        with sources.reaching():
            raise ConnectionResetError

    monkeypatch.setattr(sources, "picture_of", dropped)
    with pytest.raises(smearflow.SmearflowError, match="the connection was lost"):
        analyze(inbox, tmp_path / "store")
    assert smearflow.open_store(tmp_path / "store").samples().n_refused.sum() == 0


@pytest.mark.parametrize("stage", versions.Versions._fields)
def test_a_worker_with_another_version_of_any_stage_does_no_work(analyze, inbox, tmp_path, monkeypatch, stage):
    ours = versions.installed("network", "standard")
    of_flow_then_worker = iter([ours, ours._replace(**{stage: "old"})])
    monkeypatch.setattr(versions, "installed", lambda *_: next(of_flow_then_worker))
    with pytest.raises(smearflow.InputError, match=f"another version of the {stage} stage"):
        analyze(inbox, tmp_path / "store")
    assert smearflow.open_store(tmp_path / "store").cells().empty


@pytest.mark.parametrize("fails", [False, True])
def test_the_flow_takes_over_a_begun_batch_and_redoes_one_that_failed(analyze, inbox, tmp_path, monkeypatch, fails):
    def begin(function, batch):
        future = Future()
        if fails:
            future.set_exception(ConnectionResetError())
        else:
            future.set_result(function(batch))
        return future

    read, picture_of = [], sources.picture_of
    monkeypatch.setattr(sources, "picture_of", lambda source: read.append(source["path"]) or picture_of(source))
    directory = open_directory(tmp_path / "store", create=True)
    plan = steps.plan_files.fn(directory, steps.discover.fn([inbox]), Recipe())
    begun = execution.begin(plan, directory.location, SimpleNamespace(threads=1, expect=lambda *_: None, begin=begin))
    assert len(read) == (0 if fails else 7)
    with head_start.handed_over(begun):
        analyze(inbox, tmp_path / "store")
    assert (len(read), counts(tmp_path / "store")) == (7, {"a": 4, "b": 3})
