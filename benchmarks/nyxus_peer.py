"""Time Nyxus, which has no build past Python 3.13. `features.py` runs this with a second interpreter.

python nyxus_peer.py CELLS.npz
"""

import json
import statistics
import sys
import time

import numpy as np
from nyxus import Nyxus

SHAPE = "AREA_PIXELS_COUNT PERIMETER MAJOR_AXIS_LENGTH ECCENTRICITY ORIENTATION EXTENT EULER_NUMBER SOLIDITY"
INTENSITY = "MEAN STANDARD_DEVIATION SKEWNESS KURTOSIS ENERGY ENTROPY P10 MEDIAN P90"
FAMILIES = {
    "shape": (SHAPE.split(), {}),
    "intensity": (INTENSITY.split(), {}),
    "cooccurrence": (["*ALL_GLCM*"], {"coarse_gray_depth": 64}),
    "run_length": (["*ALL_GLRLM*"], {"coarse_gray_depth": 32}),
}


def median_ms(features, settings, cells):
    """After one call that loads. Each cell is its green channel and its mask."""
    engine, times = Nyxus(features, n_feature_calc_threads=1, **settings), []
    for green, mask in [cells[0], *cells]:
        start = time.perf_counter()
        engine.featurize(green, mask)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:])


if __name__ == "__main__":
    cells = [cell.astype(np.uint32) for cell in np.load(sys.argv[1]).values()]
    print(json.dumps({family: median_ms(*choice, cells) for family, choice in FAMILIES.items()}))
