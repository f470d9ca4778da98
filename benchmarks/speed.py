"""Time every feature through each interface, against one pass of DINOv2-small (Y).

python benchmarks/speed.py DATA
"""

import common  # isort: skip

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import timm
from PIL import Image

import smearflow
from smearflow.export.formats import FORMATS, export
from smearflow.images import read
from smearflow.networks import shipped
from smearflow.networks.export import to_onnx
from smearflow.segmentation import segmenters

SMALL, LARGE = 200, 2200


def yardstick_ms():
    """The weights do not change the time, so none are fetched."""
    model = timm.create_model("vit_small_patch14_dinov2", img_size=224, num_classes=0)
    model.register_forward_pre_hook(lambda _, inputs: inputs[0].float().permute(0, 3, 1, 2))
    return common.median_ms(
        shipped.start(to_onnx(model, ["features"], side=224)), [np.zeros((1, 224, 224, 3), np.uint8)] * 20
    )


def fields(data, folder):
    """Mosaics of 1600 × 1200 from real fields, which are at about 10 px/µm."""
    tiles = [np.asarray(Image.open(path)) for path in sorted((data / "erbil" / "val").glob("*.jpg"))]
    for start in range(0, len(tiles) - 11, 12):
        mosaic = np.vstack([np.hstack(tiles[start + 4 * row : start + 4 * row + 4]) for row in range(3)])
        Image.fromarray(mosaic[:1200, :1600]).save(path := folder / f"{start}.jpg", quality=90)
        yield path


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def share_outside_networks(paths):
    """Of the time of `analyze_image`, the share that is spent neither in a network nor in decoding."""
    inside = []

    def clocked(function):
        def wrapper(*arguments, **options):
            start = time.perf_counter()
            result = function(*arguments, **options)
            inside.append(time.perf_counter() - start)
            return result

        return wrapper

    with (
        patch.object(shipped.Network, "__call__", clocked(shipped.Network.__call__)),
        patch.object(read, "decode", clocked(read.decode)),
    ):
        whole = sum(seconds(lambda path=path: smearflow.analyze_image(path)) for path in paths)
    return 1 - sum(inside) / whole


def in_python(data, cells, scratch, y):
    mosaics = list(fields(data, scratch)) * 2
    common.header("Python, one core", "ms", "ratio", "at most")
    common.row(
        "`analyze_image`, 360 px cell",
        ms := common.median_ms(smearflow.analyze_image, cells[:300]),
        f"Y / {y / ms:.1f}",
        "Y / 9",
    )
    common.row("of that, outside networks and decoding", "", f"{share_outside_networks(cells[:300]):.0%}", "25%")
    white = common.median_ms(smearflow.analyze_image, mosaics)
    whole = common.median_ms(
        lambda path: [(result := smearflow.analyze_image(path)).red_cells, result.platelets], mosaics
    )
    common.row("1600 × 1200 field, red cells included", whole, f"{whole / y:.2f} Y", "3 Y")
    common.row("red cells and platelets in that", whole - white, f"{whole / white - 1:.0%} more", "33% more")
    Image.open(mosaics[0]).resize((4000, 3000), Image.Resampling.BICUBIC).save(photo := scratch / "12.jpg", quality=92)
    ms = common.median_ms(smearflow.analyze_image, [photo] * 7)
    common.row("such a field, enlarged to 12 megapixels", ms, f"{ms / y:.2f} Y", "1.5 Y")
    for name in segmenters.NAMES[1:]:
        common.row(
            f"360 px cell, `{name}`",
            common.median_ms(lambda path, name=name: smearflow.analyze_image(path, segmenter=name), cells[:20]),
            "",
            "500 ms",
        )


def start_up(cells, scratch):
    def best(line):
        return min(common.timed(*line(turn)).seconds for turn in range(2))

    common.header("start-up", "s", "against, s", "ratio", "at most")
    own, other = best(lambda _: (*common.SMEARFLOW, "--help")), best(lambda _: (sys.executable, "-c", "import pandas"))
    common.row("`--help`, against importing pandas", own, other, own / other, 1)
    other = best(lambda _: (sys.executable, "-c", "import prefect; prefect.flow(lambda: None)()"))
    inputs = common.write_archive(scratch / "start", cells, SMALL, SMALL)
    own = best(lambda turn: (*common.SMEARFLOW, "analyze", inputs, "--store", scratch / f"start{turn}"))
    common.row(f"`analyze` on {SMALL} images, against an empty flow", own, other, own / other, 1.1)


def through_the_flow(cells, scratch, env, y):
    inputs = {count: common.write_archive(scratch / f"in{count}", cells, count, 2000) for count in (SMALL, LARGE)}
    common.header(
        "command line, one worker, running server",
        f"{SMALL} images, s",
        f"{LARGE} images, s",
        "ms per image",
        "ratio",
        "worker, MB",
    )
    steps = {
        "`analyze`": lambda count: ("analyze", inputs[count]),
        "`analyze`, nothing new": lambda count: ("analyze", inputs[count]),
        "`reprocess --features shape`": lambda count: ("reprocess", "--features=shape"),
    }
    for title, arguments in steps.items():
        small, large = (
            common.timed(
                *common.SMEARFLOW, *arguments(count), f"--store={scratch}/store{count}", "--workers=1", env=env
            )
            for count in inputs
        )
        ms = 1000 * (large.seconds - small.seconds) / (LARGE - SMALL)
        common.row(title, small.seconds, large.seconds, ms, f"Y / {y / max(ms, 0.1):.1f}", round(large.worker_mb) or "")


def reading(scratch):
    common.header("reading a store", f"{SMALL} images, s", f"{LARGE} images, s")
    stores = [scratch / f"store{count}" for count in (SMALL, LARGE)]
    for table in ("samples", "cells", "features", "red_cells"):
        common.row(f"`{table}()`", *(seconds(getattr(smearflow.open_store(store), table)) for store in stores))
    for form in FORMATS:
        timed = stores[:1] if form == "ome-zarr" else stores
        common.row(
            f"export {form}",
            *(
                seconds(lambda store=store, form=form: export(smearflow.open_store(store), store / form, form))
                for store in timed
            ),
            *[""] * (2 - len(timed)),
        )


def main(data):
    cells = sorted((data / "hopkins" / "val").rglob("*.jpg"), key=lambda path: path.name)
    print(f"Y is {(y := yardstick_ms()):.1f} ms.")
    with TemporaryDirectory() as folder:
        in_python(data, cells, scratch := Path(folder), y)
        start_up(cells, scratch)
        with common.prefect_server() as env:
            through_the_flow(cells, scratch, env, y)
        reading(scratch)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
