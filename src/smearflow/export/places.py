"""Where each image's export goes."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from smearflow.storage.directory import EXPORT_MARKER
from smearflow.storage.store import Store


def _safe(name: str) -> str:
    return re.sub(r"[^\w.()-]+", "_", name).strip(".")[:60] or "_"


def per_sample(store: Store, out: Path, suffix: str) -> Iterator[tuple[str, dict[Path, dict[Any, Any]]]]:
    """For each sample's id, its images by the path `sample/image.suffix`. Ids set apart names that would clash."""
    images, folders = store.images().query("status == 'ok'"), set()
    earlier = set((out / EXPORT_MARKER).read_text(encoding="utf-8").splitlines())
    stale = {name for name in earlier if name.endswith(suffix) and (out / name).resolve().is_relative_to(out.resolve())}
    for sample_id, own in images.groupby("sample_id", sort=False):
        folder = _safe(own["sample"].iloc[0])
        folder += f"-{sample_id}" * (folder.casefold() in folders)
        folders.add(folder.casefold())
        (out / folder).mkdir(exist_ok=True)
        stems = own.path.map(lambda path: _safe(PurePosixPath(path).stem))
        stems = stems.mask(stems.str.casefold().duplicated(keep=False), stems + "-" + own.content_hash.str[:8])
        paths = {
            out / folder / f"{stem}{suffix}": image for stem, image in zip(stems, own.to_dict("records"), strict=True)
        }
        names = [path.relative_to(out).as_posix() for path in paths]
        with (out / EXPORT_MARKER).open("a", encoding="utf-8") as listing:
            listing.writelines(f"{name}\n" for name in names if name not in earlier)
        stale.difference_update(names)
        yield str(sample_id), paths
    for name in stale:  # or an image that has changed sample would stand under two patients
        if (out / name).is_dir():
            shutil.rmtree(out / name)
        (out / name).unlink(missing_ok=True)
