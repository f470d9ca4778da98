"""How time and memory grow with the size of an archive, with the number of runs, and with a slide's area.

python benchmarks/scale.py DATA [million] [archives] [nights] [slides]
"""

import common  # isort: skip

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import imagecodecs
import numpy as np
import pandas as pd
import pyarrow as pa
import tifffile
from PIL import Image

import smearflow
from smearflow.storage import garbage_collection, reports, withdrawal
from smearflow.storage.index import Index, digest, to_table

TILE = 512
# Each runs in a process of its own, after `store` is set and everything is imported.
ACTIONS = {
    "one new sample": "smearflow.analyze(sys.argv[2], sys.argv[1], workers=1)",
    "one correction, with its tables and report": "store.correct({store.cells('first').cell_id[0]: 'monocyte'})",
}
MEASURED = """
import re, sys, time, smearflow, smearflow.report.publishing
{imports}
store, wall, processor = smearflow.open_store(sys.argv[1]), time.perf_counter(), time.process_time()
{action}
peak_kb = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]  # ru_maxrss would count the parent's
print(time.perf_counter() - wall, time.process_time() - processor, int(peak_kb) / 1e3)
"""


def analyze(inputs, store, env, *options):
    return common.timed(*common.SMEARFLOW, "analyze", inputs, "--store", store, *options, env=env)


def cells_ms(store):
    return common.median_ms(lambda _: smearflow.open_store(store).cells(), range(5))


def with_columns(table, **columns):
    for name, values in columns.items():
        at = table.schema.get_field_index(name)
        table = table.set_column(at, table.schema.field(at), pa.array(values).cast(table.schema.field(at).type))
    return table


def repeated(table, times):
    return table.take(np.tile(np.arange(len(table)), times))


def fill_with_copies(location, n_cells):
    """Copy a store's only sample, under other names and hashes, into its index, derived tables and reports.

    The copies have no batches of their own, so they can be listed and read, but not counted again.
    """
    store, random = smearflow.open_store(location), np.random.default_rng(0)
    directory, (own_id,) = store.directory, store.catalogue().index
    rows, cells = to_table(Index(directory).current()), directory.get_table(withdrawal.part_of(own_id))
    sample, page = directory.get_table(withdrawal.SAMPLES), reports.IndexPage.read(directory)
    ids = np.array([digest(number)[:12] for number in range(n_cells // len(cells))], object)
    for some in np.array_split(ids, max(1, len(ids) * len(rows) // 10_000)):
        each = np.repeat(some, len(rows))
        hashes = np.frombuffer(random.bytes(16 * len(each)).hex().encode(), "S32")
        copies = with_columns(
            repeated(rows, len(some)),
            sample_id=each,
            sample_name=each,
            sample_origin="/archive/" + each,
            path="/archive/" + each + "/" + hashes.astype(str).astype(object) + ".jpg",
            content_hash=hashes,
        )
        Index(directory).append(pa.concat_tables([with_columns(copies, state=["pending"] * len(each)), copies]))
    revisions = store.revisions()
    for part, some in pd.Series(ids).groupby(list(map(withdrawal.part_of, ids))):
        each = np.repeat(some.to_numpy(), len(cells))
        copies = with_columns(
            repeated(cells, len(some)), sample=each, sample_id=each, revision=revisions[each].to_numpy()
        )
        directory.put_table(part, pa.concat_tables([cells, copies]) if part == withdrawal.part_of(own_id) else copies)
    copies = with_columns(repeated(sample, len(ids)), sample=ids, sample_id=ids, revision=revisions[ids].to_numpy())
    directory.put_table(withdrawal.SAMPLES, pa.concat_tables([sample, copies]))
    own = page.rows[own_id]
    for key, revision in revisions[ids].items():
        line = own.line.replace(own_id.encode(), key.encode()).replace(own.revision.encode(), str(revision).encode())
        page.rows[key] = reports.Row.parse(line)
        reports.put_page(directory, reports.sample_page(key), "")
    page.write(directory)
    garbage_collection.collect(directory)


def measured(action, store, inputs, env):
    script = MEASURED.format(imports="import smearflow.flows.analyze" if "analyze" in action else "", action=action)
    line = [sys.executable, "-c", script, store, inputs]
    printed = subprocess.run(line, env=os.environ | env, stdout=subprocess.PIPE, text=True, check=True).stdout
    return list(map(float, printed.split()[-3:]))


def million(data, scratch, env):
    """A store of one sample against the same with a million cells more. Processor time leaves the workers out."""
    patients = sorted((data / "hopkins" / "val").iterdir())
    for patient in patients[1:3]:
        shutil.copytree(patient, scratch / "first", dirs_exist_ok=True)
    analyze(scratch / "first", scratch / "small", env, "--workers=1")
    fill_with_copies(shutil.copytree(scratch / "small", scratch / "large"), 1_000_000)
    common.header("", "store", "s", "processor, s", "MB")
    for name, action in ACTIONS.items():
        for size in ("small", "large"):
            common.row(name, size, *measured(action, scratch / size, patients[3], env))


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
        for part in (million, archives, nights, slides):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(Path(sys.argv[1]), Path(folder), server)
