"""Which version of a model is its champion: the one that the name alone stands for."""

import os
from collections.abc import Callable

from smearflow.classification import builtin, methods
from smearflow.classification.model import Model
from smearflow.classification.model_names import ModelName
from smearflow.errors import InputError
from smearflow.evaluation.champion import Figure
from smearflow.evaluation.score import Score
from smearflow.report.publishing import publish
from smearflow.storage import models
from smearflow.storage.directory import open_directory
from smearflow.storage.store import Store
from smearflow.tracking import registry
from smearflow.tracking.runs import Run


def builtin_model() -> Model:
    """The built-in classifier, in the form of a user's model."""
    method = methods.method(builtin.NAME)
    return Model(method, method.build())


def _judged(
    new: Model, present: Model, present_name: str, compare: Callable[[Model], list[Figure]]
) -> tuple[bool, str]:
    """Whether the new model is to be the champion, and why."""
    if new.method.per_sample != present.method.per_sample:
        return False, f"it and {present_name} answer different questions"
    figures = compare(present)
    if not figures:
        return False, f"there is nothing to compare it with {present_name} on that neither has learnt from"
    if worse := [figure for figure in figures if figure.is_worse]:
        return False, f"it does worse than {present_name}: {'; '.join(map(str, worse))}"
    return True, f"it does no worse than {present_name}: {'; '.join(map(str, figures))}"


def _promote(registered: registry.Registry, address: str) -> str:
    version, scored_before = registered.resolve(address), models.champions(registered.directory)
    registered.promote(version)
    if version.name in scored_before | models.champions(registered.directory):  # its scores show at once
        publish(Store(registered.directory))
    return f"{version.name}/{version.version}"


def register(
    store: str, run: Run, name: str, model: Model, result: Score, compare: Callable[[Model], list[Figure]]
) -> None:
    """Register a model, make it the champion if it has earned that, and note both in its result.

    Parameters
    ----------
    store : str
        Its location.
    run : Run
        In which the model was trained.
    name : str
    model : Model
    result : Score
    compare : callable
        Given the present champion, or the built-in model, gives figures of both on what neither learnt from.
    """
    registered = registry.Registry(store)
    present = registered.champion(name)
    if present:
        present_name = f"{name}/{present.version}"
        try:
            result.champion, reason = _judged(model, Model.from_files(registered.files(present)), present_name, compare)
        except InputError as error:  # the new model must not be lost over a fault of the old one
            result.champion, reason = False, f"it could not be compared with {present_name}. {str(error).rstrip('.')}"
    elif model.other_question:
        result.champion, reason = True, "it is the first, and answers a question that the built-in model does not"
    else:
        result.champion, reason = _judged(model, builtin_model(), "the built-in model", compare)
    verdict = f"It is {'the' if result.champion else 'not the'} champion, since {reason}."
    result.registered = f"{name}/{registered.register(run, name, model, verdict).version}"
    result.remarks.append(verdict)
    if result.champion:
        _promote(registered, result.registered)


def promote(model: str, store: str | os.PathLike[str]) -> str:
    """Make a version of a model its champion, so that its name alone stands for it. It may be repeated.

    Stored cells keep their labels until `reprocess`. A per-sample model scores the store's samples at once.

    Parameters
    ----------
    model : str
        NAME/VERSION, or NAME@ALIAS.
    store : path
        The store in which it was trained.

    Returns
    -------
    str
        The champion, as NAME/VERSION.

    Examples
    --------
    >>> import smearflow
    >>> score = smearflow.train("labelled", "results", name="ourlab", folds=2)
    >>> smearflow.promote(score.registered, "results")
    'ourlab/1'
    """
    if model.removeprefix("models:/") == ModelName.parse(model).name:
        raise InputError(f"Say which version to promote, as in {model}/2.")
    return _promote(registry.Registry(open_directory(store).location), model)
