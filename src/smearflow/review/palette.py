"""The classes that a reviewer can give, with their keys and colours."""

from collections.abc import Collection, Mapping
from itertools import cycle

from smearflow.cell_types import COLOURS
from smearflow.report.rendering import words
from smearflow.storage.actions import NOT_A_CELL
from smearflow.storage.reviewed_red_cells import CHOICES, CLUMP, PLATELET

type Entry = dict[str, object]

_WHITE_KEYS = {
    "blast": "b",
    "promyelocyte": "p",
    "myelocyte": "y",
    "metamyelocyte": "t",
    "band_neutrophil": "d",
    "segmented_neutrophil": "n",
    "eosinophil": "e",
    "basophil": "o",
    "lymphocyte": "l",
    "reactive_lymphocyte": "r",
    "monocyte": "m",
    "erythroblast": "h",
    "platelet": "g",
    "smudge": "s",
}
_SMALL_KEYS = {
    "schistocyte": "s",
    "spherocyte": "p",
    "teardrop": "d",
    "target_cell": "t",
    "burr_cell": "b",
    "elliptocyte": "e",
    "ovalocyte": "o",
    "stomatocyte": "y",
    "hypochromic": "h",
    "microcyte": "r",
    "macrocyte": "m",
    "normal": "n",
    CLUMP: "l",
    PLATELET: "p",
    NOT_A_CELL: "x",
}
_DIGITS = "123456789"
_OWN_COLOURS = ("#00838f", "#ad1457", "#5d4037", "#283593", "#827717")
_GREY, _RED = "#333333", "#b5473c"


def _entry(name: str, title: str, key: str | None, colour: str, *, own: bool = False) -> Entry:
    return {"name": name, "title": title, "key": key, "colour": colour, "own": own}


def white_cells(own_classes: Mapping[str, str | None], present: Collection[str]) -> list[Entry]:
    """The built-in types, the laboratory's classes, of which the first nine have a digit, and `not_a_cell`.

    Labels among `present` that only a model gives, such as `other`, follow: they have a gallery and no button.
    """
    entries = [_entry(name, words(name), key, COLOURS[name]) for name, key in _WHITE_KEYS.items()]
    digits = dict(zip(own_classes, _DIGITS, strict=False))
    for name, colour in zip(own_classes, cycle(_OWN_COLOURS)):
        entries.append(_entry(name, name, digits.get(name), colour, own=True))
    entries.append(_entry(NOT_A_CELL, "not a cell", "x", _GREY))
    for name in sorted(set(present).difference(str(entry["name"]) for entry in entries)):
        entries.append(_entry(name, words(name), None, _GREY) | {"modelOnly": True})
    return entries


def small_cells(table: str) -> list[Entry]:
    """The classes of `red_cells` or of `platelets`, those that matter most first."""
    names = [name for name in _SMALL_KEYS if name in CHOICES[table]]
    return [
        _entry(name, name.replace("_", " "), _SMALL_KEYS[name], _GREY if name == NOT_A_CELL else _RED) for name in names
    ]
