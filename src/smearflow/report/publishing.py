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


def _write_reports(derived: Derived) -> None:
    snapshot, samples = derived.snapshot, derived.samples.set_index("sample_id", drop=False)
    written, wanted = reports.revisions(snapshot.directory), snapshot.revisions.to_dict()
    if written == wanted and reports.has_index(snapshot.directory):
        return
    page = environment().get_template("sample.html")
    for ids in in_portions(
        snapshot, pd.Index([key for key, revision in wanted.items() if written.get(key) != revision], dtype="str")
    ):
        cells = derived.cells.filter(pc.is_in(derived.cells["sample_id"], pa.array(ids, pa.string()))).to_pandas()
        contents = content.gather(snapshot.of(ids), cells)
        for sample in samples.loc[ids].to_dict("records"):
            key = sample["sample_id"]
            reports.put_page(
                snapshot.directory,
                key,
                page.render(s=sample, content=contents[key], attributes=snapshot.attributes.get(key, {})),
            )
    index = (
        environment()
        .get_template("index.html")
        .render(samples=flagged_first(samples.reset_index(drop=True)).to_dict("records"))
    )
    reports.put_index(snapshot.directory, index, wanted)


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
