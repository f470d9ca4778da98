"""Bring the corrections of store format 1, which lay in one folder and belonged to no sample, into `work/`."""

import pandas as pd
import pyarrow as pa

from smearflow.storage import actions
from smearflow.storage.directory import StoreDirectory

_FOLDER = "corrections"


def migrate(directory: StoreDirectory, holders: pd.DataFrame) -> None:
    """Move each correction to the sample in which it was made. A stop in the middle is finished by a second call.

    If its image has since been regrouped, it goes to the samples that now hold that image.

    Parameters
    ----------
    directory : StoreDirectory
    holders : DataFrame
        `sample_id` and `content_hash` of the store's analysed images.
    """
    names = [name for name in directory.names(_FOLDER) if name.endswith(".parquet") and name[0] != "."]
    if not names:
        return
    old = pa.concat_tables([directory.get_table(f"{_FOLDER}/{name}") for name in names]).to_pandas()
    is_undo = old.undoes.notna()
    rows = old.assign(
        kind=is_undo.map({True: actions.UNDO, False: actions.LABEL}),
        value=old.undoes.where(is_undo, old.label),
        own_class=None,
        details=None,
    )
    samples_of = holders.groupby("content_hash").sample_id.agg(set).to_dict()

    def homes(image_id: str, content_hash: str) -> list[str]:
        made_in = image_id.partition("-")[0]
        holding = samples_of.get(content_hash, {made_in})
        return [made_in] if made_in in holding else sorted(holding)

    labels = rows[~is_undo]
    labels = labels.assign(sample_id=list(map(homes, labels.image_id, labels.content_hash, strict=True)))
    labels = labels.explode("sample_id")
    for sample_id, own in labels.groupby("sample_id"):
        actions.put_copies(directory, str(sample_id), actions.with_undos(own, rows))
    # Oldest first: an undo must outlast what it undoes, or a second call would bring that back.
    for name in names:
        directory.remove(f"{_FOLDER}/{name}")
    directory.remove(_FOLDER)
