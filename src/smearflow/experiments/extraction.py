"""Get a method's inputs for labelled images: from the store where it has them, and from the workers where not."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pyarrow as pa

from smearflow.analysis import classifying
from smearflow.arrays import Array
from smearflow.classification import builtin, columns
from smearflow.classification.methods import Method
from smearflow.classification.model import WHOLE_IMAGE_PX, image_columns
from smearflow.errors import InputError, SmearflowError
from smearflow.images.regions import IMAGE
from smearflow.inputs import discovery
from smearflow.pipeline import execution, plan
from smearflow.pipeline.models import model_versions
from smearflow.pipeline.staleness import Options
from smearflow.runtime.progress import watcher
from smearflow.runtime.workers import WorkerLostError, Workers
from smearflow.storage import examples, models
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.examples import Examples
from smearflow.storage.index import EXAMPLES, Index, digest
from smearflow.tasks.describe import describe_batch

_IMAGES_PER_BATCH = 64
_FILE = ["path", "size", "mtime_ns", "content_hash", "kind", "unreadable"]


@dataclass(frozen=True)
class Extractor:
    directory: StoreDirectory
    workers: Workers
    pixel_size_um: float | None = None

    def fingerprinted(self, labels: pd.DataFrame) -> pd.DataFrame:
        """The label table with each file's size, time and content hash."""
        files = pd.DataFrame([discovery.describe(path) for path in labels.path.unique()]).astype(
            {"path": "str", "unreadable": "str"}
        )
        known = pd.concat([Index(self.directory).current(), Index(self.directory, EXAMPLES).current()])
        files = discovery.fingerprint(files, known)
        if len(wrong := files[files.kind != IMAGE]):
            raise InputError(
                f"{wrong.path.iloc[0]}: {wrong.unreadable.iloc[0] or 'a slide cannot be a labelled image.'}"
            )
        return labels.merge(files[_FILE], on="path", how="left")

    def inputs(self, labels: pd.DataFrame, method: Method, backbones: Iterable[bytes] = ()) -> Examples:
        if method.whole_image:
            return self._of_whole_images(labels, list(backbones) or self.backbones(method))
        if columns.CROP in labels:
            return self._of_crops(labels[columns.CROP])
        return self._of_cells(labels, method)

    def _of_crops(self, crops: pd.Series) -> Examples:
        typed = classifying.classify_crops(np.stack([imagecodecs.jpeg8_decode(crop) for crop in crops]))
        return Examples(
            columns.of_network(typed.embeddings, typed.probabilities).set_axis(crops.index), crops, pd.DataFrame(), {}
        )

    def _of_cells(self, labels: pd.DataFrame, method: Method) -> Examples:
        # Each way of outlining and measuring is filed as a sample of its own, so that they all stay.
        recipe = digest(method.segmenter, method.feature_set, self.pixel_size_um)[:12]
        files = labels[_FILE].drop_duplicates("path", ignore_index=True)
        files = files.assign(sample_id=recipe, sample_origin=recipe, sample_name=recipe, grouping=EXAMPLES)
        files["attributes"] = pd.Series(None, files.index, "str")
        index = Index(self.directory, EXAMPLES)
        known, analysed = (
            rows[rows.segmenter == method.segmenter] for rows in (index.current(), Index(self.directory).current())
        )
        options = Options(method.segmenter, method.feature_set, builtin.NAME, self.pixel_size_um or "auto")
        todo = plan.for_files(files, known, analysed, known[:0], options, model_versions(self.directory))
        execution.execute(todo, index, self.workers)
        rows = index.current()
        return examples.read(
            self.directory, labels, labels[["path"]].merge(rows[rows.sample_id == recipe], how="left"), method
        )

    def backbones(self, method: Method) -> list[bytes]:
        """The ONNX of a whole-image method's networks, exported once per store."""
        found = []
        for name in method.backbones if method.whole_image else ():
            stamps = [discovery.describe(str(file)) for file in sorted(Path(name).glob("*.*"))]
            onnx = models.exported(self.directory, source := digest(name, *stamps))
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
        while starts or len(self.workers):
            while starts and len(self.workers) < 2 * self.workers.threads:
                batch = pa.Table.from_pandas(missing.take(np.arange(starts.pop(), len(missing))[:_IMAGES_PER_BATCH]))
                self.workers.submit(describe_batch, len(batch), location=self.directory.location, key=key, images=batch)
            count, result = self.workers.next_done()
            if isinstance(result, WorkerLostError):
                raise SmearflowError("A worker was lost while describing images. Run again to go on from there.")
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
        return Examples(inputs, pd.Series(dtype=object), pd.DataFrame(), refused)
