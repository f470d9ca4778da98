"""Which of a store's samples an export holds, and under which names."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from smearflow.errors import InputError
from smearflow.export.anonymous import Codes, anonymous_table
from smearflow.export.folder import safe_name
from smearflow.images import files
from smearflow.report import publishing, summary
from smearflow.report.summary import Summary
from smearflow.storage import laboratory
from smearflow.storage.derived import Tables
from smearflow.storage.snapshot import Snapshot
from smearflow.storage.store import Store


class Selection:
    """The samples to export. Everything that a format writes of them passes through `shown` or `name_of`.

    Parameters
    ----------
    store : Store
    samples : sequence of str
        Names or ids; none for all.
    anonymous : bool
    columns : sequence of str
        Columns of the sample sheet that were asked for.
    """

    def __init__(self, store: Store, samples: Sequence[str], anonymous: bool, columns: Sequence[str]) -> None:
        self.store, self.is_whole_store = store, not samples
        self.codes = Codes(store.directory.secret("anonymous export").encode()) if anonymous else None
        self._names: dict[str, str] = store.catalogue()["sample"].to_dict()
        ids = {name: key for key, name in self._names.items()} | {key: key for key in self._names}
        if unknown := [name for name in samples if name not in ids]:
            raise InputError(f"The store has no sample {unknown[0]!r}. reports/index.html in the store lists them.")
        # Anonymous samples stand in the order of their codes, since that of their names would give them away.
        self.sample_ids = sorted({ids[name] for name in samples} or self._names, key=self.name_of)

        known = store.sheet_columns()
        if unknown := [name for name in columns if name not in known]:
            listed = ", ".join(known) or "none"
            raise InputError(f"No sample sheet has given the column {unknown[0]!r}. The store has: {listed}.")
        self.columns = list(columns)

    def name_of(self, sample_id: str) -> str:
        """A sample's name, or its code."""
        return self.codes.sample(sample_id) if self.codes else self._names[sample_id]

    def id_of(self, sample_id: str) -> str:
        """A sample's id, or its code."""
        return self.codes.sample(sample_id) if self.codes else sample_id

    def owners(self) -> set[str] | None:
        """The ids or codes of the samples, or None if the whole store is exported."""
        return None if self.is_whole_store else set(map(self.id_of, self.sample_ids))

    def cell_id_of(self, cell_id: str) -> str:
        """A cell's id, or its code."""
        return self.codes.cell(cell_id) if self.codes else cell_id

    def image_stems(self, images: pd.DataFrame) -> list[str]:
        """A distinct file name, without an ending, for each of one sample's rows of `images()`."""
        if self.codes:
            return [self.codes.image(image_id) for image_id in images.image_id]
        stems = images.path.map(lambda path: safe_name(files.stem(path))).astype("str")
        clashing = stems.str.casefold().duplicated(keep=False)
        return list(stems.mask(clashing, stems + "-" + images.content_hash.str[:8]))

    def shown(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of images, cells or measurements as it may be written."""
        return anonymous_table(table, self.codes).reset_index(drop=True) if self.codes else table

    def samples(self) -> pd.DataFrame:
        """The samples' rows of `samples()` as they may be written."""
        snapshot = self.store.snapshot_of(self.sample_ids)
        samples = Tables.of_snapshot(snapshot).samples.drop(columns="revision")
        return self._shown_samples(snapshot, samples).reset_index(drop=True)

    def _shown_samples(self, snapshot: Snapshot, samples: pd.DataFrame) -> pd.DataFrame:
        if not self.codes:
            return samples
        given = {name for said in snapshot.attributes.values() for name in said}
        # A sheet's column that has the name of one of smearflow's own stands under `sheet_NAME`.
        place = {name: name for name in given}
        place |= {
            name: f"sheet_{name}" for name in given if f"sheet_{name}" in samples and f"sheet_{name}" not in given
        }
        private = [place[name] for name in given if name not in (*self.columns, "patient")]
        if "wbc" not in self.columns:
            private.append("wbc_corrected")
        asked_for = [place[name] for name in given if name in self.columns]
        return anonymous_table(samples.drop(columns=private, errors="ignore"), self.codes, asked_for)

    def portions(self) -> Iterator[tuple[Snapshot, pd.DataFrame, pd.DataFrame]]:
        """The snapshot, the samples and the cells of a few samples at a time, with their true names."""
        return publishing.in_portions(self.store, self.sample_ids)

    def summaries(self, snapshot: Snapshot, samples: pd.DataFrame) -> Iterator[tuple[str, dict[Any, Any], Summary]]:
        """For each of a portion's samples: its true id, its row as it may be written, and what its report says."""
        directory = self.store.directory
        printed = laboratory.read(directory).report
        shown = self._shown_samples(snapshot, samples).loc[samples.index]
        for true, row in zip(samples.to_dict("records"), shown.to_dict("records"), strict=True):
            said = snapshot.attributes.get(true["sample_id"], {})
            if self.codes:  # not even the laboratory is named: it says where a patient was seen
                name, sheet = "", summary.chosen(said | {"patient": row.get("patient")}, ["patient", *self.columns])
            else:
                name = printed.laboratory
                sheet = summary.chosen(said, [*summary.ALWAYS_PRINTED, *printed.sheet_columns, *self.columns])
            yield true["sample_id"], row, summary.summarise(row, laboratory.band_of(directory, true), name, sheet)
