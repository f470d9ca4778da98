"""An experiment file: which methods to run on which labelled images. mlflow/README.md describes the format."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from smearflow.classification import methods
from smearflow.errors import InputError
from smearflow.experiments.labelled import data_name
from smearflow.inputs import labels

_OF_THE_DATA = ("labels", "classes", "per_class", "folds", "only")


@dataclass(frozen=True)
class ComparedRun:
    """One run of an experiment: a method and its labelled images."""

    name: str
    method: methods.Method
    labels: pd.DataFrame
    data_name: str
    folds: int | None  # None takes the labels' own split


def _chosen(
    table: pd.DataFrame, classes: Mapping[str, list[str]] | list[str] | None, per_class: int | None
) -> pd.DataFrame:
    if classes:
        joined = classes if isinstance(classes, Mapping) else {name: [name] for name in classes}
        renamed = {
            labels.class_name(str(old)): str(new)
            for new, olds in joined.items()
            for old in ([olds] if isinstance(olds, str) else olds)
        }
        table = table.assign(label=table.label.map(renamed)).dropna(subset="label")
        if absent := set(map(str, joined)) - set(table.label):
            raise InputError(f"No image has the class {sorted(absent)[0]}.")
    if per_class:
        table = table.sample(frac=1, random_state=0).groupby(["label", "split"]).head(per_class).sort_index()
    return table.reset_index(drop=True)


def read(path: Path, data: Path | None) -> tuple[str, list[ComparedRun]]:
    """The experiment's name and its runs. Label paths count from `data`, or else from the file's folder."""
    try:
        shared = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(
            f"Could not read the experiment {path}: {getattr(error, 'strerror', None) or error}"
        ) from error
    runs = shared.pop("runs", None) if isinstance(shared, dict) else None
    if not isinstance(runs, list) or not runs or not all(isinstance(run, dict) for run in runs):
        raise InputError(f"{path} must have a list of `runs`, each a set of keys and values.")
    title, tables, compared = str(shared.pop("name", path.stem)), dict[tuple[str, ...], pd.DataFrame](), []
    for number, run in enumerate(runs, 1):
        settings: dict[str, Any] = shared | run
        given, classes, per_class, folds, only = (settings.pop(key, None) for key in _OF_THE_DATA)
        method = str(settings.pop("method", methods.ADAPT))
        name = str(settings.pop("name", method))
        try:
            if not all(value is None or isinstance(value, int) for value in (per_class, folds)):
                raise InputError("`per_class` and `folds` must be whole numbers.")
            sources = tuple(
                str((data or path.parent) / source) for source in ([given] if isinstance(given, str) else given or [])
            )
            if sources not in tables:
                tables[sources] = labels.read(sources)
            if only not in (None, labels.TRAIN, labels.TEST):
                raise InputError("`only` must be train or test.")
            table = tables[sources].query("split == @only") if only else tables[sources]
            if method == methods.PER_SAMPLE:
                raise InputError("an experiment compares methods for cells. Use `smearflow train --per sample`.")
            chosen = _chosen(table, classes, per_class)
            compared.append(ComparedRun(name, methods.method(method, settings), chosen, data_name(sources), folds))
        except InputError as error:
            hint = " Is --data the folder that holds it?" if str(error).startswith("There is no table") else ""
            raise InputError(f"{path}, run {number}: {error}{hint}") from error
    return title, compared
