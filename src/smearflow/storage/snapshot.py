"""One consistent reading of some samples: their images, under the names and ids that users see."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from smearflow.differential import copies
from smearflow.storage import actions, laboratory, models, schemas, sheet_columns
from smearflow.storage.catalogue import Catalogue, hashed
from smearflow.storage.directory import StoreDirectory

DUPLICATE = "duplicate"
_DERIVATION = 3  # raise it when counting changes, and derived tables and reports are made again
_MOST_NAMED = 5
_IMAGE_COLUMNS = [
    *("image_id", "sample", "path", "status", "reason", "problem", "layout", "width", "height", "pixel_size_um"),
    *("pixel_size_source", "n_cells", "also_in", "custom_label", "sample_id", "content_hash", "kind", *schemas.MADE_BY),
]


def image_ids(rows: pd.DataFrame) -> pd.Series:
    """The `image_id` of index rows."""
    return rows.sample_id + "-" + rows.content_hash.fillna("unread").str[:16]


def revisions(directory: StoreDirectory, samples: pd.DataFrame) -> pd.Series:
    """By `sample_id`, for rows of the catalogue: a number that changes whenever anything about the sample does."""
    store_wide = f"{_DERIVATION} {laboratory.stamp(directory)} {models.scoring_version(directory)}"
    own = samples[["sample", "warnings", "attributes"]].assign(
        work=actions.stamps(directory, samples.index).to_numpy(), store_wide=store_wide
    )
    return hashed(own) + samples.rows_digest


def _originals(directory: StoreDirectory, rows: pd.DataFrame) -> pd.Series:
    """By `image_id`: the path of the file that counts, for each picture that a sample has in several files."""
    files = rows[(rows.region == 0) & (rows.state == schemas.OK)]
    # Of several copies, the one with the shortest path counts: "cell.jpg" before "cell - Copy.jpg".
    files = files[["image_id", "sample_id", "path", "content_hash", "thumbprint", "width", "height"]].iloc[
        np.argsort(files.path.str.len(), kind="stable")
    ]
    same_bytes = files[files.image_id.duplicated(keep=False)].drop_duplicates("image_id")
    original = dict(zip(same_bytes.image_id, same_bytes.path, strict=True))
    files = files.dropna(subset="thumbprint").drop_duplicates("image_id")
    pairs = copies.copy_pairs(
        files.thumbprint.tolist(), files.groupby(["sample_id", "width", "height"]).ngroup().to_numpy()
    )
    if len(pairs):
        # A file on which a person has worked is never the copy.
        work = actions.read(directory, files.sample_id.iloc[pairs[:, 0]].unique())
        ids, paths, worked = files.image_id.tolist(), files.path.tolist(), files.image_id.isin(image_ids(work)).tolist()
        copied: set[int] = set()
        for first, second in sorted(pairs.tolist()):
            kept, copy = (second, first) if worked[second] else (first, second)
            if not worked[copy] and not {kept, copy} & copied:
                copied.add(copy)
                original[ids[copy]] = paths[kept]
    return pd.Series(original, dtype="str")


@dataclass(frozen=True)
class Snapshot:
    """Some samples, or all, as they were at one moment."""

    directory: StoreDirectory
    catalogue: Catalogue  # of the whole store
    rows: pd.DataFrame  # the samples' part of the index, with `sample`, `image_id` and `status`
    revisions: pd.Series  # by `sample_id`
    reviewed: bool = True  # whether people's work applies

    @classmethod
    def take(
        cls, directory: StoreDirectory, catalogue: Catalogue | None = None, sample_ids: Collection[str] | None = None
    ) -> Snapshot:
        """Read the samples with `sample_ids`, or all, as `catalogue` has them, or as they are now."""
        catalogue = catalogue or Catalogue.read(directory)
        samples = catalogue.of(sample_ids)
        stamps = revisions(directory, samples)  # before anything is read, so that they are never the newer
        rows = catalogue.rows(samples.index)
        rows = rows.assign(sample=rows.sample_id.map(samples["sample"]).astype("str"), image_id=image_ids(rows))
        original = rows.image_id.map(_originals(directory, rows)).astype("str")
        copy = original.notna() & (original != rows.path)
        rows["status"] = rows.state.mask(copy, DUPLICATE)
        rows["reason"] = rows.reason.mask(copy, "a copy of " + original)
        return cls(directory, catalogue, rows, stamps)

    def of(self, sample_ids: Collection[str]) -> Snapshot:
        """The part that concerns some samples."""
        return self.with_rows(self.rows[self.rows.sample_id.isin(sample_ids)])

    def with_rows(self, rows: pd.DataFrame) -> Snapshot:
        """The part that concerns some of `rows`."""
        return replace(self, rows=rows, revisions=self.revisions[self.revisions.index.isin(rows.sample_id)])

    def without_work(self) -> Snapshot:
        """The same samples as they were before any person looked at them."""
        return replace(self, reviewed=False, revisions=~self.revisions)

    @cached_property
    def with_results(self) -> pd.DataFrame:
        """The images, and the regions of slides, that count."""
        return self.rows[(self.rows.status == schemas.OK) & self.rows.outline_batch.notna()].reset_index(drop=True)

    @cached_property
    def work(self) -> pd.DataFrame:
        """Everything that people did to the samples, as `actions.read` gives it."""
        return actions.read(self.directory, self.revisions.index if self.reviewed else [])

    @cached_property
    def warnings(self) -> pd.Series:
        """By `sample_id`: a sentence a line, or an empty text."""
        return self.catalogue.samples.warnings.reindex(self.revisions.index)

    @cached_property
    def attributes(self) -> Mapping[str, dict[str, sheet_columns.Value]]:
        """By `sample_id`: what a sample sheet said of it."""
        said = self.catalogue.samples.attributes.reindex(self.revisions.index).dropna()
        return {key: sheet_columns.parse(text) for key, text in said.to_dict().items()}

    def _also_in(self, files: pd.DataFrame) -> pd.Series:
        samples = self.catalogue.samples.sort_values("sample")
        shared = samples[samples.shared_hashes != ""].set_index("sample").shared_hashes.str.split().explode()
        names = shared.groupby(shared.to_numpy()).groups
        files = files[(files.status == schemas.OK) & files.content_hash.isin(list(names))]
        others = (
            [name for name in names[content][: _MOST_NAMED + 1] if name != own][:_MOST_NAMED]
            for content, own in zip(files.content_hash, files["sample"], strict=True)
        )
        return pd.Series([", ".join(map(str, some)) for some in others], files.index, "str")

    def images(self) -> pd.DataFrame:
        """A row for each file that has been analysed or refused."""
        files = self.rows[(self.rows.region == 0) & (self.rows.status != schemas.PENDING)]
        cells = self.rows.groupby(["sample_id", "path"]).n_cells.transform("sum")
        table = files.assign(n_cells=cells[files.index], also_in=self._also_in(files))
        table = table.fillna({"reason": "", "problem": "", "also_in": ""})
        return table[_IMAGE_COLUMNS].sort_values(["sample", "path"], ignore_index=True)
