"""Bring a store of format 1 up to format 2. Every step can be repeated, so a stop in the middle loses nothing."""

from smearflow.storage import derived, released_corrections, reports, schemas, withdrawal
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import Index


def from_format_1(directory: StoreDirectory) -> None:
    """File the corrections under their samples, and replace the verdicts that the earlier screen gave."""
    rows = Index(directory).current()
    released_corrections.migrate(directory, rows.loc[rows.state == schemas.OK, ["sample_id", "content_hash"]])
    reports.withdraw(directory)
    for name in (withdrawal.SAMPLES, withdrawal.CELLS):
        directory.remove(name)
    derived.refresh(directory)
