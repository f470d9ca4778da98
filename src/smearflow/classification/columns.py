"""The named groups of columns that methods read."""

from collections.abc import Iterable
from fnmatch import filter as matching
from itertools import product

import numpy as np
import pandas as pd

from smearflow import extensions
from smearflow.arrays import Array
from smearflow.cell_types import LABELS
from smearflow.errors import InputError
from smearflow.features.cooccurrence import HARALICK_13
from smearflow.features.sets import feature_set
from smearflow.networks.shipped import EMBEDDING_SIZE

EMBEDDING = [f"embedding_{index}" for index in range(EMBEDDING_SIZE)]
BUILTIN_PROBABILITIES = [f"builtin_{label}" for label in LABELS]
CROP = "crop"  # JPEG


def of_network(embeddings: Array, probabilities: Array) -> pd.DataFrame:
    """The built-in classifier's outputs for some cells, as the columns EMBEDDING and BUILTIN_PROBABILITIES.

    Parameters
    ----------
    embeddings : (cells, EMBEDDING_SIZE) array
    probabilities : (cells, 14) array
        Of each of LABELS, from 0 to 1.

    Returns
    -------
    DataFrame
        A row for each cell.

    Examples
    --------
    >>> of_network(np.zeros(EMBEDDING_SIZE), np.eye(14)[LABELS.index("blast")]).builtin_blast.tolist()
    [1.0]
    """
    values = np.hstack([embeddings.reshape(-1, EMBEDDING_SIZE), probabilities.reshape(-1, len(LABELS))])
    return pd.DataFrame(values, columns=EMBEDDING + BUILTIN_PROBABILITIES)


def _names(*parts: Iterable[str] | str) -> list[str]:
    return ["_".join(words) for words in product(*(part.split() if isinstance(part, str) else part for part in parts))]


_BOTH = "nucleus cytoplasm"
_SHAPE_11 = (
    "area_um2 perimeter_um diameter_um euler_number solidity major_axis_um minor_axis_um eccentricity orientation_deg "
    "convex_area_um2 extent"
)
GROUPS = {
    **{f"{region}_glcm": _names(region, "grey_glcm", HARALICK_13) for region in _BOTH.split()},
    **{f"{region}_shape": _names(region, _SHAPE_11) for region in _BOTH.split()},
    "cascade": [
        *_names(
            "nucleus", "area_um2 perimeter_um circularity convexity solidity dents to_red_cell_ratio to_cell_ratio"
        ),
        "cell_area_um2",
        *_names(_BOTH, "red green blue hue saturation value lab_l lab_a lab_b", "mean* variance*"),
        *_names(_BOTH, "grey", "mean variance skewness kurtosis energy sfm_*"),
        *_names(_BOTH, "grey_glcm", HARALICK_13),
        *_names(_BOTH, "hu?"),
    ],
    "geometric": [
        *_names("nucleus cell", "area_um2 perimeter_um diameter_um circularity"),
        *_names(_BOTH, "compactness"),
        *("nucleus_to_cytoplasm_ratio", "nucleus_relative_offset", "cytoplasmic_profile_um2"),
    ],
    "colour_texture": _names(
        _BOTH,
        "lab_l lab_a lab_b cyan magenta yellow black",
        ["mean", "sd", "skewness", "kurtosis", "energy", "entropy", "haar*", "*gran_*", *_names("glcm", HARALICK_13)],
    ),
    "joined": [
        *_names(_BOTH, "grey_mean grey_variance area_um2 perimeter_um"),
        *_names("nucleus", "circularity relative_* lobes grey_glcm_* grey_glrlm_*"),
        "cytoplasm_to_nucleus_ratio",
    ],
}


def _is_users(family: str) -> bool:
    return extensions.find("features", family) is not None


def expand(wanted: Iterable[str]) -> list[str]:
    """Column names, from groups, feature sets, families, and names with * or ? in them.

    Parameters
    ----------
    wanted : iterable of str
        A group is a key of GROUPS. A family may be a user's own.

    Returns
    -------
    list of str
        In the order asked for, each once.

    Raises
    ------
    InputError
        If a name matches no column.

    Examples
    --------
    >>> expand(["*_solidity"])
    ['nucleus_solidity', 'cytoplasm_solidity', 'cell_solidity']
    """
    everything, found = feature_set("full").index.tolist(), []
    for name in wanted:
        if name in ("standard", "full") or _is_users(name):
            found += feature_set(name).index.tolist()
            continue
        chosen = [column for pattern in GROUPS.get(name, [name]) for column in matching(everything, pattern)]
        chosen = chosen or [column.name for column in feature_set("full").columns if column.family == name]
        if not chosen:
            raise InputError(f"{name!r} is no feature, family or group. The groups are {', '.join(GROUPS)}.")
        found += chosen
    return list(dict.fromkeys(found))


def covering_set(columns: Iterable[str], wanted: Iterable[str]) -> str:
    """The feature set to measure for some columns: `standard`, the families of any that it lacks, and users' own.

    Parameters
    ----------
    columns : iterable of str
        From `expand(wanted)`.
    wanted : iterable of str
        What was asked for. Only users' families are taken from it.

    Returns
    -------
    str
        A name that `features.sets.feature_set` takes.

    Examples
    --------
    >>> covering_set(["cell_area_um2"], [])
    'standard'
    """
    beyond = set(columns) - set(feature_set("standard").index)
    families = {column.family for column in feature_set("full").columns if column.name in beyond}
    return feature_set(",".join(["standard", *families, *filter(_is_users, wanted)])).name
