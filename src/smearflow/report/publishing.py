"""Bring a store's derived tables and reports up to date, writing only the samples that changed."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smearflow.differential import screen
from smearflow.report import content
from smearflow.report.rendering import environment
from smearflow.storage import reports
from smearflow.storage.derived import Derived, in_portions
from smearflow.storage.store import Store

_ORDER = {screen.FLAGGED: 0, screen.INCONCLUSIVE: 1, screen.NOT_FLAGGED: 2}
LISTED = [
    "sample",
    "sample_id",
    "screen",
    "reasons",
    "n_counted",
    "blast_pct",
    "blast_low",
    "blast_high",
    "n_refused",
    "n_corrected",
]


def flagged_first(samples: pd.DataFrame) -> pd.DataFrame:
    return (
        samples[LISTED]
        .assign(order=samples.screen.map(_ORDER))
        .sort_values(["order", "blast_pct", "sample"], ascending=[True, False, True])
    )


def _index_row(sample: content.Record) -> reports.Row:
    cells = environment().get_template("index_row.html").module
    order = f"{_ORDER[sample['screen']]} {sample['sample']}"
    who, result = str(cells.who(sample)), str(cells.result(sample))
    return reports.new_row(sample["sample_id"], sample["revision"], "", sample["screen"], order, who, result)


def _write_reports(derived: Derived) -> None:
    snapshot, samples = derived.snapshot, derived.samples.set_index("sample_id", drop=False)
    directory, wanted = snapshot.directory, snapshot.revisions.to_dict()
    index, pages = reports.IndexPage.read(directory), reports.pages(directory)
    index.rows = {
        key: row
        for key, row in index.rows.items()
        if row.revision == str(wanted.get(key)) and reports.sample_page(key) in pages
    }
    page = environment().get_template("sample.html")
    for ids in in_portions(snapshot, pd.Index(sorted(wanted.keys() - index.rows.keys()), dtype="str")):
        cells = derived.cells.filter(pc.is_in(derived.cells["sample_id"], pa.array(ids, pa.string()))).to_pandas()
        contents = content.gather(snapshot.of(ids), cells)
        for sample in samples.loc[ids].to_dict("records"):
            key = sample["sample_id"]
            html = page.render(s=sample, content=contents[key], attributes=snapshot.attributes.get(key, {}))
            reports.put_page(directory, reports.sample_page(key), html)
            index.rows[key] = _index_row(sample)
    for name in pages - {reports.sample_page(key) for key in wanted}:
        reports.remove_page(directory, name)
    index.frame = environment().get_template("index.html").render()
    index.write(directory)


def publish(store: Store) -> Derived:
    """Goes round again if a run or a reviewer changed the store meanwhile, so that the newest state is shown."""
    for _ in range(3):
        snapshot = store.snapshot()
        derived = Derived(snapshot)
        derived.publish()
        _write_reports(derived)
        if store.snapshot() is snapshot:
            break
    return derived
