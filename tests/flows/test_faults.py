"""Which faults refuse an image, which are retried, and which fail the run."""

import pytest
from comparing import counts
from drawing import write_cells

import smearflow
from smearflow.errors import AnalysisError
from smearflow.storage import sources
from smearflow.tasks import stages, versions


@pytest.fixture
def inbox(tmp_path):
    write_cells(tmp_path / "in" / "a", ["monocyte"] * 4)
    write_cells(tmp_path / "in" / "b", ["blast"] * 3, 4)
    return tmp_path / "in"


def test_a_bug_in_a_stage_fails_the_run_and_refuses_nothing(analyze, inbox, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stages, "measure", lambda *_: 1 / 0)
        with pytest.raises(AnalysisError, match=r"(?s)a/0\.jpg.*ZeroDivisionError"):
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
