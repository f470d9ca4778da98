"""Turn answers into figures, and log both to MLflow."""

from dataclasses import asdict

import pandas as pd

from smearflow.arrays import Rgb
from smearflow.classification import columns
from smearflow.classification.methods import Method
from smearflow.errors import ImageError
from smearflow.evaluation import metrics, plots, splits
from smearflow.evaluation.answers import Answers
from smearflow.evaluation.score import Score
from smearflow.export.text import to_csv
from smearflow.images.read import decode
from smearflow.paths import open_path
from smearflow.storage.examples import Examples
from smearflow.storage.index import digest
from smearflow.tracking.runs import Run


def score(labels: pd.DataFrame, found: Examples, answers: Answers, protocol: str) -> Score:
    unit = splits.units(labels)[answers.truth.index]
    classes, patients = metrics.per_class(answers, unit), metrics.per_patient(answers, splits.patients(labels))
    outlines = found.outline_scores.reindex(answers.truth.index).mean().dropna().to_dict()
    figures = metrics.overall(answers, unit, classes, patients) | {str(name): value for name, value in outlines.items()}
    return Score(protocol, figures, classes, patients, refused=found.refused)


def log_setting(run: Run, method: Method, labels: pd.DataFrame, protocol: str) -> None:
    rows = labels[["content_hash", "label", "sample", "patient", "split"]].astype("str").agg("|".join, axis=1)
    parts = {"method" if name == "name" else name: value for name, value in asdict(method).items()}
    run.log_params(
        parts
        | {
            "protocol": protocol,
            "images": len(labels),
            "classes": sorted(set(labels.label)),
            "data_digest": digest(*sorted(rows)),
        }
    )


def log_result(run: Run, result: Score, labels: pd.DataFrame, found: Examples, answers: Answers) -> None:
    by_class = {
        f"{figure}_{name}": float(value)
        for name, row in result.classes.iterrows()
        for figure, value in row.dropna().items()
    }
    run.log_metrics(0, result.figures | by_class)
    run.log_text("per_class.csv", to_csv(result.classes.reset_index()))
    if len(result.patients):
        run.log_text("per_patient.csv", to_csv(result.patients.reset_index()))
    if result.remarks:
        run.log_text("remarks.txt", "\n".join(result.remarks))

    def picture(row: int) -> Rgb | None:
        try:
            return decode(
                found.crops[row] if row in found.crops.index else open_path(labels.path[row]).read_bytes()
            ).rgb
        except ImageError, OSError:
            return None

    values = found.inputs.drop(columns=columns.BUILTIN_PROBABILITIES, errors="ignore")
    plots.draw_all(answers, result.classes, values, pd.Series(splits.units(labels)), picture, run.log_figure)
