"""How time and memory grow with the size of an archive, with the number of runs, and with a slide's area.

python benchmarks/scale.py DATA [archives] [nights] [slides]
"""

import common  # isort: skip

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import imagecodecs
import numpy as np
import pandas as pd
import tifffile
from PIL import Image

import smearflow
from smearflow.storage import garbage_collection
from smearflow.storage.index import Index, to_table

TILE = 512


def analyze(inputs, store, env, *options):
    return common.timed(*common.SMEARFLOW, "analyze", inputs, "--store", store, *options, env=env)


def cells_ms(store):
    return common.median_ms(lambda _: smearflow.open_store(store).cells(), range(5))


def archives(data, scratch, env):
    sources = sorted((data / "hopkins" / "val").rglob("*.jpg"), key=lambda path: path.name)
    common.header(
        "images", "samples", "workers", "s", "again, s", "flow, MB", "worker, MB", "store, MB", "`cells()`, s"
    )
    for count, per_sample, workers in ((2, 1, 2), (5000, 10, 1), (5000, 10, 2), (50_000, 10, 2), (20_000, 20_000, 2)):
        inputs, store = common.write_archive(scratch / "in", sources, count, per_sample), scratch / "store"
        first, again = (analyze(inputs, store, env, f"--workers={workers}") for _ in range(2))
        size = sum(path.stat().st_size for path in store.rglob("*")) / 1e6
        common.row(
            count,
            count // per_sample,
            workers,
            first.seconds,
            again.seconds,
            *map(round, (first.flow_mb, first.worker_mb, size)),
            cells_ms(store) / 1000,
        )
        shutil.rmtree(inputs)
        shutil.rmtree(store)


def nights(data, scratch, env):
    """The same results committed at once, and in 365 runs' worth of commits, each followed by the run's tidying."""
    inputs = common.write_archive(scratch / "nights", sorted((data / "hopkins" / "val").rglob("*.jpg")), 730, 2)
    analyze(inputs, store := scratch / "year", env)
    at_once, directory = cells_ms(store), smearflow.open_store(store).directory
    rows = Index(directory).current()
    shutil.rmtree(store / "index")
    for _, night in rows.groupby("sample_id"):
        for state in ("pending", "ok"):
            Index(directory).append(to_table(night.assign(state=state)))
        garbage_collection.collect(directory)
    common.header("`cells()` after", "ms")
    common.row("one run", at_once)
    common.row("365 runs", cells_ms(store))


def write_slide(path, data, side):
    """A pyramid of `side` × `side` real fields of one magnification, with a white cell in each."""
    table = pd.read_csv(data / "erbil" / "labels.csv").query("split == 'val'")
    fields = [np.asarray(Image.open(data / "erbil" / name)) for name in table.path]
    fields = [
        rgb
        for rgb in fields
        if rgb.shape == (TILE, TILE, 3) and abs(smearflow.analyze_image(rgb).pixel_size_um - 0.104) < 0.008
    ]
    chosen = np.random.default_rng(0).integers(len(fields), size=(side, side))
    options = {
        "tile": (TILE, TILE),
        "photometric": "rgb",
        "compression": "jpeg",
        "resolution": (1e4 / 0.104,) * 2,
        "resolutionunit": "CENTIMETER",
    }
    encoded = [imagecodecs.jpeg8_encode(rgb, level=85, subsampling=(2, 2)) for rgb in fields]
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(
            (encoded[n] for n in chosen.flat), shape=(side * TILE, side * TILE, 3), dtype="uint8", subifds=2, **options
        )
        for step in (4, 16):
            small = np.array([Image.fromarray(rgb).reduce(step) for rgb in fields])
            file.write(small[chosen].swapaxes(1, 2).reshape(side * TILE // step, -1, 3), subfiletype=1, **options)
    return path


def slides(data, scratch, env):
    common.header("gigapixels", "`--max-cells`", "white cells counted", "of fields", "s", "worker, MB")
    for side in (28, 88):
        path = write_slide(scratch / "slide.tif", data, side)
        for most in (200, 0):
            run = analyze(path, store := scratch / f"slide{side}-{most}", env, f"--max-cells={most}")
            counted = smearflow.open_store(store).samples().n_counted[0]
            common.row((side * TILE) ** 2 / 1e9, most or "none", counted, side**2, run.seconds, round(run.worker_mb))


if __name__ == "__main__":
    with TemporaryDirectory() as folder, common.prefect_server() as server:
        for part in (archives, nights, slides):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(Path(sys.argv[1]), Path(folder), server)
