"""Each cell's picture in a folder named after its class, and a table of labels."""

from typing import Any

import pandas as pd

from smearflow.export.folder import ExportFolder, safe_name
from smearflow.export.selection import Selection
from smearflow.export.text import to_csv
from smearflow.report import galleries
from smearflow.storage.actions import NOT_A_CELL

_COLUMNS = ["path", "label", "sample", "patient", "cell_id", "reviewed", "model_label", "confidence"]


def write(selection: Selection, folder: ExportFolder) -> list[str]:
    """Write `CLASS/CELL_ID.jpg` for each cell that is counted or was reviewed, and `labels.csv`.

    The pictures are the store's own crops, so the source files are not needed. Nothing can fail on its own, so the
    list returned is empty.

    Parameters
    ----------
    selection : Selection
        The samples to write, and whether anonymously.
    folder : ExportFolder
        Where the files go.

    Returns
    -------
    list of str
    """
    records: list[dict[Any, Any]] = []
    for snapshot, samples, cells in selection.portions():
        reviewed = cells.corrected_by.notna()
        chosen = cells.assign(label=cells.own_class.fillna(cells.label), reviewed=reviewed)
        chosen = chosen[(cells.counted | reviewed) & (cells.label != NOT_A_CELL)]
        if "patient" in samples:
            chosen = chosen.assign(patient=chosen.sample_id.map(samples.set_index("sample_id").patient))
        shown = selection.shown(chosen)
        shown = shown.assign(path=shown.label.map(safe_name).astype("str") + "/" + shown.cell_id + ".jpg")
        for owner, own in shown.groupby("sample_id"):
            folder.claim(own.path, str(owner))
        path_of = dict(zip(shown.cell_id, shown.path, strict=True))
        for cell in galleries.stored_cells(snapshot, chosen.cell_id.tolist()):
            (folder.path / path_of[selection.cell_id_of(cell["cell_id"])]).write_bytes(cell["crop"])
        records += shown.filter(_COLUMNS).to_dict("records")
    labels = pd.DataFrame(records, columns=_COLUMNS).sort_values(["sample", "cell_id"])
    if labels.patient.isna().all():
        labels = labels.drop(columns="patient")
    (folder.path / "labels.csv").write_text(to_csv(labels), encoding="utf-8-sig", newline="")
    # The table lists this export alone, so no other sample's pictures may stay beside it.
    folder.remove_earlier(".jpg", None)
    return []
