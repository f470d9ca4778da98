"""Labelled samples with their cells: from a table of images, or from the samples that a store has analysed."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from smearflow.cell_types import spelling
from smearflow.classification import columns, crops
from smearflow.classification.methods import Method
from smearflow.classification.model import Model
from smearflow.classification.sample_model import SampleCells
from smearflow.errors import InputError
from smearflow.experiments.extraction import Extractor
from smearflow.inputs.labels import TEST
from smearflow.networks import shipped
from smearflow.storage import examples, scores
from smearflow.storage.index import digest
from smearflow.storage.store import Store


@dataclass(frozen=True)
class LabelledSamples:
    """`cells.sample` holds each cell's value of the column `key` in `table`."""

    table: pd.DataFrame  # a row for each: key, label, sample, patient, split, images (a set of hashes), content_hash
    cells: SampleCells
    crops: pd.Series
    refused: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def cells_for(self, model: Model) -> SampleCells:
        """The cells, with the embeddings of the classifier that a model carries."""
        if model.classifier is None:
            return self.cells
        outputs = model.classifier_outputs(crops.for_classifier(self.crops))
        return replace(self.cells, embeddings=outputs[columns.EMBEDDING].to_numpy())


def _one_row_each(rows: pd.DataFrame) -> pd.DataFrame:
    """From rows with `key` and `content_hash`. A sample with any image in the test split is tested."""
    by_sample = rows.groupby("key")
    if len(mixed := by_sample.label.unique().loc[lambda labels: labels.map(len) > 1]):
        raise InputError(
            f"The sample {by_sample['sample'].first()[mixed.index[0]]} has several labels: "
            f"{', '.join(mixed.iloc[0][:4])}. Name the column that holds the samples' labels with --label."
        )
    table = by_sample[["label", "sample", "patient"]].first()
    table["split"] = np.where((rows.split == TEST).groupby(rows.key).any(), TEST, "")
    table["images"] = by_sample.content_hash.agg(frozenset)
    table["content_hash"] = [digest(*sorted(images)) for images in table.images]
    return table.reset_index()


def _of_images(extractor: Extractor, given: pd.DataFrame, method: Method) -> LabelledSamples:
    rows = extractor.fingerprinted(given)
    alone = (rows["sample"] == "") & (rows.patient == "")
    # In a folder for each class, AML/1 and APL/1 are two samples.
    in_class_folder = [f"/{row.label}/{row.sample}/" in row.path for row in rows.itertuples()]
    names = [rows.patient, rows["sample"], rows.label.where(in_class_folder, ""), rows.path.where(alone, "")]
    rows["key"] = rows.groupby(names).ngroup()
    table = _one_row_each(rows)
    rows = rows.drop_duplicates(["key", "content_hash"])
    images = extractor.analysed(rows, method)
    cells, cell_crops = examples.counted_cells(extractor.directory, images, rows.key.to_numpy())
    remarks = [f"{alone.sum()} images name no sample or patient, so each is taken for a sample."] if alone.any() else []
    return LabelledSamples(table, cells, cell_crops, examples.refused(images), remarks)


def _matched(store: Store, given: pd.DataFrame | None, column: str) -> tuple[pd.DataFrame, list[str]]:
    """The store's samples that have a label, in the table or else in their sheet."""
    known, said = store.catalogue()[["sample"]].rename_axis("sample_id").reset_index(), store.snapshot().attributes

    def from_sheet(name: str) -> list[str]:
        return [str(said.get(sample_id, {}).get(name, "")) for sample_id in known.sample_id]

    known["patient"] = from_sheet("patient")
    if given is None:
        rows = known.assign(label=from_sheet(spelling(column)), split="").query("label != ''")
        if rows.empty:
            sheet_columns = ", ".join(store.sheet_columns()) or "none"
            raise InputError(
                f"No sample of the store has a value for {column!r}. Its sheets' columns: {sheet_columns}."
            )
        return rows, []
    name = "sample" if (given["sample"] != "").all() else "patient"
    if name == "sample":  # "p7" stands for "day1/p7", if no other sample ends so
        endings = known["sample"].str.replace(r".*/", "", regex=True)
        by_ending = ~known["sample"].isin(given["sample"]) & ~endings.duplicated(keep=False)
        known["sample"] = known["sample"].mask(by_ending, endings)
    rows = known[known[name] != ""].merge(given, on=name, suffixes=("", "_given"))
    if name == "sample":
        rows["patient"] = rows.patient_given.where(rows.patient_given != "", rows.patient)
    absent = sorted(set(given[name]) - set(rows[name]))
    if rows.empty:
        raise InputError(f"The store has no {name} {absent[0]!r}, nor any other of the table. Analyse them first.")
    return rows, [f"{len(absent)} of the table's {name}s are not in the store, and were left out."] if absent else []


def _of_store(store: Store, given: pd.DataFrame | None, column: str) -> LabelledSamples:
    rows, remarks = _matched(store, given, column)
    rows["key"], sample_ids = pd.factorize(rows.sample_id)
    snapshot = store.snapshot_of(list(sample_ids))
    if scores.classified_by_others(snapshot, shipped.digest(shipped.CLASSIFIER)):
        raise InputError(
            "Some of these samples were classified by an earlier version. Run `smearflow reprocess` first."
        )
    cell_ids, cells = scores.voting_cells(snapshot, pd.concat([store.cells(key) for key in sample_ids]))
    table = _one_row_each(rows.merge(snapshot.with_results[["sample_id", "content_hash"]].drop_duplicates()))
    cells = replace(cells, sample=sample_ids.get_indexer(cells.sample))
    return LabelledSamples(table, cells, scores.stored_crops(snapshot, cell_ids), remarks=remarks)


def read(extractor: Extractor, given: pd.DataFrame | None, column: str | None, method: Method) -> LabelledSamples:
    """The samples that have a label.

    Parameters
    ----------
    extractor : Extractor
    given : DataFrame, optional
        From `labels.read_samples`. Without paths it names samples or patients of the store.
    column : str, optional
        Without a table, the column of the store's sample sheet that holds the label.
    method : Method
    """
    if given is not None and (given.path != "").all():
        return _of_images(extractor, given, method)
    return _of_store(Store(extractor.directory), given, column or "label")
