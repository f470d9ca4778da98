"""Where each image's export goes."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from smearflow.storage.store import Store


def _safe(name: str) -> str:
    return re.sub(r"[^\w.()-]+", "_", name).strip(".")[:60] or "_"


def per_sample(store: Store, out: Path, suffix: str) -> Iterator[tuple[str, dict[Path, dict[Any, Any]]]]:
    """For each sample's id, its images by the path `sample/image.suffix`. Ids set apart names that would clash."""
    images, folders = store.images().query("status == 'ok'"), set()
    for sample_id, own in images.groupby("sample_id", sort=False):
        folder = _safe(own["sample"].iloc[0])
        folder += f"-{sample_id}" * (folder.casefold() in folders)
        folders.add(folder.casefold())
        (out / folder).mkdir(exist_ok=True)
        stems = own.path.map(lambda path: _safe(PurePosixPath(path).stem))
        stems = stems.mask(stems.str.casefold().duplicated(keep=False), stems + "-" + own.content_hash.str[:8])
        yield (
            str(sample_id),
            {
                out / folder / f"{stem}{suffix}": image
                for stem, image in zip(stems, own.to_dict("records"), strict=True)
            },
        )
