"""The flows that fill a store: `analyze` for given inputs, `ingest` for an inbox, `reprocess` for what is stored."""

import time
from pathlib import Path
from typing import Literal

import pandas as pd
from prefect import flow

from smearflow.errors import InputError
from smearflow.inputs import discovery
from smearflow.inputs.grouping import Rules
from smearflow.pipeline import execution, outcome, plan
from smearflow.pipeline.models import model_versions
from smearflow.pipeline.outcome import Outcome, Work
from smearflow.pipeline.staleness import Options
from smearflow.runtime.progress import watcher
from smearflow.runtime.workers import dask_workers
from smearflow.storage import schemas
from smearflow.storage.directory import StoreDirectory, open_directory
from smearflow.storage.index import EXAMPLES, Index, newest_per_sample
from smearflow.storage.snapshot import distinct_names

PixelSize = float | Literal["auto"] | None
_NAMING = ["sample_id", "sample_origin", "sample_name", "grouping", "written_ns"]


def overview(todo: plan.Plan, known: pd.DataFrame) -> pd.DataFrame:
    """For each sample of a plan: its `files`, and how many images or regions need each stage."""
    rows = todo.rows
    own = newest_per_sample(rows[_NAMING]).set_index("sample_id", drop=False)
    others = newest_per_sample(known.loc[~known.sample_id.isin(own.index), _NAMING])
    stages = {name.removesuffix("_batch"): rows.todo & rows[name].isna() for name in schemas.BATCHES}
    counts = pd.DataFrame({"files": rows.region == 0, "todo": rows.todo} | stages).groupby(rows.sample_id).sum()
    return counts.assign(sample=distinct_names(pd.concat([own, others])), place=own.sample_origin).sort_values(
        "sample", ignore_index=True
    )


def _carry_out(
    directory: StoreDirectory, todo: plan.Plan, known: pd.DataFrame, workers: int | None, scheduler: str | None
) -> Work:
    watcher().found(overview(todo, known))
    index = Index(directory)
    with dask_workers(workers, scheduler) as pool:
        analysed, kept = execution.execute(todo, index, pool)
    files = todo.rows.loc[todo.rows.region == 0, ["sample_id", "path"]]
    kept = {path: f"{cause} Its earlier results are kept." for path, cause in kept.items()}
    return Work(files, analysed, todo.left_out | kept, todo.remarks)


def _plan_files(
    directory: StoreDirectory, files: pd.DataFrame, rules: Rules, options: Options
) -> tuple[plan.Plan, pd.DataFrame]:
    known = Index(directory).current()
    todo = plan.for_inputs(
        files, rules, known, Index(directory, EXAMPLES).current(), options, model_versions(directory)
    )
    return todo, newest_per_sample(known[_NAMING])


@flow(name="analyze", persist_result=False)
def analyze(
    inputs: str | Path | list[str | Path],
    store: str | Path,
    pixel_size_um: PixelSize = None,
    samples: str | Path | None = None,
    features: str | None = None,
    model: str | None = None,
    segmenter: str | None = None,
    sample_from: str | int | None = None,
    count: str | None = None,
    max_cells: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Outcome:
    """Outline, measure, type and count the cells in image files or folders. Only what is new or changed is done."""
    options = Options(segmenter, features, model, pixel_size_um, count, max_cells)
    files = discovery.find(inputs if isinstance(inputs, list) else [inputs])
    rules, directory = Rules.parse(sample_from, samples), open_directory(store, create=True)
    return outcome.conclude(
        directory, _carry_out(directory, *_plan_files(directory, files, rules, options), workers, scheduler)
    )


def _settled(inbox: str | Path, known: pd.DataFrame, settle_s: float) -> tuple[pd.DataFrame, int]:
    """The inbox's files less those that are still being copied, and how many of those there are.

    A copy can carry its original's time, so only a second look tells.
    """
    same = ["path", "size", "mtime_ns"]
    first = discovery.find([inbox], may_be_empty=True)
    if len(first.merge(known[same].dropna().drop_duplicates().astype({"size": int, "mtime_ns": int}))) == len(first):
        return first, 0
    time.sleep(settle_s)
    second = discovery.find([inbox], may_be_empty=True)
    steady = second.merge(first[same])
    return steady, len(second) - len(steady)


@flow(name="ingest", persist_result=False)
def ingest(
    inbox: str | Path,
    store: str | Path,
    settle_s: float = 10.0,
    pixel_size_um: PixelSize = None,
    samples: str | Path | None = None,
    features: str | None = None,
    model: str | None = None,
    segmenter: str | None = None,
    sample_from: str | int | None = None,
    count: str | None = None,
    max_cells: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Outcome:
    """Analyse what is new in an inbox. A file that changes within `settle_s` seconds waits for the next run."""
    options = Options(segmenter, features, model, pixel_size_um, count, max_cells)
    rules, directory = Rules.parse(sample_from, samples, inbox=True), open_directory(store, create=True)
    files, waiting = _settled(inbox, Index(directory).current(), settle_s)
    work = _carry_out(directory, *_plan_files(directory, files, rules, options), workers, scheduler)
    work.remarks.extend([f"{waiting} files are still being copied."] * bool(waiting))
    return outcome.conclude(directory, work)


def plan_reprocessing(
    directory: StoreDirectory, options: Options, only: list[str] | None, rules: Rules, *, dry_run: bool = False
) -> tuple[plan.Plan, pd.DataFrame]:
    """The plan for the samples named in `only`, or for all, and the index that it was made from."""
    known = Index(directory).current()
    chosen, versions = known, model_versions(directory, keep=not dry_run)
    if only:
        names = distinct_names(newest_per_sample(known))
        if unknown := set(only) - {*names, *names.index}:
            raise InputError(f"The store has no sample {sorted(unknown)[0]!r}.")
        chosen = known[known.sample_id.isin(names.index[names.isin(only) | names.index.isin(only)])]
    if rules.sheet is None and rules.sample_from is None:
        return plan.for_stored(chosen, options, versions), known
    if (rules.sample_from or "").isdecimal():
        raise InputError(
            "A folder depth counts from an input folder. Give it to `smearflow analyze`, which redoes nothing."
        )
    stored = chosen.loc[
        (chosen.region == 0) & chosen.content_hash.notna(),
        ["path", "size", "mtime_ns", "written_ns", "sample_id", "sample_origin"],
    ]
    stored = stored.rename(columns={"sample_id": "stored_id", "sample_origin": "stored_origin"})
    files = stored.sort_values("written_ns").drop_duplicates("path", keep="last").drop(columns="written_ns")
    files = files.astype({"size": int, "mtime_ns": int}).assign(root="", unreadable="").reset_index(drop=True)
    return plan.for_inputs(files, rules, known, known[:0], options, versions), known


@flow(name="reprocess", persist_result=False)
def reprocess(
    store: str | Path,
    only: list[str] | None = None,
    pixel_size_um: PixelSize = None,
    samples: str | Path | None = None,
    features: str | None = None,
    model: str | None = None,
    segmenter: str | None = None,
    sample_from: str | None = None,
    count: str | None = None,
    max_cells: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Outcome:
    """Bring the samples named in `only`, or all, up to the options and to the installed networks.

    Only stale stages run.
    """
    directory, options = open_directory(store), Options(segmenter, features, model, pixel_size_um, count, max_cells)
    rules = Rules.parse(sample_from, samples)
    work = _carry_out(directory, *plan_reprocessing(directory, options, only, rules), workers, scheduler)
    return outcome.conclude(directory, work)
