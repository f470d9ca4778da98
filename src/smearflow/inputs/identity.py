"""Which stored sample, if any, each group of files is. Content decides; a path is only an attribute."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import pandas as pd

from smearflow.errors import InputError
from smearflow.images.files import stamp
from smearflow.inputs.sheets import Sheet
from smearflow.segmentation.quality import NO_SMEAR
from smearflow.storage import schemas
from smearflow.storage.index import digest, newest_per_sample


def still_holds(row: Mapping[Any, Any]) -> bool:
    """Whether a stored file is in its place, unchanged."""
    try:
        return stamp(row["path"]) == (row["size"], row["mtime_ns"])
    except FileNotFoundError, NotADirectoryError:
        return False
    except OSError:
        return True  # out of reach is not gone


class _Known:
    def __init__(self, known: pd.DataFrame, files: pd.DataFrame) -> None:
        self.ids = set(known.sample_id.unique())
        self.at_origin: dict[str, list[str]] = defaultdict(list)
        newest = newest_per_sample(known)
        for sample_id, origin in zip(newest.sample_id, newest.sample_origin, strict=True):
            self.at_origin[origin].insert(0, sample_id)
        # A blank or broken file can be the same for two patients, so it says nothing of whose sample this is.
        telling = (known.state != schemas.REFUSED) & (known.problem != NO_SMEAR) & known.content_hash.notna()
        self._rows = known.loc[telling, ["sample_id", "path", "size", "mtime_ns", "content_hash"]]
        self._of_sample = self._rows.groupby("sample_id").indices
        self._now = files.set_index("path").content_hash
        pairs = (
            files[["sample_origin", "content_hash"]]
            .drop_duplicates()
            .merge(self._rows[["sample_id", "content_hash"]].drop_duplicates())
        )
        self.overlap: dict[str, Counter[str]] = defaultdict(Counter)
        for (origin, sample_id), shared in pairs.groupby(["sample_origin", "sample_id"]).size().to_dict().items():
            self.overlap[origin][sample_id] = shared

    def size(self, sample_id: str) -> int:
        return int(self._rows.content_hash.iloc[self._of_sample.get(sample_id, [])].nunique())

    def remains(self, sample_id: str, belongs: Callable[[str], bool] | None = None) -> bool:
        """Whether a sample still has a file in its place: anywhere, or outside this run at a path that `belongs`."""
        for row in self._rows.iloc[self._of_sample.get(sample_id, [])].to_dict("records"):
            if row["path"] in self._now.index:
                if belongs is None and self._now[row["path"]] == row["content_hash"]:
                    return True
            elif (belongs is None or belongs(row["path"])) and still_holds(row):
                return True
        return False


def _with(files: pd.DataFrame, sheet: Sheet | None) -> Callable[[str], bool]:
    """Whether another path goes with one sample's files: it lies beside them, or the sheet gives it their sample."""
    folders, name = {path.rpartition("/")[0] for path in files.path}, files.sample_name.iloc[0]
    return lambda path: path.rpartition("/")[0] in folders or (sheet is not None and sheet.sample_at(path) == name)


def sample_ids(files: pd.DataFrame, known_files: pd.DataFrame, sheet: Sheet | None) -> pd.Series:
    """Each file's `sample_id`."""
    known, groups = _Known(known_files, files), files.groupby("sample_origin").indices
    ids: dict[Any, str] = {}
    for origin, members in groups.items():
        here, overlap = known.at_origin[origin], known.overlap[str(origin)]
        same = sorted(
            (sample_id for sample_id in here if overlap[sample_id]), key=lambda sample_id: -overlap[sample_id]
        )
        if here and not same:
            belongs = _with(files.iloc[members], sheet)
            same = [sample_id for sample_id in here if not known.size(sample_id) or known.remains(sample_id, belongs)]
        if same:
            ids[origin] = same[0]
    claimed = set(ids.values())
    for origin in sorted(groups.keys() - ids.keys(), key=str):
        moved = (
            sample_id
            for sample_id, shared in known.overlap[str(origin)].most_common()
            if sample_id not in claimed and 2 * shared > known.size(sample_id) and not known.remains(sample_id)
        )
        # The id follows from the place, so that two runs at once give a new sample the same one.
        new = (digest(origin)[:12] + str(number or "") for number in count())
        ids[origin] = next(moved, None) or next(sample_id for sample_id in new if sample_id not in known.ids)
        claimed.add(ids[origin])
    return files.sample_origin.map(ids).astype("str")


def kept_apart(files: pd.DataFrame) -> pd.Series:
    """Regrouping stored files must not join two samples that only ever shared a folder or a name."""
    stays = files.sample_origin == files.stored_origin
    joined = files[~stays | files.attributes.notna()].groupby(["sample_name", "stored_origin"]).stored_id.nunique()
    if (joined > 1).any():
        name, place = joined.idxmax()
        raise InputError(f"{place} has held several samples, and all would become {name}. Choose one with --sample.")
    return files.sample_id.mask(stays, files.stored_id)


def departed(files: pd.DataFrame, known_files: pd.DataFrame) -> pd.DataFrame:
    """The stored files that have moved or been regrouped, or have vanished without leaving a result to keep."""
    now = files[["path", "sample_id", "content_hash"]].rename(
        columns={"sample_id": "now_in", "content_hash": "now_holds"}
    )
    columns = ["sample_id", "path", "size", "mtime_ns", "content_hash", "state"]
    rows = known_files[columns].merge(now, on="path", how="left")
    rows = rows[rows.now_in != rows.sample_id]
    if rows.empty:
        return rows
    regrouped = rows.now_in.notna() & ((rows.now_holds == rows.content_hash) | (rows.state != schemas.OK))

    def pairs(table: pd.DataFrame, column: pd.Series) -> pd.Series:
        return table.sample_id + "/" + column.fillna("")

    arrived = files[~pairs(files, files.path).isin(pairs(known_files, known_files.path))]
    names, arrived_names = (table.path.str.replace(r".*/", "", regex=True) for table in (rows, arrived))
    moved_ids = files.sample_id[
        files.sample_origin != files.sample_id.map(newest_per_sample(known_files).set_index("sample_id").sample_origin)
    ]
    replaced = (
        rows.content_hash.isin(arrived.content_hash.dropna())
        | pairs(rows, rows.content_hash).isin(pairs(files, files.content_hash))
        | (rows.sample_id.isin(moved_ids) & pairs(rows, names).isin(pairs(arrived, arrived_names)))  # moved, and edited
        | (rows.sample_id.isin(files.sample_id) & (rows.state != schemas.OK))
    )
    doubtful = rows[replaced & ~regrouped]
    return pd.concat([rows[regrouped], doubtful.loc[[not still_holds(row) for row in doubtful.to_dict("records")]]])
