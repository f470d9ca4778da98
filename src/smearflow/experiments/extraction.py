"""Get a method's inputs for labelled images: from the store where it has them, and from the workers where not."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from smearflow.analysis import classifying
from smearflow.arrays import Array
from smearflow.classification import builtin, columns, crops
from smearflow.classification.methods import Method
from smearflow.classification.model import DESCRIBED_STAGES, WHOLE_IMAGE_PX, Model, image_columns
from smearflow.errors import InputError, SmearflowError
from smearflow.images.regions import IMAGE
from smearflow.inputs import discovery
from smearflow.paths import open_path
from smearflow.pipeline import execution, plan
from smearflow.pipeline.recipe import Recipe
from smearflow.pipeline.setup import Setup
from smearflow.runtime.progress import watcher
from smearflow.runtime.workers import WorkerLostError, Workers
from smearflow.storage import examples, models
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.examples import Examples
from smearflow.storage.index import EXAMPLES, Index, digest
from smearflow.storage.removed import Removed
from smearflow.tasks.describe import describe_batch

_IMAGES_PER_BATCH = 64
_FILE = ["path", "size", "mtime_ns", "content_hash", "kind", "unreadable"]


@dataclass(frozen=True)
class Extractor:
    """Segments, measures and classifies labelled images, and keeps the results apart from the store's samples."""

    directory: StoreDirectory
    workers: Workers
    pixel_size_um: float | None = None

    def _known(self) -> pd.DataFrame:
        return pd.concat([Index(self.directory).current(), Index(self.directory, EXAMPLES).current()])

    def fingerprinted(self, labels: pd.DataFrame) -> pd.DataFrame:
        """The label table with each file's size, time and content hash, less the images that were removed."""
        files = pd.DataFrame([discovery.describe(path) for path in labels.path.unique()])
        files = discovery.fingerprint(files.astype({"path": "str", "unreadable": "str"}), self._known())
        if len(wrong := files[files.kind != IMAGE]):
            raise InputError(
                f"{wrong.path.iloc[0]}: {wrong.unreadable.iloc[0] or 'a slide cannot be a labelled image.'}"
            )
        removed = Removed.read(self.directory)
        withdrawn = files.content_hash.map(removed.mark).isin(removed.marks)
        if withdrawn.all():
            raise InputError("All of these images were removed from the store, so it does not take them again.")
        if withdrawn.any():
            watcher().remarked(f"{withdrawn.sum()} labelled images that were removed from the store are left out.")
        return labels.merge(files.loc[~withdrawn, _FILE], on="path")

    def at_hand(self, labels: pd.DataFrame) -> pd.DataFrame:
        """Those rows of a table with `content_hash` whose image is still where the store last saw it, with its file."""
        known = self._known()
        files = known.loc[(known.kind == IMAGE) & known.content_hash.isin(labels.content_hash), ["path"]]
        files = files.loc[[open_path(path).exists() for path in files.path]].drop_duplicates()
        if files.empty:
            return labels[:0]
        files = self.fingerprinted(files).drop_duplicates("content_hash").set_index("content_hash")
        return labels.drop(columns=files.columns, errors="ignore").join(files, on="content_hash", how="inner")

    def inputs(self, labels: pd.DataFrame, method: Method, backbones: Iterable[bytes] = ()) -> Examples:
        """What a method reads, for the rows of a fingerprinted label table or of a table of corrections."""
        if method.whole_image:
            return self._of_whole_images(labels, list(backbones) or self.backbones(method))
        if method.from_builtin and columns.CROP in labels:
            classified = classifying.classify_crops(crops.for_classifier(labels[columns.CROP]))
            outputs = columns.of_network(classified.embeddings, classified.probabilities).set_axis(labels.index)
            return Examples(outputs, outputs, labels[columns.CROP])
        return examples.read(self.directory, labels, self.analysed(labels, method), method)

    def inputs_of(self, labels: pd.DataFrame, model: Model) -> Examples:
        """What a trained model reads, by the classifier and the backbones that it carries."""
        found = self.inputs(labels, model.method, model.backbones)
        if model.classifier is None:
            return found
        own = model.classifier_outputs(crops.for_classifier(found.crops)).set_axis(found.crops.index)
        return replace(
            found,
            inputs=pd.concat([found.inputs.drop(columns=own.columns, errors="ignore"), own], axis=1)[
                found.inputs.columns
            ],
        )

    def analysed(self, labels: pd.DataFrame, method: Method) -> pd.DataFrame:
        """The index row of each row of a fingerprinted label table, once the workers have done what was missing."""
        # Each way of segmenting and measuring is filed as a sample of its own, so that they all stay. So do
        # the rows of smearflow 0.1, which has other ids: its models are refitted from them.
        key = digest(EXAMPLES, method.segmenter, method.feature_set, self.pixel_size_um)[:12]
        files = labels[_FILE].drop_duplicates("path", ignore_index=True)
        files = files.assign(sample_id=key, sample_origin=key, sample_name=key, grouping=EXAMPLES)
        files["attributes"] = pd.Series(None, files.index, "str")
        index = Index(self.directory, EXAMPLES)
        known, analysed = (
            rows[rows.segmenter == method.segmenter] for rows in (index.current(), Index(self.directory).current())
        )
        recipe = Recipe(
            segmenter=method.segmenter,
            features=method.feature_set,
            model=builtin.NAME,
            pixel_size_um=self.pixel_size_um or "auto",
        )
        todo = plan.for_files(files, known, analysed, known[:0], recipe, Setup(self.directory))
        execution.execute(todo, index, self.workers)
        rows = index.current()
        return labels[["path"]].merge(rows[rows.sample_id == key], how="left")

    def backbones(self, method: Method) -> list[bytes]:
        """The ONNX of a whole-image method's networks, exported once per store."""
        found = []
        for name in method.backbones if method.whole_image else ():
            stamps = [discovery.describe(str(file)) for file in sorted(Path(name).glob("*.*"))]
            onnx = models.exported(self.directory, source := digest(name, DESCRIBED_STAGES, *stamps))
            if onnx is None:
                from smearflow.classification import backbones

                models.keep_backbone(self.directory, onnx := backbones.describer(name, WHOLE_IMAGE_PX), source)
            found.append(onnx)
        return found

    def _vectors(self, images: pd.DataFrame, onnx: bytes, refused: dict[str, str]) -> dict[str, Array]:
        key, wanted = models.keep_backbone(self.directory, onnx), set(images.content_hash)
        missing = images[~images.content_hash.isin(list(models.vectors(self.directory, key, wanted)))]
        starts = list(range(0, len(missing), _IMAGES_PER_BATCH))
        done = 0
        self.workers.expect(len(starts), len(starts))
        while starts or len(self.workers):
            while starts and len(self.workers) < 2 * self.workers.threads:
                batch = pa.Table.from_pandas(missing.take(np.arange(starts.pop(), len(missing))[:_IMAGES_PER_BATCH]))
                self.workers.submit(describe_batch, len(batch), location=self.directory.location, key=key, images=batch)
            count, result = self.workers.next_done()
            if isinstance(result, WorkerLostError):
                raise SmearflowError("A worker was lost while describing images. Run again to go on from there.")
            if isinstance(result, Exception):
                raise result
            refused |= result
            watcher().advanced(done := done + count, len(missing))
        return models.vectors(self.directory, key, wanted)

    def _of_whole_images(self, labels: pd.DataFrame, backbones: list[bytes]) -> Examples:
        refused: dict[str, str] = {}
        found = [
            self._vectors(labels[["path", "content_hash"]].drop_duplicates("content_hash"), onnx, refused)
            for onnx in backbones
        ]
        read = labels.content_hash[labels.content_hash.isin(list(found[0]))]
        inputs = image_columns([np.array([vectors[content] for content in read]) for vectors in found]).set_axis(
            read.index
        )
        return Examples(inputs, refused=refused)
