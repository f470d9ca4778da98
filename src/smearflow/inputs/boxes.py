"""Labelled boxes, from a table's columns or from COCO, YOLO and Pascal VOC annotations."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import yaml

from smearflow.errors import InputError
from smearflow.images import files, plain, read, tiff
from smearflow.inputs import tables
from smearflow.paths import open_path

CORNERS = ["x0", "y0", "x1", "y1"]
SUFFIXES = (".json", ".xml", ".yaml", ".yml")
_CORNER_COLUMNS = (
    "x0 y0 x1 y1",
    "xmin ymin xmax ymax",
    "x_min y_min x_max y_max",
    "x1 y1 x2 y2",
    "left top right bottom",
    "min_x min_y max_x max_y",
    "xtl ytl xbr ybr",
)
_START_COLUMNS = ("xmin ymin", "x_min y_min", "left top", "x0 y0", "bbox_x bbox_y", "bx by")
_CENTRE_COLUMNS = ("x_center y_center", "center_x center_y", "x_centre y_centre", "cx cy")
_SIZE_COLUMNS = ("bbox_width bbox_height", "bbox_w bbox_h", "w h", "width height")
_YOLO_NAMES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_ANNOTATION_FOLDERS = ("annotations", "labels")

Box = tuple[str, str, float, float, float, float]  # path, label and corners


def _size(path: str) -> tuple[int, int]:
    return read.load(path, shrink=8).size


def from_columns(table: pd.DataFrame, location: str) -> pd.DataFrame:
    """The boxes of a label table, under the names that annotation tools give their columns.

    Parameters
    ----------
    table : DataFrame
        From `tables.read_table`, with whole paths in `path`.
    location : str
        What messages call the table.

    Returns
    -------
    DataFrame
        CORNERS in pixels, NaN where there is no box. Boxes that all lie between 0 and 1 are shares of the image.
    """

    def first_of(choices: tuple[str, ...]) -> Any:
        names = next((names.split() for names in choices if set(names.split()) <= set(table)), None)
        return names and np.column_stack([tables.numbers(table, name, location) for name in names])

    corners, size = first_of(_CORNER_COLUMNS), None
    if corners is None and (size := first_of(_SIZE_COLUMNS)) is not None:
        if (start := first_of(_START_COLUMNS)) is not None:
            corners = np.hstack([start, start + size])
        elif (centre := first_of(_CENTRE_COLUMNS)) is not None:
            corners = np.hstack([centre - size / 2, centre + size / 2])
        elif {"x", "y"} <= set(table) and tuple(size[0]) != _size(table.path.iloc[0]):
            raise InputError(
                f"{location} has boxes whose x and y could be their corner or their centre. "
                "Name them left and top, or x_center and y_center."
            )
    if corners is None:
        if unread := [name for name in table if re.fullmatch(r"(bbox|box)(_.*)?|[xy]_?(min|max)", name)]:
            raise InputError(f"{location} has the column {unread[0]}. Give boxes as xmin, ymin, xmax and ymax.")
        corners = np.full((len(table), 4), np.nan)
    elif np.nan_to_num(corners).max() <= 1.5:
        sizes = {path: _size(path) for path in table.path.unique()}
        corners *= np.tile([sizes[path] for path in table.path], 2)
    return pd.DataFrame(corners, table.index, CORNERS)


class _Folder:
    """The files below the folder of a data set."""

    def __init__(self, root: str) -> None:
        self.root = root
        found = (file.as_posix() if "://" not in root else str(file) for file in open_path(root).rglob("*.*"))
        self.files = sorted(path for path in found if not any(map(files.is_hidden, path[len(root) :].split("/"))))

    def ending_in(self, *suffixes: str) -> list[str]:
        return [path for path in self.files if path.lower().endswith(suffixes)]

    @cached_property
    def _images(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for path in self.ending_in(*plain.SUFFIXES, *tiff.SUFFIXES):
            by_stem[PurePosixPath(path).stem.casefold()].append(path)
        return by_stem

    def images_named(self, name: str) -> list[str]:
        return self._images.get(PurePosixPath(name.replace("\\", "/")).stem.casefold(), [])

    def image(self, name: str, annotation: str) -> str:
        """The image of a name. Of several, the one whose folders are most like the name's and the annotation's."""
        words = set(re.split(r"[\\/_.]", f"{annotation[len(self.root) :]}/{name}".casefold())) | {"images"}

        def likeness(path: str) -> tuple[bool, int]:
            own = set(re.split(r"[/_.]", path[len(self.root) :].casefold()))
            return path == f"{annotation.rpartition('/')[0]}/{name}", len(own & words) - len(own - words)

        found = sorted(self.images_named(name), key=likeness, reverse=True)
        if not found:
            raise InputError(f"{annotation} names the image {name!r}, which is not in {self.root}.")
        if len(found) > 1 and likeness(found[0]) == likeness(found[1]):
            raise InputError(f"{annotation} names the image {name!r}, which could be {found[0]} or {found[1]}.")
        return found[0]


def _check_size(path: str, width: object, height: object, annotation: str) -> None:
    stated = int(float(str(width or 0))), int(float(str(height or 0)))
    if all(stated) and stated != (size := _size(path)):
        raise InputError(
            f"{annotation} has boxes for a picture of {stated[0]} × {stated[1]} pixels, but {path} has "
            f"{size[0]} × {size[1]}. Was it resized or turned?"
        )


def _coco(annotation: str, folder: _Folder) -> Iterator[Box]:
    content = open_path(annotation).read_bytes()
    if b'"annotations"' not in content or b'"categories"' not in content:
        return
    document = json.loads(content)
    names = {category["id"]: category["name"] for category in document["categories"]}
    marked, paths = {box["image_id"] for box in document["annotations"]}, {}
    for image in document["images"]:
        if image["id"] in marked:
            paths[image["id"]] = folder.image(image["file_name"], annotation)
            _check_size(paths[image["id"]], image.get("width"), image.get("height"), annotation)
    for box in document["annotations"]:
        if not box.get("iscrowd"):
            x, y, width, height = map(float, box["bbox"])
            yield paths[box["image_id"]], str(names[box["category_id"]]), x, y, x + width, y + height


def _voc(annotation: str, folder: _Folder) -> Iterator[Box]:
    content = open_path(annotation).read_bytes()
    if b"<bndbox>" not in content:
        return
    root = ElementTree.fromstring(content)
    own_name = annotation.rpartition("/")[2]  # `filename` goes stale when a data set's files are renamed
    path = folder.image(own_name if folder.images_named(own_name) else root.findtext("filename", own_name), annotation)
    _check_size(path, root.findtext("size/width"), root.findtext("size/height"), annotation)
    for item in root.findall("object"):
        x0, y0, x1, y1 = (float(item.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax"))
        yield path, item.findtext("name", ""), x0 - 1, y0 - 1, x1, y1  # VOC counts from 1, and includes both ends


def _yolo_names(folder: _Folder) -> dict[int, str]:
    for path in folder.ending_in(".yaml", ".yml", *_YOLO_NAMES):
        text = open_path(path).read_text(encoding="utf-8-sig")
        if path.lower().endswith(_YOLO_NAMES):
            return dict(enumerate(text.strip().splitlines()))
        if re.search(r"^names:", text, re.MULTILINE):
            names = yaml.safe_load(text)["names"]
            return {
                int(number): str(name)
                for number, name in (names.items() if isinstance(names, dict) else enumerate(names))
            }
    raise InputError(f"{folder.root} has YOLO labels, but no data.yaml or classes.txt that names their classes.")


def _yolo(annotation: str, folder: _Folder) -> Iterator[Box]:
    """The labels are the classes' numbers as yet."""
    name = annotation.rpartition("/")[2]
    if not folder.images_named(name):
        return
    text = open_path(annotation).read_text(encoding="utf-8-sig", errors="replace")
    if not re.match(r"\s*\d+([ \t]+[\d.e-]+){4}", text):
        return
    path = folder.image(name, annotation)
    size = np.array(_size(path))
    for number, *words in filter(None, map(str.split, text.splitlines())):
        points = np.array(words[: len(words) // 2 * 2], float).reshape(-1, 2) * size
        if len(points) == 2:  # a centre and a size; more are the corners of an outline
            points = np.array([points[0] - points[1] / 2, points[0] + points[1] / 2])
        (x0, y0), (x1, y1) = points.min(axis=0), points.max(axis=0)
        yield path, number, x0, y0, x1, y1


def from_annotations(location: str) -> tuple[pd.DataFrame, str]:
    """The boxes of a COCO, Pascal VOC or YOLO data set.

    Parameters
    ----------
    location : str
        The data set's folder, or a COCO .json, a VOC .xml or a YOLO .yaml file in it.

    Returns
    -------
    boxes : DataFrame
        `path`, `label` and CORNERS in pixels. It is empty if there are no annotations.
    root : str
        The folder in which the images were looked for.
    """
    root = location if open_path(location).is_dir() else location.rpartition("/")[0]
    within = root if location.lower().endswith((".yaml", ".yml")) else location
    if root.rpartition("/")[2].casefold() in _ANNOTATION_FOLDERS:
        root = root.rpartition("/")[0]
    folder, rows = _Folder(root), list[Box]()
    for suffix, boxes_in in ((".json", _coco), (".xml", _voc), (".txt", _yolo)):
        for annotation in folder.ending_in(suffix):
            try:
                if annotation == within or annotation.startswith(f"{within}/"):
                    rows += boxes_in(annotation, folder)
            except InputError:
                raise
            except (ValueError, LookupError, TypeError, ElementTree.ParseError) as error:
                raise InputError(f"Could not read the boxes in {annotation}: {error!r}.") from error
        if rows:  # a data set often comes in several formats at once
            break
    table = pd.DataFrame(rows, columns=["path", "label", *CORNERS])
    if rows and suffix == ".txt":
        names = table.label.astype(int).map(_yolo_names(folder))
        if names.isna().any():
            raise InputError(f"{root} has boxes of the class {table.label[names.isna()].iloc[0]}, which has no name.")
        table["label"] = names
    return table, root
