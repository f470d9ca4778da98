"""What the review pages read from a store, cached for as long as it holds."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from smearflow.cell_types import LABELS
from smearflow.errors import ImageError, InputError
from smearflow.images.encode import jpeg
from smearflow.images.regions import Window, region_of
from smearflow.images.resample import rescale
from smearflow.networks.shipped import CROP_UM
from smearflow.report import content, publishing
from smearflow.report.rendering import svg_path
from smearflow.storage import cells, corrections, sources
from smearflow.storage.derived import Derived
from smearflow.storage.snapshot import Snapshot
from smearflow.storage.store import Store

Record = dict[Any, Any]
_FIELD_UM, _FIELD_PX = 34.0, 640
_REPUBLISH_AFTER_S = 2.0
_MEASUREMENTS = {
    "cell_diameter_um": "Diameter, µm",
    "cell_area_um2": "Area, µm²",
    "nucleus_area_um2": "Nucleus, µm²",
    "nucleus_to_cell_ratio": "Nucleus to cell",
    "nucleus_circularity": "Circularity",
    "nucleus_lobes": "Lobes",
}


class Session:
    def __init__(self, store: Store) -> None:
        self.store, self.lock = store, threading.RLock()
        self._timer: threading.Timer | None = None
        self._publishing = threading.Lock()
        self._crops_at = lru_cache(3)(self._read_crops)

    def snapshot(self, sample_id: str) -> Snapshot:
        with self.lock:
            return self.store.snapshot(sample_id)

    def samples(self) -> list[Record]:
        with self.lock:
            return list(publishing.flagged_first(self.store.samples()).to_dict("records"))

    def sample(self, sample_id: str) -> tuple[Record, pd.DataFrame]:
        """A sample's row and its cells, least certain first."""
        derived = Derived(self.snapshot(sample_id))
        return derived.samples.to_dict("records")[0], derived.cells.to_pandas().sort_values("confidence", kind="stable")

    def extras(self, sample_id: str) -> tuple[dict[str, list[bytes]], list[Record]]:
        """The pictures of red cells and platelets, and the corrections that no longer lie in a cell."""
        snapshot = self.snapshot(sample_id)
        orphans = corrections.newest(cells.matched_corrections(snapshot)).query("cell_id.isna()")
        pictures = content.gather(snapshot, cells.SCHEMA.empty_table().to_pandas(), galleries=False)[
            sample_id
        ].small_pictures
        return pictures, list(orphans.to_dict("records"))

    def _read_crops(self, sample_id: str, edition: str) -> dict[str, bytes]:
        found = cells.table_with_ids(self.snapshot(sample_id), "outlines", ["cell", "crop"])
        return dict(zip(found.cell_id, found.crop, strict=True))

    def crop(self, cell_id: str, edition: str) -> bytes | None:
        with self.lock:
            return self._crops_at(cell_id.partition("-")[0], edition).get(cell_id)

    def edition(self, sample_id: str) -> str:
        """Changes when a sample is outlined again, after which a cell's number may mean another cell."""
        return format(
            int(
                pd.util.hash_pandas_object(
                    self.snapshot(sample_id).with_results.outline_batch.drop_duplicates(), index=False
                ).sum()
            ),
            "x",
        )

    def cell(self, cell_id: str) -> Record:
        """A cell in its field, with its outlines, probabilities and main measurements."""
        image_id, _, number = cell_id.rpartition("-")
        if not number.isdecimal():
            raise InputError(f"The store has no cell {cell_id!r}.")
        whole = self.snapshot(cell_id.partition("-")[0])
        rows = whole.with_results[whole.with_results.image_id == image_id]
        part = Snapshot(whole.directory, rows[rows.region == region_of(int(number))], whole.corrections)
        found: Record = {}
        for table in ("outlines", "types", "features"):
            stored = cells.table_with_ids(part, table)
            if cell_id not in set(stored.cell_id):
                raise InputError(f"The store has no cell {cell_id!r}.")
            found |= stored[stored.cell_id == cell_id].to_dict("records")[0]
        row = part.rows.to_dict("records")[0]
        x, y, size_um = found["crop_x"], found["crop_y"], row["pixel_size_um"]
        window = (
            Window(round(x), round(y), round(x), round(y))
            .grown(round(_FIELD_UM / 2 / size_um))
            .clip(row["width"], row["height"])
        )
        try:
            picture = jpeg(rescale(sources.reader(row)(window), min(1.0, _FIELD_PX / window.width)))
            view = 10 * size_um * np.array([window.left - x - 0.5, window.top - y - 0.5, window.width, window.height])
        except ImageError:
            picture, view = found["crop"], 10 * CROP_UM * np.array([-0.5, -0.5, 1, 1])
        return {
            "picture": picture,
            "view": view.round().astype(int).tolist(),
            "outline": svg_path([found["outline"]], x, y, size_um),
            "nucleus": svg_path(found["nucleus_outlines"], x, y, size_um),
            "likeliest": sorted(zip(LABELS, found["probabilities"], strict=True), key=lambda pair: -pair[1])[:4],
            "measurements": {title: found[name] for name, title in _MEASUREMENTS.items() if name in found},
            "estimated": row["pixel_size_source"] == "estimated",
            "path": row["path"],
            "custom_label": found["custom_label"],
        }

    def changed(self) -> None:
        """Write the reports again once the reviewer pauses."""
        with self.lock:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(_REPUBLISH_AFTER_S, self._publish)
            self._timer.start()

    def _publish(self) -> None:
        with self._publishing:
            publishing.publish(Store(self.store.directory))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._publish()
