"""Bring a store's derived tables and reports up to date, writing only the samples that changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from smearflow.differential import screen
from smearflow.report import content, galleries, patients, summary
from smearflow.report.rendering import environment
from smearflow.report.wording import as_written
from smearflow.storage import derived, laboratory, loose_files, reports
from smearflow.storage.catalogue import Catalogue
from smearflow.storage.snapshot import Snapshot
from smearflow.storage.store import Store

_ORDER = {screen.FLAGGED: 0, screen.INCONCLUSIVE: 1, screen.NOT_FLAGGED: 2}
_MOST_SAMPLES_AT_ONCE, _MOST_IMAGES_AT_ONCE = 100, 2500
_MOST_ROUNDS = 3


def in_portions(store: Store, sample_ids: list[str]) -> Iterator[tuple[Snapshot, pd.DataFrame, pd.DataFrame]]:
    """Read some samples a few at a time, which bounds the memory.

    Parameters
    ----------
    store : Store
    sample_ids : list of str

    Yields
    ------
    snapshot : Snapshot
    samples, cells : DataFrame
        Its rows of `samples()` and of `cells()`, all from one reading of the store.
    """
    sizes = pd.Series(1, sample_ids)
    if len(sample_ids) > 1:  # one new sample or correction is spared another reading of the catalogue
        sizes = Catalogue.read(store.directory).samples.n_rows.reindex(sample_ids).dropna()
    weights = sizes.clip(lower=_MOST_IMAGES_AT_ONCE // _MOST_SAMPLES_AT_ONCE)
    for _, portion in sizes.groupby(weights.cumsum() // _MOST_IMAGES_AT_ONCE):
        snapshot = store.snapshot_of(portion.index)
        tables = derived.Tables.of_snapshot(snapshot)
        cells = tables.cells.to_pandas()
        yield snapshot, tables.samples, cells


def _patient_page(sample: Mapping[Any, Any]) -> str:
    patient = as_written(sample.get("patient"))
    return reports.patient_page(patient) if patient else ""


def _index_row(sample: Mapping[Any, Any]) -> reports.Row:
    """Urgent samples come first, then the other flagged ones, then the inconclusive; within those, most blasts."""
    blast_pct = 0 if pd.isna(sample["blast_pct"]) else sample["blast_pct"]
    order = f"{_ORDER[sample['screen']]}{int(not sample['urgent'])}{100 - blast_pct:06.2f} {sample['sample']}"
    parts: Any = environment().get_template("index_row.html").module
    who = parts.who(sample, _patient_page(sample))
    result = parts.result(sample, summary.verdict(sample), summary.sign_off(sample))
    key, revision = sample["sample_id"], sample["revision"]
    return reports.new_row(key, revision, _patient_page(sample), sample["screen"], order, str(who), str(result))


def _write_samples(store: Store, sample_ids: list[str]) -> Iterator[reports.Row]:
    directory, page = store.directory, environment().get_template("sample.html")
    printed = laboratory.read(directory).report
    for snapshot, samples, cells in in_portions(store, sample_ids):
        contents = content.gather(snapshot, samples, cells)
        for sample in galleries.records(samples):
            key, band = sample["sample_id"], laboratory.band_of(directory, sample)
            sheet = summary.chosen(snapshot.attributes.get(key, {}), [*summary.ALWAYS_PRINTED, *printed.sheet_columns])
            told = summary.summarise(sample, band, printed.laboratory, sheet)
            html = page.render(summary=told, content=contents[key], patient_page=_patient_page(sample))
            reports.put_page(directory, reports.sample_page(key), html)
            yield _index_row(sample)


def _write_reports(store: Store, samples: pd.DataFrame) -> None:
    directory = store.directory
    index, pages = reports.IndexPage.read(directory), reports.pages(directory)
    wanted = dict(zip(samples.sample_id.tolist(), map(str, samples.revision.tolist()), strict=True))
    stale = [
        index.rows.pop(key)
        for key, row in list(index.rows.items())
        if row.revision != wanted.get(key) or reports.sample_page(key) not in pages
    ]
    fresh = list(_write_samples(store, [key for key in wanted if key not in index.rows]))
    index.rows.update({row.sample_id: row for row in fresh})

    samples_of_patient = defaultdict(list)
    for row in index.rows.values():
        if row.patient_page:
            samples_of_patient[row.patient_page].append(row.sample_id)
    name = laboratory.read(directory).report.laboratory
    changed_patients = {row.patient_page for row in (*stale, *fresh)} | (samples_of_patient.keys() - pages)
    for page in changed_patients & samples_of_patient.keys():
        own = samples[samples.sample_id.isin(samples_of_patient[page])]
        reports.put_page(directory, page, patients.render(own, name))

    for page in pages - samples_of_patient.keys() - set(map(reports.sample_page, index.rows)):
        reports.remove_page(directory, page)
    frame = environment().get_template("index.html").render(laboratory=name, loose=loose_files.read(directory))
    if stale or fresh or frame != index.frame:
        reports.IndexPage(frame, index.rows).write(directory)


def publish(store: Store) -> pd.DataFrame:
    """Bring `samples.parquet`, `cells.parquet` and the reports up to date.

    It goes round again if a run or a reviewer changed the store meanwhile. What still changes after that is withdrawn,
    and whoever changed it publishes it.

    Parameters
    ----------
    store : Store

    Returns
    -------
    DataFrame
        All of `samples()` as it was published, with each sample's `revision`.
    """
    for _ in range(_MOST_ROUNDS):
        samples = derived.refresh(store.directory)
        _write_reports(store, samples)
        published = zip(samples.sample_id.tolist(), samples.revision.tolist(), strict=True)
        changed = {key for key, _ in set(published) ^ set(store.revisions().items())}
        if not changed:
            return samples
    reports.withdraw(store.directory, changed)
    return samples
