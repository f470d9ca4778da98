"""What a reader of a sample's result must know about where its files came from. None of it changes a verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import pandas as pd

from smearflow.storage.names import NAMED

_MOST_NAMED = 4
_MOST_INNER_SAMPLES = 12  # a folder with more is an archive, not a patient's
_ABOUT_THEN_NS = 3600 * 10**9

type Warnings = Iterator[tuple[str, str]]  # `sample_id` and a sentence


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (" and others" if len(names) > _MOST_NAMED else "")


def _count(number: int, thing: str) -> str:
    return f"1 {thing} is" if number == 1 else f"{number:,} {thing}s are"


def _others(members: Sequence[str], own: str) -> list[str]:
    return [key for key in members[: _MOST_NAMED + 2] if key != own]


def _shared_pictures(samples: pd.DataFrame, names: dict[str, str]) -> Warnings:
    sharing = samples.shared_hashes[samples.shared_hashes != ""].str.split().to_dict()
    holders = defaultdict(list)
    for sample_id, hashes in sharing.items():
        for content in hashes:
            holders[content].append(sample_id)
    for sample_id, hashes in sharing.items():
        others = Counter(chain.from_iterable(_others(holders[content], sample_id) for content in hashes))
        where = _listed([names[key] for key, _ in others.most_common()])
        yield sample_id, f"{_count(len(hashes), 'picture')} also in {where}. Check for a mix-up."


def _kept_apart(samples: pd.DataFrame, names: dict[str, str]) -> Warnings:
    near: dict[str, dict[str, None]] = defaultdict(dict)
    for column in ("sample_origin", "sample_name"):
        chosen = samples if column == "sample_origin" else samples[samples.sample_origin.str.startswith(NAMED)]
        for _, alike in chosen[chosen[column].duplicated(keep=False)].groupby(column):
            members = alike.index.tolist()
            for sample_id in members:
                near[sample_id] |= dict.fromkeys(_others(members, sample_id))
    for sample_id, earlier in samples.follows.dropna().to_dict().items():
        for other in filter(names.__contains__, earlier.split()):
            near[sample_id][other] = near[other][sample_id] = None
    for sample_id, others in near.items():
        text = f"Kept apart from {_listed([names[key] for key in others])}, with which it shares a folder or a name"
        yield sample_id, f"{text}: they may be different patients. Check that each file is with the right one."


def _nested(samples: pd.DataFrame, names: dict[str, str]) -> Warnings:
    origins = samples.sample_origin[samples.grouping == "folder"].to_dict()
    at_origin, inner = {origin: key for key, origin in origins.items()}, defaultdict(list)
    for sample_id, origin in origins.items():
        if outer := at_origin.get(origin.rpartition("/")[0]):
            inner[outer].append(sample_id)
    for outer, members in inner.items():
        text = f"Its files lie loose beside the folders of {_listed([names[key] for key in members])}"
        yield (
            outer,
            f"{text}, which are counted apart. If they are one patient's, say so with --sample-from or a sheet.",
        )
        if len(members) <= _MOST_INNER_SAMPLES:
            for sample_id in members:
                yield sample_id, f"The loose files beside its folder are counted apart, as {names[outer]}."


def _of_own_files(samples: pd.DataFrame) -> Warnings:
    for sample_id, doubts in samples.doubts.dropna().to_dict().items():
        for line in doubts.splitlines():
            yield sample_id, line
    for sample_id, count in samples.n_refused[samples.n_refused > 0].to_dict().items():
        yield sample_id, f"{_count(count, 'file')} refused, and not counted."


def _joined(warnings: Warnings, sample_ids: pd.Index) -> pd.Series:
    lines = defaultdict(list)
    for sample_id, text in warnings:
        lines[sample_id].append(text)
    return pd.Series({key: "\n".join(own) for key, own in lines.items()}, dtype="str").reindex(sample_ids).fillna("")


def of(samples: pd.DataFrame) -> pd.Series:
    """By `sample_id`, a sentence a line, from all the rows of the catalogue."""
    names = samples["sample"].to_dict()
    found = chain(
        _kept_apart(samples, names), _shared_pictures(samples, names), _nested(samples, names), _of_own_files(samples)
    )
    return _joined(found, samples.index)


def with_loose_files(samples: pd.DataFrame, loose: pd.DataFrame) -> pd.Series:
    """The samples' `warnings`, and one for files that have no sample but may be theirs.

    Those lie in a sample's own folder, or beside it and were made within an hour of its last file.
    """
    counts = pd.Series(0, samples.index)
    outer = samples.folder.str.replace(r"/[^/]*$", "", regex=True)
    for folder, files in loose.groupby(loose.path.str.replace(r"/[^/]*$", "", regex=True)):
        times = files.mtime_ns.sort_values().to_numpy()
        start, stop = (times.searchsorted(samples.newest_mtime_ns + side * _ABOUT_THEN_NS) for side in (-1, 1))
        counts += len(files) * (samples.folder == folder) + (stop - start) * (outer == folder)
    text = "{} loose in or beside its folder, and in no sample. Check that none is this patient's."
    added = _joined(((key, text.format(_count(n, "file"))) for key, n in counts[counts > 0].items()), samples.index)
    return (samples.warnings + "\n" + added).str.strip()
