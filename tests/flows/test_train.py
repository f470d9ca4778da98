# ruff: noqa: F401, F811
import json
import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import fsspec
import numpy as np
import pandas as pd
import pytest
import skops.io
from comparing import batch_files
from drawing import field, single, write_cells
from learning import TYPES, labels, new_store, without_pictures

import smearflow
from smearflow.analysis import custom
from smearflow.classification import crops, methods
from smearflow.classification.model import Model, own_types
from smearflow.experiments import definition
from smearflow.images import read
from smearflow.images.encode import jpeg
from smearflow.storage import cells as cell_tables
from smearflow.tracking import registry
from smearflow.tracking.runs import Tracker

PICTURES = {"confusion_matrix.png", "roc_curves.png", "pca.png", "leading_features.png", "worst_mistakes.png"}
needs_torch = pytest.mark.skipif(not find_spec("timm"), reason="needs the `train` extra")


@pytest.fixture(scope="module")
def store(new_store):
    return new_store()


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_cells(tmp_path_factory.mktemp("unseen"), TYPES, 20)


def classified(store, sample):
    return smearflow.open_store(store).cells(sample.name)


def test_a_run_logs_figures_and_pictures_and_a_new_model_segments_nothing(
    inline, analyze, reprocess, labels, store, unseen
):
    analyze([labels / "blast", unseen], store)
    score = inline(smearflow.train, labels, store, name="ourlab")
    assert (score.figures["accuracy"], score.figures["patients"], score.protocol) == (1, 3, "3-fold cross-validation")
    assert score.remarks[0].startswith("There is no gain")
    client = Tracker(str(store)).client
    (run,) = client.search_runs([client.get_experiment_by_name("train").experiment_id])
    assert {"kappa", "auc", "accuracy_low", "sensitivity_blast", "specificity_blast", "f1_monocyte"} < set(
        run.data.metrics
    )
    assert run.data.params["data_digest"]
    assert "selector" not in run.data.params
    assert [json.loads(used.dataset.profile)["num_rows"] for used in run.inputs.dataset_inputs] == [27, 27]
    assert "screen.json" in registry.fetch(str(store), "ourlab")
    assert {artefact.path for artefact in client.list_artifacts(run.info.run_id)} > PICTURES
    assert not list(store.rglob("*.pkl"))
    assert len(smearflow.open_store(store).images()) == 12  # training images are no patient's sample
    before = batch_files(store)
    reprocess(store, only=[unseen.name], model="ourlab")
    assert {table for table, names in batch_files(store).items() if names != before[table]} == {"types", "embeddings"}
    assert classified(store, unseen).custom_label.tolist() == list(TYPES)
    assert "trained on every one" in inline(smearflow.evaluate, labels, store, "ourlab").remarks[0]
    assert batch_files(store)["outlines"] == before["outlines"]


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        pytest.param("cascade", {}, marks=pytest.mark.slow),
        pytest.param("texture-svm", {}, marks=pytest.mark.slow),
        pytest.param("selected-svm", {"select": "10"}, marks=pytest.mark.slow),
        ("texture-svm", {"estimator": "forest", "segmenter": "network", "features": "embedding,cell_area_um2"}),
        pytest.param("fine-tune", {"backbones": "plain", "epochs": 15}, marks=[needs_torch, pytest.mark.slow]),
    ],
)
def test_each_method_learns_is_stored_and_is_applied(
    inline, analyze, labels, store, unseen, without_pictures, method, settings
):
    score = inline(smearflow.train, labels, store, method, "paper", settings=settings, folds=2)
    assert score.figures["accuracy"] > 0.7
    analyze(unseen, store, model=score.registered)
    assert (classified(store, unseen).label == list(TYPES)).sum() >= 2


@needs_torch
@pytest.mark.slow
def test_a_model_of_whole_images_gets_its_own_column(inline, analyze, labels, store, unseen, without_pictures):
    score = inline(smearflow.train, labels, store, "transfer-svm", "whole", settings={"backbones": "resnet18.a1_in1k"})
    assert "classifies whole images" in score.remarks[-1]
    analyze(unseen, store, model="whole")
    assert smearflow.open_store(store).images().set_index("sample").custom_label[unseen.name].tolist() == list(TYPES)


def test_a_model_without_blasts_never_silences_the_screen(
    inline, analyze, labels, store, unseen, without_pictures, tmp_path
):
    for label in TYPES[1:]:
        shutil.copytree(labels / label, tmp_path / label)
    assert "no blast class" in inline(smearflow.train, tmp_path, store, "texture-svm", "partial").remarks[-1]
    analyze(unseen, store, model="partial/1")
    assert classified(store, unseen).label[0] == "blast" != classified(store, unseen).custom_label[0]
    inline(smearflow.train, tmp_path, store, name="normal")
    analyze(unseen, store, model="normal")
    assert classified(store, unseen).label.tolist() == list(TYPES)


def test_types_that_a_model_has_no_class_for_stay_in_the_count(
    inline, analyze, labels, store, unseen, without_pictures, tmp_path
):
    for label in TYPES[:2]:
        shutil.copytree(labels / label, tmp_path / label)
    inline(smearflow.train, tmp_path, store, "texture-svm", "two", "network", {"features": "nucleus_to_cell_ratio"})
    analyze(write_cells(tmp_path / "p9", ["eosinophil"]), store, model="two/1")
    assert classified(store, tmp_path / "p9")[["label", "custom_label"]].iloc[0].tolist() == [
        "eosinophil",
        "segmented_neutrophil",
    ]


def test_corrections_train_a_model_that_survives_moving_the_store(
    inline, analyze, reprocess, new_store, tmp_path, without_pictures
):
    new_store().rename(tmp_path / "store")
    analyze(write_cells(tmp_path / "p1", ["monocyte"] * 12), tmp_path / "store")
    with pytest.raises(smearflow.InputError, match="first correct some cells"):
        inline(smearflow.train, None, tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")
    ids = store.cells().query("counted").cell_id.tolist()
    store.correct(dict.fromkeys(ids[:10], "reactive_lymphocyte") | {ids[10]: "basophil"})
    score = inline(smearflow.train, None, tmp_path / "store", name="ourlab")
    assert (score.registered, score.champion) == ("ourlab/1", True)
    assert "basophil: too small to split, with one example, so left out." in score.remarks
    moved = (tmp_path / "store").rename(tmp_path / "moved")
    reprocess(moved, model="ourlab")
    client = Tracker(str(moved)).client
    assert "per_class.csv" in {
        file.path for file in client.list_artifacts(client.get_model_version("ourlab", 1).run_id)
    }
    assert set(smearflow.open_store(moved).cells().query("counted").model_label) == {"reactive_lymphocyte"}
    with pytest.raises(smearflow.InputError, match=r"no model 'other'\. There are builtin, ourlab"):
        reprocess(moved, model="other")


def test_compare_makes_a_parent_run_with_children(inline, labels, store, tmp_path, without_pictures):
    (tmp_path / "trial.yaml").write_text(
        f"labels: {labels.name}\nclasses: {{normal: [monocyte, segmented_neutrophil], blast: [blast]}}\nfolds: 3\n"
        "runs:\n- {name: shape, method: texture-svm, features: [nucleus_shape]}\n- {method: adapt}\n"
    )
    ranking = inline(smearflow.compare, tmp_path / "trial.yaml", store, labels.parent)
    assert ranking[["run", "cells"]].to_numpy().tolist() == [["shape", 27], ["adapt", 27]]
    client = Tracker(str(store)).client
    runs = client.search_runs([client.get_experiment_by_name("trial").experiment_id])
    assert sorted(run.info.run_name for run in runs if "mlflow.parentRunId" in run.data.tags) == ["adapt", "shape"]


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "mlflow").glob("*.yaml")), ids=lambda path: path.stem
)
def test_the_shipped_experiments_are_valid(data, path):
    assert all(trial.labels.label.nunique() > 1 for trial in definition.read(path, data)[1])


def test_a_model_file_with_a_foreign_type_is_refused():
    with pytest.raises(smearflow.InputError, match="does not trust"):
        own_types(skops.io.dumps(shutil.rmtree))


def test_compare_exits_with_1_if_a_file_was_refused(inline, labels, store, tmp_path, without_pictures, monkeypatch):
    from contextlib import nullcontext
    from functools import partial

    from typer import Exit

    from smearflow.cli import learning
    from smearflow.cli.terminal import Terminal

    shutil.copytree(labels, tmp_path / "labels")
    (cut := tmp_path / "labels" / "blast" / "p0" / "0.jpg").write_bytes(cut.read_bytes()[:2000])
    (tmp_path / "cut.yaml").write_text("labels: labels\nruns: [{method: builtin}]")
    monkeypatch.setattr("smearflow.cli.running.started", lambda *_: nullcontext((Terminal(), None)))
    monkeypatch.setattr("smearflow.flows.compare.compare", partial(inline, smearflow.compare))
    with pytest.raises(Exit) as ended:
        learning.compare(tmp_path / "cut.yaml", str(store))
    assert ended.value.exit_code == 1


def test_boxes_in_a_data_frame_name_cells_and_evaluating_nothing_is_an_error(inline, tmp_path):
    (image := tmp_path / "field.jpg").write_bytes(jpeg(field(*TYPES).rgb))
    found = smearflow.analyze_image(image).cells
    boxes = pd.DataFrame({"xmin": found.x - 70, "ymin": found.y - 50, "xmax": found.x + 60, "ymax": found.y + 80})
    boxes = boxes.assign(path=str(image), label=found.label)
    assert inline(smearflow.evaluate, boxes).figures["accuracy"] == 1
    with pytest.raises(smearflow.InputError, match="None of the 1 labels speaks of a cell"):
        inline(smearflow.evaluate, boxes[:1].assign(xmin=0, ymin=0, xmax=4, ymax=4))
    with pytest.raises(smearflow.InputError, match="has none of the classes sick"):
        inline(smearflow.evaluate, boxes.assign(label="sick"))


def test_one_picture_under_two_labels_is_left_out_and_named(inline, labels, store, tmp_path, without_pictures):
    shutil.copytree(labels, tmp_path / "labels")
    shutil.copy(labels / "blast" / "p0" / "0.jpg", tmp_path / "labels" / "monocyte" / "p0" / "copy.jpg")
    score = inline(smearflow.train, tmp_path / "labels", store)
    assert score.figures["cells"] == 26
    assert any("0.jpg is blast" in remark and "copy.jpg is monocyte" in remark for remark in score.remarks)


def test_fine_tune_is_applied_to_the_crops_that_it_is_trained_on(analyze, new_store, tmp_path):
    (tmp_path / "p1").mkdir()
    (image := tmp_path / "p1" / "edge.jpg").write_bytes(jpeg(single("monocyte").rgb[100:, 100:]))
    analyze(image.parent, store := new_store())
    stored = cell_tables.table_with_ids(smearflow.open_store(store).snapshot(), "outlines", ["cell", "crop"]).crop
    result, rgb = smearflow.analyze_image(image), read.load(image).rgb
    analysed = custom.AnalysedImage(
        rgb, result.cell_mask, result.nucleus_mask, 1 / result.pixel_size_um, "network", None, None
    )
    applied = custom.model_inputs(Model(methods.method("fine-tune", {"segmenter": "network"}), None), analysed).crop
    assert np.abs(crops.decoded(stored)[0, :10].astype(int) - 225).max() < 5  # the crop does reach past the edge
    assert np.abs(crops.decoded(applied).astype(int) - crops.decoded(stored)).mean() < 2


def test_a_users_estimator_is_trained_stored_and_applied(
    inline, labels, store, unseen, tmp_path, without_pictures, monkeypatch
):
    (tmp_path / "our_estimators.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\nclass Bayes(GaussianNB): pass\ndef make(): return Bayes()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    settings = {"estimator": "our_estimators:make", "features": "embedding", "segmenter": "network"}
    score = inline(smearflow.train, labels, store, "texture-svm", "bayes", settings=settings)
    assert type(registry.load(str(store), score.registered).estimator[-1]).__name__ == "Bayes"
    assert (
        smearflow.analyze_image(unseen / "20.jpg", model=score.registered, store=store).cells.custom_label[0] in TYPES
    )
    assert list(store.rglob("code/our_estimators.py"))


@pytest.fixture
def s3():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", urlsplit(os.environ["AWS_ENDPOINT_URL"]).port, verbose=False)
    server.start()
    files = fsspec.filesystem("s3", use_listings_cache=False)
    files.mkdirs("learning", exist_ok=True)
    yield files
    server.stop()


@pytest.mark.slow
def test_corrections_of_images_on_s3_train_a_published_method(inline, analyze, new_store, labels, s3, without_pictures):
    for label in TYPES[:2]:
        for patient in range(2):
            s3.put(f"{labels / label}/p{patient}/", f"learning/in/p{patient}/{label}/", recursive=True)
    analyze("s3://learning/in", location := new_store())
    store = smearflow.open_store(location)
    cells = store.cells().query("counted").merge(store.images()[["image_id", "path"]])
    store.correct(dict(zip(cells.cell_id, cells.path.str.split("/").str[-2], strict=True)))
    assert inline(smearflow.train, None, location, "texture-svm", segmenter="network").figures["cells"] == 12
