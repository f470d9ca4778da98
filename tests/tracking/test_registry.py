# ruff: noqa: F401, F811
import base64
import json
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import httpx
import mlflow.pyfunc
import numpy as np
import pandas as pd
import psutil
import pytest
import released
from learning import TYPES, labels, new_store, without_pictures
from sklearn.linear_model import LogisticRegression

import smearflow
from smearflow.classification.model import Model
from smearflow.experiments.promotion import promote
from smearflow.networks import shipped
from smearflow.runtime import processes
from smearflow.storage import refitting
from smearflow.storage.directory import open_directory
from smearflow.tracking import forgetting, registry
from smearflow.tracking.runs import Tracker

pytestmark = pytest.mark.usefixtures("without_pictures")


@pytest.fixture(scope="module")
def table(labels):
    paths = sorted(labels.glob("*/*/*.jpg"))
    rows = pd.DataFrame([(str(path), *path.parts[-3:-1]) for path in paths], columns=["path", "label", "sample"])
    return rows.assign(split=np.where(rows["sample"] == "p2", "test", "train"))


@pytest.fixture(scope="module")
def store(inline, new_store, table):
    """Holds ourlab/1, the champion."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("smearflow.evaluation.plots.draw_all", lambda *_: None)
        location = new_store()
        assert inline(smearflow.train, table, location, name="ourlab").champion
    return location


def version(store, address):
    return int(registry.Registry(str(store)).resolve(address).version)


def test_only_a_version_that_does_no_worse_becomes_champion_unless_it_is_promoted(inline, table, store):
    swapped = table.assign(label=table.label.replace({"blast": "monocyte", "monocyte": "blast"}))
    worse = inline(smearflow.train, swapped, store, name="ourlab")
    assert (worse.registered, worse.champion) == ("ourlab/2", False)
    assert "against 100.0% on their 3 blasts" in worse.remarks[-1]
    assert [version(store, name) for name in ("ourlab", "models:/ourlab@champion", "models:/ourlab/2")] == [1, 1, 2]
    for _ in range(2):
        assert promote("ourlab/2", store) == "ourlab/2"
    Tracker(str(store)).client.set_registered_model_alias("ourlab", "old", 1)
    assert (version(store, "ourlab"), version(store, "ourlab@old")) == (2, 1)
    promote("ourlab@old", store)
    # With no test cells of its own, it meets those of the champion.
    again = inline(smearflow.train, table[table.split == "train"], store, name="ourlab")
    assert again.champion
    assert "9 earlier test cells" in again.remarks[-1]
    assert (
        "neither has learnt from"
        in inline(smearflow.train, table[table.split == "train"], store, name="ourlab").remarks[-1]
    )
    for wrong, cause in (("ourlab", "which version"), ("ourlab/9", "Choose among ourlab/1"), ("a/b", "names no model")):
        with pytest.raises(smearflow.InputError, match=cause):
            promote(wrong, store)


def test_a_first_version_that_is_worse_than_the_built_in_model_is_not_used_by_its_name(inline, table, store):
    poor = {"features": "nucleus_orientation_deg", "estimator": "logistic"}
    assert not inline(smearflow.train, table, store, "texture-svm", "poor", "network", poor).champion
    with pytest.raises(smearflow.InputError, match="promote poor/1"):
        registry.fetch(str(store), "poor")


def test_mlflow_loads_the_champion_of_a_moved_store_and_gives_the_cells_of_files(store, labels, tmp_path, monkeypatch):
    moved = shutil.copytree(store, tmp_path / "a b" / "moved")
    tracker = Tracker(str(moved))
    assert tracker.client.get_model_version("ourlab", 1).source.startswith(moved.as_uri())
    monkeypatch.chdir(moved.parent)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///moved/mlflow.db")
    assert Tracker("moved").is_in_store
    monkeypatch.setattr(sys, "path", list(sys.path))
    model = mlflow.pyfunc.load_model("models:/ourlab@champion")
    paths = [labels / label / "p2" / "6.jpg" for label in TYPES]
    cells = model.predict(pd.DataFrame({"image": [path.read_bytes() for path in paths]}))
    direct = smearflow.analyze_image(paths[1], model="ourlab", store=moved).cells
    pd.testing.assert_frame_equal(cells[cells.image == 1].drop(columns="image").reset_index(drop=True), direct)
    assert list(cells) == model.metadata.get_output_schema().input_names() == ["image", *direct]
    with pytest.raises(mlflow.MlflowException, match="row 0"):
        model.predict(pd.DataFrame({"image": [b"no picture"]}))


def test_a_model_keeps_its_answers_when_the_built_in_classifier_changes(store, labels, tmp_path, monkeypatch):
    from smearflow.analysis import api, classifying
    from smearflow.images import read

    files, picture = registry.fetch(str(store), "ourlab/1"), read.load(labels / "monocyte" / "p2" / "6.jpg")
    before = api.analyze_picture(picture, model=Model.from_files(files)).cells
    (other := tmp_path / "classifier.onnx").write_bytes(b"later weights")
    classify = classifying.classify_crops
    monkeypatch.setattr(
        classifying, "classify_crops", lambda crops: replace(old := classify(crops), embeddings=-old.embeddings)
    )
    monkeypatch.setattr(shipped, "CLASSIFIER", other)
    after = api.analyze_picture(picture, model=Model.from_files(files)).cells
    assert after.custom_confidence.tolist() == pytest.approx(before.custom_confidence.tolist())


def test_a_deleted_experiment_does_not_stop_training(inline, table, store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy")
    tracker = Tracker(str(copy))
    tracker.client.delete_experiment(tracker.experiment_id("train"))
    assert inline(smearflow.train, table, copy).figures["cells"] == 9
    assert len(tracker.client.search_runs([tracker.experiment_id("train")])) == 1
    assert tracker.runs_page().startswith(f"#/experiments/{tracker.experiment_id('train')}/runs")
    assert registry.fetch(str(copy), "ourlab")


def test_forgetting_a_patient_deletes_the_artefacts_that_name_them(store, tmp_path):
    directory = open_directory(shutil.copytree(store, tmp_path / "copy"))
    model = registry.load(directory.location, "ourlab/1")
    assert "ourlab/1" in forgetting.models_that_learnt_from(directory, sorted(model.trained_on)[:1])
    assert "ourlab/1" not in forgetting.models_that_learnt_from(directory, [model.held_out[0]["content_hash"]])
    forgetting.forget(directory, ["0" * 64], ["someone else"])
    assert any("p2" in file.read_text() for file in directory.root.rglob("per_patient.csv"))
    forgetting.forget(directory, [], ["P2"])
    assert not any("p2" in file.read_text() for file in directory.root.rglob("per_patient.csv"))


def test_released_models_get_champions_and_are_refitted_from_what_the_store_kept(inline, labels, tmp_path):
    store = released.unpack(tmp_path)
    assert (version(store, "ourlab"), version(store, "corrected")) == (2, 1)
    for name, examples in (("ourlab", 8), ("corrected", 8)):
        assert len(registry.load(str(store), name).estimator.examples_) == examples
        result = smearflow.analyze_image(labels / "monocyte" / "p0" / "0.jpg", model=name, store=store)
        assert result.cells.query("counted").custom_label.tolist() == ["monocyte"]
    assert registry.fetch(str(store), "ourlab") == registry.fetch(str(store), "ourlab/2")  # refitted only once
    assert inline(smearflow.train, labels, store, name="ourlab").registered == "ourlab/3"
    forgetting.forget(open_directory(store), [], ["A1"])
    assert not any("A1" in file.read_text() for file in store.rglob("per_patient.csv"))


def test_the_labels_of_a_released_model_are_recovered_even_where_it_misclassifies_them():
    from types import SimpleNamespace

    rng = np.random.default_rng(0)
    examples, truth = rng.normal(size=(90, 256)) / 16 + 0.2, rng.choice(list("abc"), 90)
    head = LogisticRegression(alpha=10, tol=1e-8, max_iter=1000).fit(examples, truth)
    head.C = 0.1
    assert head.score(examples, truth) < 0.9
    assert refitting.labels_learnt(SimpleNamespace(head_=head, examples_=examples)).tolist() == truth.tolist()


@pytest.mark.slow
def test_mlflow_serves_the_champion_with_the_code_and_networks_that_it_carries(store, labels, tmp_path):
    port, tracker = processes.free_port(), Tracker(str(store))
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {
        "MLFLOW_TRACKING_URI": tracker.uri,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]]),
    }
    line = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "models:/ourlab@champion", "--env-manager=local"]
    server = psutil.Popen([*line, "--host=127.0.0.1", f"--port={port}"], env=env, cwd=tmp_path)
    try:
        while server.poll() is None and not processes.answers(f"http://127.0.0.1:{port}/ping"):
            time.sleep(0.5)
        image = base64.b64encode((labels / "blast" / "p2" / "6.jpg").read_bytes()).decode()
        url = f"http://127.0.0.1:{port}/invocations"
        answer = httpx.post(url, json={"dataframe_records": [{"image": image}]}, timeout=120, trust_env=False)
        assert [cell["custom_label"] for cell in answer.json()["predictions"] if cell["counted"]] == ["blast"]
        folder = next(store.glob("mlflow-artifacts/*/artifacts/model"))
        example = (folder / "serving_input_example.json").read_text()
        assert httpx.post(url, json=json.loads(example), timeout=120, trust_env=False).json()["predictions"]
        assert "onnxruntime==" in (folder / "requirements.txt").read_text()
    finally:
        started = [*server.children(recursive=True), server]
        for process in started:
            process.kill()
        psutil.wait_procs(started)
