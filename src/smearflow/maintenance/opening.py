"""`smearflow.open_store`: a store whose files follow each correction that is made through it."""

import os
from collections.abc import Mapping

from smearflow.storage import editing
from smearflow.storage.directory import open_directory
from smearflow.storage.store import Store


class _PublishingStore(Store):
    def _record(self, rows: Mapping[str, list[editing.Row]], who: str | None) -> str:
        from smearflow.report import publishing  # reading needs no templates

        action_id = super()._record(rows, who)
        publishing.publish(self)
        return action_id


def open_store(location: str | os.PathLike[str]) -> Store:
    """Open a store, to read its tables and to correct its cells. One of an earlier format is brought up to date.

    After each correction the sample's report and its rows in `samples.parquet` and `cells.parquet` are written again,
    so give many cells in one call.

    Parameters
    ----------
    location : str or path
        A local folder or an s3:// URL.

    Returns
    -------
    Store

    Examples
    --------
    >>> import smearflow
    >>> smearflow.open_store("results").samples()["sample"].tolist()
    ['p7']
    """
    return _PublishingStore(open_directory(location))
