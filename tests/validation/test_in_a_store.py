"""The screen, the settings, `calibrate` and `validate`, on a store of drawn cells.

A person classifies the healthy cells first, so that the verdicts do not hang on how well the weights read drawings.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drawing import field, single, write_cells
from PIL import Image

import smearflow
from smearflow.flows.validate import validate
from smearflow.images.encode import jpeg
from smearflow.storage import laboratory
from smearflow.validation import healthy

HEALTHY = ["segmented_neutrophil"] * 66 + ["lymphocyte"] * 33 + ["monocyte"] * 6


def cells_with_files(store, sample="p1"):
    cells = store.cells(sample).merge(store.images()[["image_id", "path"]])
    return cells[cells.counted].assign(number=lambda table: table.path.map(lambda path: int(Path(path).stem)))


@pytest.fixture(scope="module")
def made(analyze, tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen")
    analyze(write_cells(folder / "in" / "p1", HEALTHY), folder / "store")
    store = smearflow.open_store(folder / "store")
    cells = cells_with_files(store)
    store.correct({cell.cell_id: HEALTHY[cell.number] for cell in cells.itertuples()})
    shutil.copytree(folder, folder.with_name(f"{folder.name}-kept"))
    return folder


@pytest.fixture
def store(made):
    """The cleared sample, as it was made: in its own place, since the store knows where its files lie."""
    shutil.rmtree(made)
    shutil.copytree(made.with_name(f"{made.name}-kept"), made)
    opened = smearflow.open_store(made / "store")
    assert opened.samples().screen[0] == "not_flagged"
    return opened


def truncated(seed):
    return jpeg(single("blast", seed).rgb)[:2000]


def too_dark(seed):
    return jpeg(np.random.default_rng(seed).integers(0, 3, (360, 360, 3), np.uint8))


@pytest.mark.parametrize(("content", "count"), [(truncated, 1), (too_dark, 6)])
def test_files_that_gave_no_cells_stop_a_clearance(analyze, made, store, content, count):
    for seed in range(count):
        (made / "in" / "p1" / f"extra{seed}.jpg").write_bytes(content(seed))
    analyze(made / "in" / "p1", made / "store")
    sample = store.samples().iloc[0]
    assert (sample.n_counted, sample.screen) == (len(HEALTHY), "inconclusive")
    assert "replace" in sample.reasons.lower()


def test_one_unreviewed_blast_waits_for_a_person_and_the_verdict_follows(analyze, made, store):
    analyze(write_cells(made / "in" / "p1", ["blast"], first_seed=500), made / "store")
    cells = cells_with_files(store)
    assert cells.number[cells.to_review].tolist() == [500]
    assert store.samples()[["screen", "n_to_review"]].iloc[0].tolist() == ["inconclusive", 1]
    for label, expected in (("lymphocyte", "not_flagged"), ("promyelocyte", "flagged"), ("blast", "flagged")):
        store.correct({cells.cell_id[cells.to_review].item(): label})
        sample = store.samples().iloc[0]
        assert (sample.screen, sample.n_to_review, sample.urgent) == (expected, 0, label == "promyelocyte")


@pytest.mark.slow
def test_a_model_taught_that_blasts_are_lymphocytes_does_not_clear_them(inline, analyze, reprocess, made, store):
    write_cells(made / "in" / "p1", ["blast"] * 8, first_seed=500)
    write_cells(made / "in" / "taught", ["blast"] * 12, first_seed=600)
    analyze(made / "in", made / "store")
    suspects = set(store.cells("p1").query("to_review").cell_id)
    assert store.samples("p1").screen.item() == "flagged"
    store.correct(dict.fromkeys(store.cells("taught").cell_id, "lymphocyte"))
    inline(smearflow.train, None, made / "store", name="ourlab")
    reprocess(made / "store", only=["p1"], model="ourlab/1")
    sample = store.samples("p1").iloc[0]
    assert "ourlab" in sample.model
    assert sample.screen != "not_flagged"
    assert set(store.cells("p1").query("to_review").cell_id) >= suspects


def test_the_sheet_and_the_settings_file_set_the_limits(analyze, made, store):
    (made / "sheet.csv").write_text("sample;age;wbc\np1;18 months;21,0")
    analyze(made / "in" / "p1", made / "store", samples=made / "sheet.csv")
    sample = store.samples().iloc[0]
    assert (sample.screen, sample.limits) == ("not_flagged", "1 to 23 months (built-in)")
    assert sample.lymphocyte_abs == pytest.approx(21 * 33 / 105)
    assert abs(sample.analysed_at - pd.Timestamp.now("UTC")) < pd.Timedelta(hours=1)

    (made / "store" / laboratory.FILE).write_text("[[ages]]\nbelow_years = 2\nlimits_abs = {lymphocyte = 4}")
    sample = store.samples().iloc[0]
    assert (sample.screen, sample.limits) == ("flagged", "1 to 23 months (laboratory.toml)")
    assert "6.6 × 10⁹/L" in sample.reasons


@pytest.mark.slow
def test_healthy_samples_set_the_false_call_rate(analyze, made, store, monkeypatch):
    with pytest.raises(smearflow.InputError, match="300 are needed"):
        healthy.calibrate(made / "store", ["p1"])
    monkeypatch.setattr(healthy, "LEAST_CELLS", 100)
    analyze(write_cells(made / "in" / "p1", ["blast"] * 8, first_seed=500), made / "store")
    assert store.samples().screen[0] == "flagged"
    assert healthy.calibrate(made / "store", ["p1"]).suspect_pct[0] > 6
    assert store.samples().screen[0] == pd.read_parquet(made / "store" / "samples.parquet").screen[0] == "inconclusive"
    healthy.calibrate(made / "store", [])
    assert store.samples().screen[0] == "flagged"
    store.correct({store.cells().query("to_review").cell_id.iloc[0]: "blast"})
    with pytest.raises(smearflow.InputError, match="confirmed a blast"):
        healthy.calibrate(made / "store", ["p1"])


@pytest.mark.slow
def test_validate_writes_a_report_and_logs_it(inline, made, store, tmp_path):
    from smearflow.tracking.runs import Tracker

    store = smearflow.open_store(shutil.copytree(made / "store", tmp_path / "store"))  # MLflow caches by path
    store.correct(dict.fromkeys(store.cells().query("label == 'lymphocyte'").cell_id[:21], "eosinophil"))
    (tmp_path / "manual.csv").write_text("sample,neut,lymph,mono,eos,blasts,nrbc\nP1,66,33,6,0,0,9\np9,1,1,1,1,1,1")
    study = inline(validate, tmp_path / "manual.csv", tmp_path / "store")
    figures = json.loads(json.dumps(study.as_json(), allow_nan=False))
    assert (figures["eosinophil"]["bias"], figures["eosinophil"]["pearson_r"]) == (pytest.approx(20), None)
    assert figures["eosinophil"]["before_review"]["bias"] < 10
    assert figures["unmatched"] == ["p9"]

    report, link = Path(study.report), f"../reports/{store.samples().sample_id[0]}.html"
    assert link in report.read_text("utf-8")
    assert (report.parent / link).is_file()
    client = Tracker(str(tmp_path / "store")).client
    (run,) = client.search_runs([client.get_experiment_by_name("validate").experiment_id])
    assert run.data.metrics["eosinophil_bias"] == pytest.approx(20)
    assert "report.html" in {artefact.path for artefact in client.list_artifacts(run.info.run_id)}


@pytest.mark.slow
def test_an_image_that_hides_no_cell_is_no_missing_evidence(analyze, made, store):
    for seed in range(4):
        Image.fromarray(field(seed=seed).rgb).save(made / "in" / "p1" / f"{900 + seed}.png")
    analyze(made / "in" / "p1", made / "store")
    assert store.samples()[["n_images", "screen"]].iloc[0].tolist() == [len(HEALTHY) + 4, "not_flagged"]
