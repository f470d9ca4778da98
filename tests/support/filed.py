"""A small store with everything that a report can show. People's labels make it independent of the weights."""

import shutil

import pandas as pd
from drawing import field, write_cells
from PIL import Image

from smearflow.storage.directory import open_directory
from smearflow.storage.store import Store

HOSTILE = '=HYPERLINK("x") <img src=x onerror=alert(1)> #set é'
NON_LATIN = "müller_王小明_Иванов_محمد_राम_김"
PRIVATE = ("HYPERLINK", "müller", "王小明", "Okafor", "Lindqvist", "ward seven", "5550100", "2026-01-05", "@ann")
PRIVATE += ("Dr Quist", "rang Mr", "Auer rods", "Northfield", "overview_of", "private_folder", "<script>")


_written = []


def copy_of(store, folder):
    """Unlike `smearflow.open_store`'s, this store does not publish after each correction."""
    return Store(open_directory(shutil.copytree(store.directory.root, folder / "store")))


def write_store(analyze, folder):
    """A copy in `folder` of the store that each test process writes once."""
    if not _written:
        _written.append(_write(analyze, folder / "original"))
    return copy_of(_written[0], folder)


def _write(analyze, folder):
    """`007` is a field, HOSTILE has a refused file, and NON_LATIN is signed. The last two are one patient's."""
    inputs = folder / "private_folder"
    write_cells(inputs / HOSTILE, ["blast", "monocyte"])
    write_cells(inputs / NON_LATIN, ["blast", "lymphocyte", "lymphocyte", "eosinophil"], first_seed=10)
    (inputs / HOSTILE / "<script>.jpg").touch()
    (inputs / "007").mkdir()
    Image.fromarray(field("segmented_neutrophil", "eosinophil").rgb).save(inputs / "007" / "overview_of_Lindqvist.png")
    sheet = {
        "sample": ["007", HOSTILE, NON_LATIN],
        "patient": ["Lindqvist", "Okafor", "Okafor"],
        "date": ["2026-03-01", "2026-02-20", "2026-01-05"],
        "wbc": [None, None, 8.0],
        "ward": "ward seven",
        "comment": "rang Mr X",
        "phone": 5550100,
    }
    pd.DataFrame(sheet).to_csv(folder / "sheet.csv", index=False)
    analyze(inputs, folder / "store", samples=folder / "sheet.csv")
    (folder / "store" / "laboratory.toml").write_text('[report]\nlaboratory = "Northfield"\nsheet_columns = ["ward"]\n')

    store = Store(open_directory(folder / "store"))
    store.define_class("Hairy cell", "lymphocyte")
    store.correct({store.cells(HOSTILE).cell_id.iloc[-1]: "myelocyte"}, "@ann")
    cells = store.cells(NON_LATIN).query("counted").cell_id.tolist()
    store.correct(dict(zip(cells, ["blast", "lymphocyte", "Hairy cell", "eosinophil"], strict=True)), "@ann")
    store.remark({cells[0]: "Auer rods"}, "@ann")
    store.comment(NON_LATIN, "I rang Mr Okafor. *Not bold* <b>#panic()", "Dr Quist")
    store.sign(NON_LATIN, "Dr Quist")
    return store
