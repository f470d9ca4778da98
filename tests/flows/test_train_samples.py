# ruff: noqa: F401, F811
import mlflow.pyfunc
import pandas as pd
import pytest
from drawing import write_cells
from learning import new_store, without_pictures

import smearflow
from smearflow.storage import scores
from smearflow.tracking.registry import Registry

CELLS = {"AML": ["blast"] * 3 + ["lymphocyte"], "APL": ["monocyte"] * 3 + ["lymphocyte"]}
DIAGNOSES = {f"p{number}": "APL" if number % 2 else "AML" for number in range(8)}


@pytest.fixture(scope="module")
def smears(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smears")
    for number, (sample, diagnosis) in enumerate(DIAGNOSES.items()):
        write_cells(folder / sample, CELLS[diagnosis], 4 * number)
    return folder


@pytest.fixture(scope="module")
def store(analyze, new_store, smears, tmp_path_factory):
    sheet = tmp_path_factory.mktemp("sheet") / "sheet.csv"
    pd.DataFrame({"sample": list(DIAGNOSES), "Diagnosis": list(DIAGNOSES.values())}).to_csv(sheet, index=False)
    analyze(smears, location := new_store(), samples=sheet)
    return location


@pytest.fixture(scope="module")
def table(smears):
    paths = sorted(smears.glob("*/*.jpg"))
    rows = pd.DataFrame({"path": list(map(str, paths)), "sample": [path.parent.name for path in paths]})
    return rows.assign(
        diagnosis=rows["sample"].map(DIAGNOSES), split=(rows["sample"] < "p6").map({True: "train", False: "val"})
    )


def test_diagnoses_are_not_taken_for_cell_types(inline, table, store):
    with pytest.raises(smearflow.InputError, match="add --per sample"):
        inline(smearflow.train, table, store, label="diagnosis")


def test_a_table_of_images_trains_a_model_that_scores_samples(inline, table, store, smears):
    score = inline(smearflow.train, table, store, name="dx", per="sample", label="diagnosis")
    assert (score.champion, score.figures["auc"], score.figures["samples"]) == (True, 1, 2)
    opened = smearflow.open_store(store)
    samples = opened.samples().set_index("sample")
    assert samples.dx_label.to_dict() == DIAGNOSES
    assert (samples.dx_score > 0.5).equals(samples.dx_label == "APL")
    assert "dx_score" in pd.read_parquet(store / "samples.parquet")
    cells = opened.cells("p7")
    (_, apl), (_, own) = scores.explanations(opened.snapshot("p7"), cells)
    assert (apl.column, own.label, own.score) == ("apl_score", "APL", samples.dx_score["p7"])
    assert cells.set_index("cell_id").label[own.cell_ids[0]] != "lymphocyte"
    assert inline(smearflow.evaluate, table, store, "dx").figures["auc"] == 1

    served = mlflow.pyfunc.load_model(Registry(str(store)).resolve("dx").source)
    answer = served.predict(pd.DataFrame({"image": [path.read_bytes() for path in (smears / "p7").iterdir()]}))
    assert answer.sample_score.tolist() == pytest.approx([samples.dx_score["p7"]] * len(answer), abs=0.02)


def test_the_stores_sheet_gives_the_labels_and_the_model_changes_no_cell(inline, reprocess, store, without_pictures):
    with pytest.raises(smearflow.InputError, match="value for 'mutation'"):
        inline(smearflow.train, None, store, per="sample", label="mutation")
    score = inline(smearflow.train, None, store, name="apl", folds=2, per="sample", label="Diagnosis")
    assert (score.figures["auc"], score.figures["patients"]) == (1, 8)
    before = smearflow.open_store(store).cells().label
    reprocess(store, model="apl")
    assert smearflow.open_store(store).cells().label.equals(before)
    assert {"apl_score", "custom_apl_score"} < set(smearflow.open_store(store).samples())
