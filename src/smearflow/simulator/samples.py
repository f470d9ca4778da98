"""The demo's two samples."""

from pathlib import Path

import numpy as np

from smearflow.images.encode import jpeg
from smearflow.simulator import smear

_CELLS_PER_FIELD = 5
SAMPLES = {
    "drawn-normal": {
        "segmented_neutrophil": 68,
        "band_neutrophil": 4,
        "lymphocyte": 35,
        "monocyte": 8,
        "eosinophil": 4,
        "basophil": 1,
    },
    "drawn-leukaemia": {
        "blast": 66,
        "segmented_neutrophil": 22,
        "band_neutrophil": 2,
        "lymphocyte": 25,
        "monocyte": 4,
        "eosinophil": 1,
    },
}


def write(folder: Path) -> None:
    """A folder of fields for each of SAMPLES, the same every time.

    Parameters
    ----------
    folder : Path
        It is made if it is not there. Each field is a JPEG of 960 × 720 pixels at 10 px/µm, with five white cells.
    """
    for seed, (name, counts) in enumerate(SAMPLES.items()):
        labels = np.random.default_rng(seed).permutation(np.repeat(list(counts), list(counts.values())))
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number, some in enumerate(labels.reshape(-1, _CELLS_PER_FIELD), 1):
            (folder / name / f"field_{number:02}.jpg").write_bytes(
                jpeg(smear.draw(np.random.default_rng([seed, number]), some.tolist()).rgb)
            )
