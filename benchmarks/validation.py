"""The validation study on the `val` samples of `hopkins` and `raabin`.

python benchmarks/validation.py DATA
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import common
import pandas as pd

import smearflow
from smearflow.report.rendering import number, words


def lay_out(data, lab, folder):
    """A folder for each sample. Returns the manual counts: the sign-outs, or else the cells' labels."""
    cells = pd.read_csv(data / lab / "labels.csv", dtype=str).query("split == 'val'")
    if lab == "hopkins":
        manual = pd.read_csv(data / lab / "signouts.csv", index_col="sample").query("split == 'val'")
    else:
        manual = pd.crosstab(cells["sample"], cells.label).query("neutrophil > 0")  # one slide has only basophils
        manual = manual.assign(blast=0, diagnosis="healthy")
    for path, sample in zip(cells.path, cells["sample"], strict=True):
        if sample in manual.index:
            (folder / sample).mkdir(parents=True, exist_ok=True)
            shutil.copy(data / lab / path, folder / sample)
    return manual


def interval(figures, name, digits):
    value, low, high = (number(figures[key], digits) for key in (name, f"{name}_low", f"{name}_high"))
    return value if low == high == "–" else f"{value} ({low} to {high})"


def show(lab, study):
    common.header(f"`{lab}`", "r", "slope", "bias, points", "limits", "in envelope")
    for group, figures in study.groups.items():
        common.row(
            words(group),
            number(figures["pearson_r"], 2),
            interval(figures, "slope", 2),
            interval(figures, "bias", 1),
            f"{number(figures['lower_limit'])} to {number(figures['upper_limit'])}",
            f"{figures['inside_envelope'] * figures['n']:.0f} of {figures['n']}",
        )
    print("\nThe screen:", study.samples.screen.value_counts().to_dict())


def main(data):
    for lab in ("hopkins", "raabin"):
        with TemporaryDirectory() as name:
            folder = Path(name)
            lay_out(Path(data), lab, folder / "in").to_csv(folder / "manual.csv")
            smearflow.analyze(folder / "in", folder / "store")
            show(lab, smearflow.validate(folder / "manual.csv", folder / "store"))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
