"""One consistent reading of a store: its images, under the names and ids that users see."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from smearflow.storage import corrections, schemas
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import Index, newest_per_sample

DUPLICATE = "duplicate"
_DERIVATION = 2  # raise it when counting or the screen changes, and derived tables and reports are made again
_REVISED_BY = [
    "path",
    "region",
    "state",
    "reason",
    "content_hash",
    "count",
    "max_cells",
    "attributes",
    *schemas.BATCHES,
]


def distinct_names(samples: pd.DataFrame) -> pd.Series:
    """By `sample_id`: each sample's own name, with as many parent folders as set it apart, and then a number."""
    names = dict(zip(samples.sample_id, samples.sample_name, strict=True))
    parents = {
        key: [part for part in origin.replace("\\", "/").split("/")[1:-1] if part]
        if grouping in ("folder", "depth", "slide")
        else []
        for key, origin, grouping in zip(samples.sample_id, samples.sample_origin, samples.grouping, strict=True)
    }
    origins = dict(zip(samples.sample_id, samples.sample_origin, strict=True))
    while True:
        places = Counter(name for name, _ in {(name, origins[key]) for key, name in names.items()})
        clashing = [key for key, name in names.items() if places[name] > 1 and parents[key]]
        if not clashing:
            break
        for key in clashing:
            names[key] = f"{parents[key].pop()}/{names[key]}"
    taken, seen = set(names.values()), set()
    for key in sorted(names, key=lambda key: (int(key[12:] or 0), key)):  # a later sample in one folder has a suffix
        name, number = names[key], 1
        while names[key] in seen or (number > 1 and names[key] in taken):
            number += 1
            names[key] = f"{name} ({number})"
        seen.add(names[key])
    return pd.Series(names, dtype="str")


def image_ids(rows: pd.DataFrame) -> pd.Series:
    return rows.sample_id + "-" + rows.content_hash.fillna("unread").str[:16]


@dataclass(frozen=True)
class Snapshot:
    directory: StoreDirectory
    rows: pd.DataFrame  # the index, with `sample`, `image_id` and `status`
    corrections: pd.DataFrame

    @classmethod
    def take(cls, directory: StoreDirectory) -> Snapshot:
        rows = Index(directory).current()
        rows = rows.assign(sample=rows.sample_id.map(distinct_names(newest_per_sample(rows))).astype("str"))
        rows["image_id"] = image_ids(rows)
        # Of several copies, the one with the shortest path counts: "cell.jpg" before "cell - Copy.jpg".
        files = rows.loc[(rows.region == 0) & (rows.state == schemas.OK), ["image_id", "path"]]
        files = files[files.image_id.duplicated(keep=False)]
        first = files.iloc[np.argsort(files.path.str.len(), kind="stable")].drop_duplicates("image_id")
        original = rows.image_id.map(first.set_index("image_id").path).astype("str")
        copy = original.notna() & (original != rows.path)
        rows["status"] = rows.state.mask(copy, DUPLICATE)
        rows["reason"] = rows.reason.mask(copy, "a copy of " + original)
        return cls(directory, rows, corrections.in_force(directory))

    def of(self, sample_ids: pd.Index | list[str]) -> Snapshot:
        return Snapshot(self.directory, self.rows[self.rows.sample_id.isin(sample_ids)], self.corrections)

    @cached_property
    def with_results(self) -> pd.DataFrame:
        """The images, and the regions of slides, that count."""
        return self.rows[(self.rows.status == schemas.OK) & self.rows.outline_batch.notna()].reset_index(drop=True)

    @cached_property
    def revisions(self) -> pd.Series:
        """By `sample_id`: a number that changes whenever anything about the sample does."""
        actions = self.corrections.groupby("content_hash").action_id.agg("".join)
        totals = np.full(len(self.rows), _DERIVATION, np.uint64)
        for column in (
            self.rows["sample"],
            self.rows.content_hash.map(actions),
            *(self.rows[name] for name in _REVISED_BY),
        ):
            totals = (
                totals * np.uint64(1_000_003) + pd.util.hash_pandas_object(column.astype("str"), index=False).to_numpy()
            )
        return pd.Series(pd.util.hash_array(totals).view(np.int64), self.rows.index).groupby(self.rows.sample_id).sum()

    @cached_property
    def attributes(self) -> Mapping[str, dict[str, str]]:
        """By `sample_id`: what a sample sheet said of it."""
        said = newest_per_sample(self.rows[self.rows.attributes.notna()])
        return dict(zip(said.sample_id, map(json.loads, said.attributes), strict=True))

    def images(self) -> pd.DataFrame:
        files = self.rows[(self.rows.region == 0) & (self.rows.status != schemas.PENDING)]
        cells = self.rows.groupby(["sample_id", "path"]).n_cells.transform("sum")
        holders = files[files.status == schemas.OK].groupby("content_hash")["sample"].transform("size")
        shared = files.loc[holders.index[holders > 1]]
        names = shared.groupby("content_hash")["sample"].agg(list)
        also_in = [
            ", ".join([n for n in names[h][:6] if n != own][:5])
            for h, own in zip(shared.content_hash, shared["sample"], strict=True)
        ]
        columns = ["image_id", "sample", "path", "status", "reason", "problem", "layout", "width", "height"]
        columns += [
            "pixel_size_um",
            "pixel_size_source",
            "n_cells",
            "also_in",
            "custom_label",
            "sample_id",
            "content_hash",
            "kind",
        ]
        table = files.assign(n_cells=cells[files.index], also_in=pd.Series(also_in, shared.index, "str"))
        table = table.fillna({"reason": "", "problem": "", "also_in": ""})
        return table[columns + schemas.MADE_BY].sort_values(["sample", "path"], ignore_index=True)
