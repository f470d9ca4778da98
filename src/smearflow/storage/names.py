"""The names under which users see samples. No two samples have the same one."""

from collections import defaultdict

import pandas as pd

NAMED = "named:"  # starts the origin of a sample that a pattern or a sheet names
_ID_LENGTH = 12  # a later sample of one place has a number after that


def number_at_origin(sample_id: str) -> int:
    """0 for the first sample of a place, 1 for the next and so on.

    Examples
    --------
    >>> number_at_origin("3fa85f645717"), number_at_origin("3fa85f6457172")
    (0, 2)
    """
    return int(sample_id[_ID_LENGTH:] or 0)


def _parents(origin: str, name: str) -> list[str]:
    """The folders above those that a name already has, outermost first."""
    folders = [part for part in origin.removeprefix(NAMED).split("/")[1:] if part]
    return folders[: -len(name.split("/"))]


def _ambiguous(names: dict[str, str], origins: dict[str, str]) -> list[str]:
    """The samples whose name is also that of a sample from elsewhere, or the end of it."""
    places = defaultdict(set)
    for key, name in names.items():
        while name:
            places[name].add(origins[key])
            name = name.partition("/")[2]
    return [key for key, name in names.items() if len(places[name]) > 1]


def distinct_names(samples: pd.DataFrame) -> pd.Series:
    """Each sample's own name, with as many parent folders as set it apart, and then a number.

    Parameters
    ----------
    samples : DataFrame
        A row per sample, with `sample_id`, `sample_name`, `sample_origin` and `grouping`.

    Returns
    -------
    Series
        By `sample_id`.
    """
    ids = samples.sample_id.tolist()
    names, origins, groupings = (
        dict(zip(ids, samples[column].tolist(), strict=True)) for column in ("sample_name", "sample_origin", "grouping")
    )
    parents: dict[str, list[str]] = {}
    while True:
        clashing = [key for key in _ambiguous(names, origins) if groupings[key] != "sheet"]
        parents |= {key: _parents(origins[key], names[key]) for key in clashing if key not in parents}
        if not any(parents[key] for key in clashing):
            break
        names |= {key: f"{parents[key].pop()}/{names[key]}" for key in clashing if parents[key]}
    taken, seen = set(names.values()), set()
    for key in sorted(names, key=lambda key: (number_at_origin(key), key)):
        name, number = names[key], 1
        while names[key] in seen or (number > 1 and names[key] in taken):
            number += 1
            names[key] = f"{name} ({number})"
        seen.add(names[key])
    return pd.Series(names, dtype="str")
