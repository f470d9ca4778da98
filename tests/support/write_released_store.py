"""Write released_store.tar.xz. Run it with the Python of an installation of commit 97a0d2c, in an empty folder.

The images are drawn by that version's simulator, and are left out of the archive.
"""

import sqlite3
import tarfile
from pathlib import Path

import numpy as np

import smearflow
from smearflow.images.encode import jpeg
from smearflow.simulator import smear

SAMPLES = {
    "p1": ["segmented_neutrophil", "lymphocyte", "lymphocyte", "monocyte"],
    "p2": ["lymphocyte", "lymphocyte", "monocyte", "monocyte"],
}


def draw(folder, labels, first_seed):
    folder.mkdir(parents=True)
    for number, label in enumerate(labels):
        rgb = smear.single_cell(np.random.default_rng(first_seed + number), label).rgb
        (folder / f"{number}.jpg").write_bytes(jpeg(rgb))


if __name__ == "__main__":
    for seed, (name, labels) in enumerate(SAMPLES.items()):
        draw(Path("in", name), labels, 100 * seed)
    for seed, label in enumerate(["lymphocyte", "monocyte"], 5):
        draw(Path("classes", label), [label] * 4, 100 * seed)
    Path("sheet.csv").write_text("sample,patient,wbc\np1,A1,7.5\np2,B2,12\n")
    smearflow.analyze("in", "store", samples="sheet.csv", workers=1)
    store = smearflow.open_store("store")
    cells = store.cells().query("counted").merge(store.images()[["image_id", "path"]]).sort_values("path").cell_id
    store.correct(dict(zip(cells, SAMPLES["p1"] + SAMPLES["p2"], strict=True)), "reader")
    store.correct({cells.iloc[0]: "blast"}, "reader")
    store.undo(store.correct({cells.iloc[4]: "blast"}, "reader"), "reader")
    for _ in range(2):
        smearflow.train("classes", "store", name="ourlab", folds=2, workers=1)
    smearflow.train(None, "store", name="corrected", folds=2, workers=1)
    smearflow.reprocess("store", only=["p2"], model="ourlab", workers=1)
    sqlite3.connect("store/mlflow.db").execute("vacuum")
    for plot in Path("store/mlflow-artifacts").rglob("*.png"):
        plot.unlink()

    def without_owner(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open("released_store.tar.xz", "w:xz") as archive:
        archive.add("store", filter=without_owner)
