"""Each way of writing down the same two boxes gives the same label table."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from smearflow.errors import InputError
from smearflow.inputs import labels

BOXES = [("Blast", 20, 10, 60, 50), ("monocyte", 100, 30, 150, 90), ("RBC", 0, 0, 10, 10)]


def table(header, row):
    def write(root):
        (root / "boxes.csv").write_text("\n".join([header, *(f"images/val/a.png;{row(*box)}" for box in BOXES)]))
        return root / "boxes.csv"

    return write


def coco(root, width=200):
    document = {
        "images": [{"id": 7, "file_name": "a.png", "width": width, "height": 100}],
        "categories": [{"id": number + 1, "name": box[0]} for number, box in enumerate(BOXES)],
        "annotations": [
            {"image_id": 7, "category_id": number + 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for number, (_, x0, y0, x1, y1) in enumerate(BOXES)
        ],
    }
    (root / "annotations").mkdir()
    (root / "annotations" / "instances_val.json").write_text(json.dumps(document))
    return root / "annotations" / "instances_val.json"


def yolo(root):
    (root / "labels" / "val").mkdir(parents=True)
    lines = [
        f"{number} {(x0 + x1) / 400} {(y0 + y1) / 200} {(x1 - x0) / 200} {(y1 - y0) / 100}"
        for number, (_, x0, y0, x1, y1) in enumerate(BOXES)
    ]
    (root / "labels" / "val" / "a.txt").write_text("\n".join(lines))
    (root / "data.yaml").write_text(f"names: {[box[0] for box in BOXES]}")
    return root / "data.yaml"


def voc(root):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, x0, y0, x1, y1 in BOXES
    )
    (root / "images" / "val" / "a.xml").write_text(f"<annotation><filename>old.png</filename>{objects}</annotation>")
    return root


@pytest.fixture
def root(tmp_path):
    for split in ("train", "val"):
        (tmp_path / "images" / split).mkdir(parents=True)
        Image.new("RGB", (200, 100), "pink").save(tmp_path / "images" / split / "a.png")
    return tmp_path


@pytest.mark.parametrize(
    "write",
    [
        table("filename;width;height;class;xmin;ymin;xmax;ymax", lambda *box: ";".join(map(str, (200, 100, *box)))),
        table("path;label;x1;y1;x2;y2", lambda *box: ";".join(map(str, box))),
        table("path;label;left;top;w;h", lambda name, x0, y0, x1, y1: f"{name};{x0};{y0};{x1 - x0};{y1 - y0}"),
        table("path;label;x0;y0;x1;y1", lambda name, *box: ";".join([name, *map(str, box / np.tile([200, 100], 2))])),
        coco,
        lambda root: coco(root).parents[1],
        yolo,
        lambda root: yolo(root).parent,
        voc,
    ],
)
def test_boxes_are_read_in_pixels_without_those_of_red_cells(root, write):
    found = labels.read(write(root))
    assert found.path.tolist() == [(root / "images" / "val" / "a.png").as_posix()] * 2
    assert found.label.tolist() == ["blast", "monocyte"]
    assert np.allclose(
        found[["x0", "y0", "x1", "y1", "x", "y"]], [[20, 10, 60, 50, 39.5, 29.5], [100, 30, 150, 90, 124.5, 59.5]]
    )


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (table("path;label;x;y;w;h", lambda *box: ";".join(map(str, box))), "corner or their centre"),
        (table("path;label;bbox", lambda name, *box: f"{name};{box}"), "xmin, ymin, xmax and ymax"),
        (table("path;label;xmax;ymax;xmin;ymin", lambda *box: ";".join(map(str, box))), "row 2.*no area"),
        (lambda root: coco(root, width=400), "resized or turned"),
    ],
)
def test_boxes_that_would_be_misplaced_are_refused(root, write, words):
    with pytest.raises(InputError, match=words):
        labels.read(write(root))


def test_a_dataframe_is_a_label_table_whose_paths_count_from_the_working_directory(root, monkeypatch):
    monkeypatch.chdir(root)
    frame = pd.DataFrame({"File": ["images/val/a.png"], "expert": ["Blasts"], "sample": [7], "x": [1.125], "y": [3]})
    found = labels.read(frame, label="Expert")
    assert found[["label", "sample", "x"]].to_numpy().tolist() == [["blast", "7", 1.125]]
    assert found.path[0] == (root / "images" / "val" / "a.png").as_posix()


def test_a_samples_label_stays_as_written_and_reaches_each_image_of_its_folder(root):
    (root / "patients.csv").write_text("path,sample,diagnosis\nimages,p1,APL\n,p2,AML M4\n,p3,\n")
    found = labels.read_samples(root / "patients.csv", "diagnosis")
    assert found[["sample", "label"]].to_numpy().tolist() == [["p1", "APL"], ["p1", "APL"], ["p2", "AML M4"]]
