import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import skops.io
from comparing import batch_files
from drawing import write_cells

import smearflow
from smearflow.classification.model import own_types
from smearflow.experiments import definition
from smearflow.tracking.runs import Tracker

TYPES = ("blast", "segmented_neutrophil", "monocyte")
PICTURES = {"confusion_matrix.png", "roc_curves.png", "pca.png", "leading_features.png", "worst_mistakes.png"}
needs_torch = pytest.mark.skipif(not find_spec("timm"), reason="needs the `train` extra")


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    for label in TYPES:
        for patient in range(3):
            write_cells(folder / label / f"p{patient}", [label] * 3, 3 * patient)
    return folder


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_cells(tmp_path_factory.mktemp("unseen"), TYPES, 20)


@pytest.fixture
def without_pictures(monkeypatch):
    monkeypatch.setattr("smearflow.evaluation.plots.draw_all", lambda *_: None)


def typed(store, sample):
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
    assert {artefact.path for artefact in client.list_artifacts(run.info.run_id)} > PICTURES
    assert not list(store.rglob("*.pkl"))
    assert len(smearflow.open_store(store).images()) == 12  # training images are no patient's sample
    before = batch_files(store)
    reprocess(store, only=[unseen.name], model="ourlab")
    assert {table for table, names in batch_files(store).items() if names != before[table]} == {"types", "embeddings"}
    assert typed(store, unseen).custom_label.tolist() == list(TYPES)
    assert "trained on every one" in inline(smearflow.evaluate, labels, store, "ourlab").remarks[0]
    assert batch_files(store)["outlines"] == before["outlines"]


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("cascade", {}),
        ("texture-svm", {}),
        ("selected-svm", {"select": "10"}),
        ("texture-svm", {"estimator": "forest", "segmenter": "network"}),
        pytest.param("fine-tune", {"backbones": "plain", "epochs": 15}, marks=[needs_torch, pytest.mark.slow]),
    ],
)
def test_each_method_learns_is_stored_and_is_applied(
    inline, analyze, labels, store, unseen, without_pictures, method, settings
):
    assert inline(smearflow.train, labels, store, method, "paper", settings=settings, folds=2).figures["accuracy"] > 0.7
    analyze(unseen, store, model="paper")
    assert (typed(store, unseen).label == list(TYPES)).sum() >= 2


@needs_torch
@pytest.mark.slow
def test_a_model_of_whole_images_gets_its_own_column(inline, analyze, labels, store, unseen, without_pictures):
    score = inline(smearflow.train, labels, store, "transfer-svm", "whole", settings={"backbones": "resnet18.a1_in1k"})
    assert "types whole images" in score.remarks[-1]
    analyze(unseen, store, model="whole")
    assert smearflow.open_store(store).images().set_index("sample").custom_label[unseen.name].tolist() == list(TYPES)


def test_a_model_without_blasts_never_silences_the_screen(
    inline, analyze, labels, store, unseen, without_pictures, tmp_path
):
    for label in TYPES[1:]:
        shutil.copytree(labels / label, tmp_path / label)
    assert "no blast class" in inline(smearflow.train, tmp_path, store, "texture-svm", "partial").remarks[-1]
    analyze(unseen, store, model="partial")
    assert typed(store, unseen).label[0] == "blast" != typed(store, unseen).custom_label[0]
    inline(smearflow.train, tmp_path, store, name="normal")
    analyze(unseen, store, model="normal")
    assert typed(store, unseen).label.tolist() == list(TYPES)


def test_types_that_a_model_has_no_class_for_stay_in_the_count(
    inline, analyze, labels, store, unseen, without_pictures, tmp_path
):
    for label in TYPES[:2]:
        shutil.copytree(labels / label, tmp_path / label)
    inline(smearflow.train, tmp_path, store, "texture-svm", "two", "network", {"features": "nucleus_to_cell_ratio"})
    analyze(write_cells(tmp_path / "p9", ["eosinophil"]), store, model="two")
    assert typed(store, tmp_path / "p9")[["label", "custom_label"]].iloc[0].tolist() == [
        "eosinophil",
        "segmented_neutrophil",
    ]


def test_corrections_train_a_model_that_survives_moving_the_store(
    inline, analyze, reprocess, tmp_path, without_pictures
):
    analyze(write_cells(tmp_path / "p1", ["monocyte"] * 12), tmp_path / "store")
    with pytest.raises(smearflow.InputError, match="first correct some cells"):
        inline(smearflow.train, None, tmp_path / "store")
    store = smearflow.open_store(tmp_path / "store")
    store.correct(dict.fromkeys(store.cells().cell_id[:10], "reactive_lymphocyte"))
    assert inline(smearflow.train, None, tmp_path / "store", name="ourlab").registered == "ourlab/1"
    moved = (tmp_path / "store").rename(tmp_path / "moved")
    reprocess(moved, model="ourlab")
    assert set(smearflow.open_store(moved).cells().model_label) == {"reactive_lymphocyte"}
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
