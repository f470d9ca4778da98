"""What the columns of a laboratory's table of manual counts mean."""

import re
from typing import NamedTuple

from smearflow.cell_types import OTHER, names_a_type, type_named

TOTAL = "total"
_ABBREVIATIONS = {
    "neutrophil": "neut, neutro, neu, ne, pmn, poly, polymorph, total_neutrophil",
    "segmented_neutrophil": "sne, seg_neut, seg_neutrophil, segmented_neut",
    "band_neutrophil": "bne, band_form, band_neut",
    "lymphocyte": "ly, lym, lympho",
    "reactive_lymphocyte": "vly, atyp_lymph, atypical_lymph, reactive_lymph, variant_lymph, atyp, atypical, reactive",
    "monocyte": "mo, mon, mono",
    "eosinophil": "eo, eosin, eosino",
    "basophil": "ba, bas, baso",
    "immature_granulocyte": "ig, imm_gran, immature_gran",
    "promyelocyte": "pmy, pro, promyelo, abnormal_promyelocyte",
    "myelocyte": "my, myelo",
    "metamyelocyte": "mmy, meta, metamyelo",
    "blast": "bl",
    "erythroblast": "erb",
    "smudge": "smu, smear",
    OTHER: "other, abnormal_lymphocyte, lymphoma",
    TOTAL: "total, n, cell, counted, cells_counted, total_counted, total_cells_counted, n_counted",
}
_MEANINGS = {name: meaning for meaning, names in _ABBREVIATIONS.items() for name in names.split(", ")}
_NOT_CELLS = ("artefact", "artifact")
_READER = r"(?:reader|observer|rater|read|r)"
_READER_MARKS = {
    number: re.compile(
        rf"(?:^|_)(?:{word}(?:_{_READER})?|(?:{_READER}_?)?{number}|{_READER}_{letter})(?=_|$)|{number}$"
    )
    for number, word, letter in ((1, "(?:first|1st)", "a"), (2, "(?:second|2nd)", "b"))
}
_PERCENT = re.compile(r"(?:^|_)(?:percent|percentage|pct)(?=_|$)")
_FILLER = re.compile(r"(?:^|_)(?:manual|counts?|number|per_100(?:_wbc)?|100_wbc)(?=_|$)|^n_(?!counted)|_n$")


class Column(NamedTuple):
    """`meaning` is a label, a coarse label, `other` or `total`. `reader` is 1 or 2."""

    name: str
    meaning: str
    reader: int
    is_percent: bool


def _meaning(words: str) -> str | None:
    singular = re.sub(r"(_cells?|s)$", "", words)
    if found := type_named(words) or _MEANINGS.get(words) or _MEANINGS.get(singular):
        return found
    return OTHER if names_a_type(words) and singular not in _NOT_CELLS else None


def understand(name: str) -> Column | None:
    """What a header means, if it names cells.

    Parameters
    ----------
    name : str
        In lower case with underscores, as `read_table` spells it.

    Returns
    -------
    Column or None

    Examples
    --------
    >>> understand("lymphs_percent_reader_2")
    Column(name='lymphs_percent_reader_2', meaning='lymphocyte', reader=2, is_percent=True)
    >>> understand("ward") is None
    True
    """
    reader = 2 if _READER_MARKS[2].search(name) else 1
    words, percent_marks = _PERCENT.subn("", _READER_MARKS[reader].sub("", name))
    meaning = _meaning(_FILLER.sub("", words.strip("_")).strip("_"))
    return Column(name, meaning, reader, bool(percent_marks)) if meaning else None


_NO_LEUKAEMIA = re.compile(
    r"^(?:no|non|not|0|false|none|neg|negative)(?:_|$)|(?:^|_)(?:healthy|normal|control|donor|reactive|benign)(?:_|$)"
)
_LEUKAEMIA = re.compile(
    r"leuk(?:ae|e|ä)mi[ae]|leuc[eé]mi[ae]|lymphoma|myelodysplas|myeloprolif|malignan"
    r"|(?:^|_)(?:aml|apl|apml|all|cml|cll|cmml|jmml|mds|mpn|hcl|yes|pos|positive|true)(?:_|$)|^1$"
)


def is_leukaemia(diagnosis: str) -> bool | None:
    """Whether the screen should flag a diagnosis, spelt as a header is; None if its words say neither, or both.

    Parameters
    ----------
    diagnosis : str
        In lower case, with underscores between the words.

    Returns
    -------
    bool or None
        None also for a remission.

    Examples
    --------
    >>> [is_leukaemia(text) for text in ("b_all", "healthy_donor", "no_leukaemia", "sepsis")]
    [True, False, False, None]
    """
    excluded, named = _NO_LEUKAEMIA.search(diagnosis), _LEUKAEMIA.search(diagnosis)
    if "remission" in diagnosis:
        return None
    if excluded and named:
        return False if excluded[0].strip("_") in ("no", "non", "not", "negative") else None
    if excluded or named:
        return bool(named)
    return None
