"""Turn answers into figures, and log both to MLflow."""

import pandas as pd

from smearflow.arrays import Rgb
from smearflow.classification import columns
from smearflow.classification.methods import Method
from smearflow.errors import ImageError
from smearflow.evaluation import metrics, plots, splits
from smearflow.evaluation.answers import Answers
from smearflow.evaluation.score import Score
from smearflow.export.text import to_csv
from smearflow.images import read
from smearflow.storage.examples import Examples
from smearflow.storage.index import digest
from smearflow.tracking.runs import Run

_PRIVATE = ("worst_mistakes.png", "per_patient.csv")


def score(labels: pd.DataFrame, found: Examples, answers: Answers, protocol: str) -> Score:
    """The figures of some answers to the rows of a label table."""
    unit = splits.units(labels)[answers.truth.index]
    classes, patients = metrics.per_class(answers, unit), metrics.per_patient(answers, splits.patients(labels))
    outlines = found.outline_scores.reindex(answers.truth.index).mean().dropna().to_dict()
    figures = metrics.overall(answers, unit, classes, patients) | {str(name): value for name, value in outlines.items()}
    return Score(protocol, figures, classes, patients, refused=found.refused)


def _data_digest(labels: pd.DataFrame) -> str:
    rows = labels[["content_hash", "label", "sample", "patient", "split"]].astype("str").agg("|".join, axis=1)
    return digest(*sorted(rows))


def log_setting(run: Run, method: Method, labels: pd.DataFrame, parts: splits.Splits, data_name: str) -> None:
    """Log the method's parts, and the labelled data that it learns from and is tested on."""
    setting = {"protocol": parts.protocol, "images": len(labels), "classes": sorted(set(labels.label))}
    run.log_params({"method": method.name, **method.parts(), **setting, "data_digest": _data_digest(labels)})
    for context, rows in (("training", parts.final), ("evaluation", parts.tested)):
        if len(used := labels.iloc[rows]):
            profile = {"num_rows": len(used), "classes": used.label.value_counts().to_dict()}
            # MLflow takes a name and a digest for one input, whatever its context.
            run.log_dataset(f"{data_name} ({context})", _data_digest(used), context, profile)


def log_result(run: Run, result: Score, labels: pd.DataFrame, found: Examples, answers: Answers) -> None:
    """Log the figures, the tables per class and per patient, and the pictures."""
    images = frozenset().union(*labels.images) if "images" in labels else labels.content_hash
    run.log_private(_PRIVATE, [*images, *labels["sample"], *labels.patient])
    by_class = {
        f"{figure}_{name}": float(value)
        for name, row in result.classes.iterrows()
        for figure, value in row.dropna().items()
    }
    run.log_metrics(0, result.figures | by_class)
    run.log_text("per_class.csv", to_csv(result.classes.reset_index()))
    if len(result.patients):
        run.log_text("per_patient.csv", to_csv(result.patients.reset_index()))
    if remarks := [remark for remark in result.remarks if splits.TWO_LABELS not in remark]:  # that one names files
        run.log_text("remarks.txt", "\n".join(remarks))

    def picture(row: int) -> Rgb | None:
        try:
            return (read.decode(found.crops[row]) if row in found.crops.index else read.load(labels.path[row])).rgb
        except ImageError:
            return None

    values = found.inputs.drop(columns=columns.BUILTIN_PROBABILITIES, errors="ignore")
    unit = pd.Series(splits.units(labels))
    plots.draw_all(answers, result.classes, values, unit, picture if "path" in labels else None, run.log_figure)
