"""The steps before and after the workers', as Prefect tasks: discover, plan and report."""

from pathlib import Path

import pandas as pd

from smearflow.inputs import discovery, settling
from smearflow.pipeline import plan as planning
from smearflow.pipeline.plan import Plan
from smearflow.pipeline.recipe import Recipe
from smearflow.pipeline.setup import Setup
from smearflow.report import publishing
from smearflow.storage import garbage_collection, schemas
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.store import Store
from smearflow.tasks.policy import log, step

STAGES = {"segment": "outline_batch", "measure": "feature_batch", "classify": "type_batch"}


@step("discover")
def discover(inputs: list[str | Path]) -> pd.DataFrame:
    """List the image files among some files, folders and URLs."""
    files = discovery.find(inputs)
    log("Found %d files.", len(files))
    return files


@step("discover")
def discover_arrivals(inbox: str | Path, settle_s: float) -> pd.DataFrame:
    """List an inbox's image files. Those that change within `settle_s` seconds are marked `waiting`."""
    files = settling.look(inbox, settle_s)
    log("Found %d files, of which %d are still being copied.", len(files), files.waiting.sum())
    return files


def overview(plan: Plan) -> pd.DataFrame:
    """A row for each sample of a plan.

    Returns
    -------
    DataFrame
        `sample`, `place` and `files`; how many images or regions there are `todo`; and how many of those need each
        of the STAGES.
    """
    rows = plan.rows
    stages = {stage: rows.todo & rows[column].isna() for stage, column in STAGES.items()}
    counts = pd.DataFrame({"files": rows.region == 0, "todo": rows.todo} | stages).groupby(rows.sample_id).sum()
    places = rows.groupby("sample_id").sample_origin.last()
    return counts.assign(sample=counts.index.map(plan.names), place=places).sort_values("sample", ignore_index=True)


def _log_work(plan: Plan) -> None:
    todo = plan.rows[plan.rows.todo]
    needs = ", ".join(f"{todo[column].isna().sum()} to {stage}" for stage, column in STAGES.items())
    log("%d images and regions in %d samples need work: %s.", len(todo), todo.sample_id.nunique(), needs)


@step("plan")
def plan_files(directory: StoreDirectory, files: pd.DataFrame, recipe: Recipe, *, inbox: bool = False) -> Plan:
    """Give each file its sample, and find what is new or stale."""
    setup = Setup(directory)
    plan = planning.for_inputs(directory, setup.without_masks(files, recipe), recipe.rules(inbox=inbox), recipe, setup)
    new = plan.rows[plan.rows.state == schemas.PENDING]
    for name, value in setup.inherited(recipe).items():
        if (new[name] == value).any():
            plan.remarks.append(f"New images got the store's {name}, {value}. To change that, give --{name}.")
    setup.remember(recipe)
    _log_work(plan)
    return plan


@step("plan")
def plan_stored(directory: StoreDirectory, only: list[str] | None, recipe: Recipe) -> Plan:
    """Find what is stale in the samples named in `only`, or in all."""
    setup = Setup(directory)
    plan = planning.for_stored(directory, only, recipe.rules(), recipe, setup)
    if not only:
        setup.remember(recipe)
    _log_work(plan)
    return plan


def preview(directory: StoreDirectory, only: list[str] | None, recipe: Recipe) -> pd.DataFrame:
    """The `overview` of what `reprocess` would do. Nothing is written."""
    return overview(planning.for_stored(directory, only, recipe.rules(), recipe, Setup(directory, keep=False)))


@step("report")
def report(store: Store, *, collect_garbage: bool) -> None:
    """Count and screen the samples that have changed, and write their tables and reports."""
    if collect_garbage:
        garbage_collection.collect(store.directory)
    publishing.publish(store)
    log("The tables and reports are up to date.")
