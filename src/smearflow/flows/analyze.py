"""The flows that fill a store: `analyze` for given inputs, `ingest` for an inbox, `reprocess` for what is stored.

Each field of a `Recipe` is a parameter of each of them.
"""

from contextlib import suppress
from pathlib import Path

from smearflow.pipeline import execution, head_start, outcome, steps
from smearflow.pipeline.changes import Baseline
from smearflow.pipeline.outcome import Outcome
from smearflow.pipeline.plan import Plan
from smearflow.pipeline.recipe import Recipe
from smearflow.runtime.privacy import private_flow
from smearflow.runtime.progress import watcher
from smearflow.runtime.workers import dask_workers
from smearflow.signatures import spread
from smearflow.storage.directory import StoreDirectory, open_directory
from smearflow.storage.index import Index
from smearflow.storage.store import Store

_AS_BEFORE = Recipe()


def _carry_out(
    directory: StoreDirectory, plan: Plan, workers: int | None, scheduler: str | None, *, only_news: bool = False
) -> Outcome:
    """Segment, measure and classify in batches, commit, and report."""
    watcher().found(steps.overview(plan))
    store = Store(directory)
    baseline = Baseline(store, plan)
    try:
        with dask_workers(workers, scheduler) as pool:
            work = execution.execute(plan, Index(directory), pool)
    except Exception:
        with suppress(Exception):  # the samples that are finished get their reports; the first error is raised
            steps.report(store, collect_garbage=False)
        raise
    steps.report(store, collect_garbage=work.done > 0)
    result = outcome.conclude(store, plan, work, baseline, only_news=only_news)
    outcome.leave_artefact(result)
    return result


@private_flow(name="analyze")
@spread
def analyze(
    inputs: str | Path | list[str | Path],
    store: str | Path,
    recipe: Recipe = _AS_BEFORE,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Outcome:
    """Segment, measure, classify and count the cells in image files or folders. Only what is new or changed is done.

    It also takes each option of a `Recipe` by name, such as `pixel_size_um`, `features` or `model`.

    Parameters
    ----------
    inputs : path or list of paths
        Images, slides, folders or s3:// URLs.
    store : path
        The folder or s3:// URL for the results. It is made if it is not there.
    workers : int, optional
        Local worker processes. The default is as many as the work is worth, up to one per core.
    scheduler : str, optional
        The address of a Dask cluster to use in their place.

    Returns
    -------
    Outcome
        The samples' counts and verdicts, and the files that were refused.

    Examples
    --------
    >>> import smearflow
    >>> outcome = smearflow.analyze("smears", store="out", pixel_size_um=0.1)
    >>> outcome.samples["sample"].tolist(), outcome.analysed, outcome.refused
    (['p7'], 2, {})
    """
    plan = head_start.current().plan
    if plan is None:
        files = steps.discover(inputs if isinstance(inputs, list) else [inputs])
        plan = steps.plan_files(open_directory(store, create=True), files, recipe)
    return _carry_out(open_directory(store), plan, workers, scheduler)


def begin_analysis(inputs: list[str | Path], store: str, recipe: Recipe, workers: int | None) -> head_start.HeadStart:
    """Plan a run of `analyze`, and start its first batches on warm workers, with no Prefect server."""
    files = steps.discover.fn(inputs)
    directory = open_directory(store, create=True)
    with dask_workers(workers, None) as pool:
        return execution.begin(steps.plan_files.fn(directory, files, recipe), directory.location, pool)


@private_flow(name="ingest")
@spread
def ingest(
    inbox: str | Path,
    store: str | Path,
    settle_s: float = 10.0,
    recipe: Recipe = _AS_BEFORE,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Outcome:
    """Analyse what is new in an inbox. It takes the options of `analyze` too.

    Parameters
    ----------
    inbox : path
        A folder or s3:// URL, with a folder for each sample.
    store : path
        The folder or s3:// URL for the results.
    settle_s : float
        A file that changes within this many seconds is still being copied, and waits for the next run.
    workers : int, optional
        Local worker processes, as for `analyze`.
    scheduler : str, optional
        The address of a Dask cluster to use in their place.

    Returns
    -------
    Outcome
        Of only the samples and files that this run changed.

    Examples
    --------
    >>> from smearflow.flows.analyze import ingest
    >>> ingest("smears", "live", settle_s=0).analysed
    2
    """
    files = steps.discover_arrivals(inbox, settle_s)
    directory = open_directory(store, create=True)
    plan = steps.plan_files(directory, files, recipe, inbox=True)
    if waiting := files.waiting.sum():
        plan.remarks.append(f"{waiting} files are still being copied.")
    return _carry_out(directory, plan, workers, scheduler, only_news=True)


@private_flow(name="reprocess")
@spread
def reprocess(
    store: str | Path,
    only: list[str] | None = None,
    recipe: Recipe = _AS_BEFORE,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Outcome:
    """Bring stored samples up to other options, a new model or new networks. Only the stale stages run.

    It takes the options of `analyze` too.

    Parameters
    ----------
    store : path
        A store's folder or s3:// URL.
    only : list of str, optional
        The names of the samples to redo. The default is all.
    workers : int, optional
        Local worker processes, as for `analyze`.
    scheduler : str, optional
        The address of a Dask cluster to use in their place.

    Returns
    -------
    Outcome
        Its `changes` has the verdicts that changed, and the old against the new labels.

    Examples
    --------
    >>> import smearflow
    >>> _ = smearflow.analyze("smears", store="archive")
    >>> outcome = smearflow.reprocess("archive", features="shape")
    >>> outcome.analysed, len(outcome.changes.verdicts)
    (2, 0)
    """
    directory = open_directory(store)
    return _carry_out(directory, steps.plan_stored(directory, only, recipe), workers, scheduler)
