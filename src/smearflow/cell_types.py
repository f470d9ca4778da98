"""The cell types, how they join into groups, and the other names that they go by."""

import re

LABELS = (
    "band_neutrophil",
    "segmented_neutrophil",
    "eosinophil",
    "basophil",
    "lymphocyte",
    "reactive_lymphocyte",
    "monocyte",
    "promyelocyte",
    "myelocyte",
    "metamyelocyte",
    "blast",
    "erythroblast",
    "platelet",
    "smudge",
)
COARSE = {
    "neutrophil": ("band_neutrophil", "segmented_neutrophil"),
    "immature_granulocyte": ("promyelocyte", "myelocyte", "metamyelocyte"),
}
GROUP_OF = {label: label for label in LABELS} | {label: group for group, labels in COARSE.items() for label in labels}
GROUPS = tuple(dict.fromkeys(GROUP_OF.values()))
NOT_WHITE = ("erythroblast", "smudge", "platelet")
IMMATURE = ("blast", "promyelocyte")  # one of these in blood is a finding
OTHER = "other"  # a white cell of a laboratory's own class that maps to no type
COLOURS = {
    "band_neutrophil": "#5b9bd5",
    "segmented_neutrophil": "#2166ac",
    "eosinophil": "#e08214",
    "basophil": "#542788",
    "lymphocyte": "#1b9e77",
    "reactive_lymphocyte": "#66a61e",
    "monocyte": "#8c6d31",
    "promyelocyte": "#d6338a",
    "myelocyte": "#9970ab",
    "metamyelocyte": "#7570b3",
    "blast": "#d7191c",
    "erythroblast": "#b35806",
    "platelet": "#999933",
    "smudge": "#777777",
}


def members(label: str) -> tuple[str, ...]:
    """The types that a label allows: itself, or all of a coarse label's.

    Parameters
    ----------
    label : str
        One of LABELS or of COARSE. Any other name stands for itself.

    Returns
    -------
    tuple of str

    Examples
    --------
    >>> members("neutrophil"), members("blast")
    (('band_neutrophil', 'segmented_neutrophil'), ('blast',))
    """
    return COARSE.get(label, (label,))


_OTHER_NAMES = {
    "band_neutrophil": "band, stab, neutrophil_band, banded_neutrophil",
    "segmented_neutrophil": "seg, segmented, neutrophil_segmented",
    "lymphocyte": "lymph, typical_lymphocyte, lymphocyte_typical, large_granular_lymphocyte",
    "reactive_lymphocyte": "atypical_lymphocyte, variant_lymphocyte, lymphocyte_variant, lymphocyte_atypical",
    "blast": "lymphoblast, myeloblast, monoblast, megakaryoblast, promonocyte, blast_no_lineage_spec",
    "erythroblast": "nrbc, normoblast, nucleated_red, nucleated_red_blood, nucleated_rbc",
    "platelet": "thrombocyte, giant_platelet, giant_thrombocyte, thrombocyte_aggregation, platelet_clump",
    "smudge": "basket, degenerate, degenerated",
}
_TYPE_OF = {name: name for name in (*LABELS, *COARSE)}
_TYPE_OF |= {name: label for label, names in _OTHER_NAMES.items() for name in names.split(", ")}
_WITHOUT_TYPE = {
    "artefact",
    "artifact",
    "unidentified",
    "unclassified",
    "plasma",
    "prolymphocyte",
    "hairy",
    "not_classed",
}
# Short enough to be someone's initials.
ANALYSER_CODES = {
    "sne",
    "bne",
    "ly",
    "vly",
    "mo",
    "eo",
    "ba",
    "pmy",
    "my",
    "mmy",
    "ig",
    "bl",
    "erb",
    "smu",
    "gt",
    "art",
}


def spelling(name: str) -> str:
    """Lower case, with underscores between the words.

    Parameters
    ----------
    name : str
        As a person wrote it. Whatever is no letter or digit parts two words.

    Returns
    -------
    str

    Examples
    --------
    >>> spelling("Blasts (25)")
    'blasts_25'
    """
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))


def _stem(name: str) -> str:
    return re.sub(r"(_cells?|s)$", "", spelling(name))


def type_named(name: str) -> str | None:
    """The label or coarse label that a user's name for a cell type stands for, if any.

    Parameters
    ----------
    name : str
        In any case, singular or plural, with or without "cell".

    Returns
    -------
    str or None
        One of LABELS or of COARSE.

    Examples
    --------
    >>> type_named("Myeloblasts"), type_named("Smudge cells"), type_named("ward 4")
    ('blast', 'smudge', None)
    """
    return _TYPE_OF.get(_stem(name))


def names_a_type(name: str) -> bool:
    """Whether a name is that of a kind of cell, even one that has no label here.

    Parameters
    ----------
    name : str
        Such as a folder's name, in any case, singular or plural.

    Returns
    -------
    bool

    Examples
    --------
    >>> names_a_type("Plasma cells"), names_a_type("P7")
    (True, False)
    """
    return _stem(name) in _TYPE_OF or _stem(name) in _WITHOUT_TYPE
