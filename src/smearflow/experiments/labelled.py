"""What `train` and `evaluate` are asked to do, checked before any image is read."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from smearflow.cell_types import names_a_type
from smearflow.classification import methods
from smearflow.classification.model import Model
from smearflow.errors import InputError
from smearflow.evaluation import splits
from smearflow.inputs import labels as label_tables
from smearflow.inputs.labels import Source
from smearflow.paths import locate
from smearflow.storage.index import digest


def sources(labels: Source | Sequence[Source] | None) -> list[Source]:
    """One table or folder, several, or none, as a list."""
    if isinstance(labels, str | os.PathLike | pd.DataFrame):
        return [labels]
    return list(labels or [])


def data_name(given: Sequence[Source]) -> str:
    """What a run calls its data set.

    Examples
    --------
    >>> data_name(["/data/ourlab/labels.csv", "/data/other"])
    'ourlab/labels.csv, other'
    """
    names = []
    for source in given:
        path = PurePosixPath("table" if isinstance(source, pd.DataFrame) else locate(source))
        names.append(f"{path.parent.name}/{path.name}" if path.stem == "labels" else path.name)
    return ", ".join(names) or "the store"


def chosen_method(name: str, per: str | None, segmenter: str | None, settings: Mapping[str, Any]) -> methods.Method:
    """The method that `--method`, `--per`, `--segmenter` and `--set` ask for."""
    if per not in (None, "cell", "sample"):
        raise InputError(f"--per takes cell or sample, not {per!r}.")
    if per == "sample" and name not in (methods.ADAPT, methods.PER_SAMPLE):
        raise InputError(f"--per sample has a method of its own, so it takes no --method {name}.")
    changes = {**settings, "segmenter": segmenter} if segmenter else settings
    method = methods.method(methods.PER_SAMPLE if per == "sample" else name, changes)
    method.check_installed()
    return method


def _check_labels_are_of_cells(table: pd.DataFrame) -> None:
    """Diagnoses taken for cell types would give a model that is wrong about both."""
    named = table[splits.patients(table) != ""]
    labels_per_sample = named.label.groupby(named["sample"].where(named["sample"] != "", named.patient)).nunique()
    one_label_each = 1 < len(labels_per_sample) < len(named) and (labels_per_sample == 1).all()
    if one_label_each and table.label.nunique() > 1 and not any(map(names_a_type, set(table.label))):
        raise InputError(
            f"The labels {', '.join(sorted(set(table.label))[:4])} are no cell types, and each sample has only one of "
            "them. To learn a label of samples, add --per sample. If they do describe cells, add --per cell."
        )


def read(given: Sequence[Source], method: methods.Method, column: str | None, per: str | None) -> pd.DataFrame | None:
    """The table of labels, of cells or of samples as the method needs, or None if the store is to give them."""
    if not given:
        if method.per_sample and not column:
            raise InputError("Give a table of the samples' labels, or name a column of the sample sheet with --label.")
        if column and not method.per_sample:
            raise InputError("A column of the sample sheet describes samples: add --per sample, or give a table.")
        return None
    if method.per_sample:
        return label_tables.read_samples(given, column or "label")
    table = label_tables.read(given, column or "label")
    if per is None and not method.whole_image:
        _check_labels_are_of_cells(table)
    return table


def read_for(given: Sequence[Source], model: Model, column: str | None) -> tuple[pd.DataFrame | None, str]:
    """Like `read`, for a trained model. Without a `column`, the model's own is taken if the tables have it."""
    if not (given or model.method.per_sample):
        raise InputError("Give a table of labels, or a folder with one folder per class.")
    if not column and model.label_column != "label":
        with suppress(InputError):
            return read(given, model.method, model.label_column, "cell"), model.label_column
    return read(given, model.method, column or "label", "cell"), column or "label"


def patient_digests(labels: pd.DataFrame) -> pd.Series:
    """What a model records in place of each row's patient or sample; null if it has neither."""
    return splits.patients(labels).map(lambda name: digest(name.casefold()) if name else None)
