"""What a run must write at once, and what its workers must do."""

from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from smearflow.inputs import discovery, grouping, identity
from smearflow.pipeline.staleness import ModelVersion, Options, differs, restage
from smearflow.storage import schemas
from smearflow.storage.index import newest_per_sample, to_frame, to_table

_FILE_KEY = ["sample_id", "path"]
_OF_THE_FILE = [*_FILE_KEY, *schemas.SAMPLE, *schemas.FILE]
_OF_THE_CONTENT = [name for name in schemas.INDEX.names if name not in _OF_THE_FILE]


@dataclass(frozen=True)
class Plan:
    rows: pd.DataFrame  # every row of the run as it should be, with `todo`, `obsolete` and `redo`
    notes: pa.Table  # rows that need no worker: moves, new names, and the work that is pending
    after_ns: int
    left_out: dict[str, str] = field(default_factory=dict)  # path: why, for files that get no row
    remarks: list[str] = field(default_factory=list)


def _finish(
    before: pd.DataFrame, rows: pd.DataFrame, is_new: pd.Series, gone: pd.DataFrame
) -> tuple[pd.DataFrame, pa.Table]:
    """`before` is each row as the store has it, but under its present path and sample."""
    # A result that is being redone stays as it is until its sample is done.
    rows["redo"] = (rows.todo | rows.obsolete) & (before.state == schemas.OK)
    rows["state"] = rows.state.mask(rows.todo & ~rows.redo, schemas.PENDING)
    altered = pd.concat(
        [differs(before[name], rows[name]) for name in (*schemas.OPTIONS, *schemas.VERSIONS, "state")], axis=1
    ).any(axis=1)
    notes = [
        gone.assign(state=schemas.GONE),
        before[is_new & rows.redo],
        rows[(is_new | altered) & ~rows.redo & ~rows.obsolete],
    ]
    return rows, pa.concat_tables(map(to_table, notes))


def _newest_ns(known: pd.DataFrame) -> int:
    return int(known.written_ns.max()) if len(known) else 0


def _is_in(table: pd.DataFrame, other: pd.DataFrame, columns: list[str]) -> pd.Series:
    keys = other[columns].drop_duplicates().assign(found=True)
    return table[columns].merge(keys, how="left").found.notna().set_axis(table.index)


def _renamed(rows: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    """Those of a run's samples' other rows that do not yet have its present name, place and attributes."""
    rows, named = rows[rows.sample_id.isin(files.sample_id)], ["sample_origin", "sample_name", "attributes"]
    now = files.groupby("sample_id")[named].first().reindex(rows.sample_id).set_axis(rows.index).fillna(rows[named])
    return rows.assign(**now)[pd.concat([differs(rows[name], now[name]) for name in named], axis=1).any(axis=1)]


def for_files(
    files: pd.DataFrame,
    known: pd.DataFrame,
    elsewhere: pd.DataFrame,
    gone: pd.DataFrame,
    options: Options,
    model_version: ModelVersion,
) -> Plan:
    """From files that have their sample. Results for the same content, in `known` or `elsewhere`, are used again."""
    files = files.assign(**{name: pd.Series(dtype="str") for name in _OF_THE_FILE if name not in files})
    stored = known.loc[known.region == 0, _OF_THE_FILE]
    stored = files[_FILE_KEY].merge(stored, how="left").set_axis(files.index)
    files = files.assign(attributes=files.attributes.fillna(stored.attributes))
    is_own = ~differs(files.content_hash, stored.content_hash) & stored.grouping.notna()
    files["is_new"] = pd.concat(
        [differs(files[name], stored[name]) for name in (*schemas.SAMPLE, *schemas.FILE)], axis=1
    ).any(axis=1)

    parts = [files[is_own].merge(known[[*_FILE_KEY, *_OF_THE_CONTENT]])]
    rest = files[~is_own]
    for source in (known, elsewhere):
        source = source[source.content_hash.isin(rest.content_hash.dropna())]
        donors = source[(source.region == 0) & (source.state == schemas.OK)].sort_values("written_ns")
        donated = source[_is_in(source, donors.drop_duplicates("content_hash", keep="last"), _FILE_KEY)]
        parts.append(rest.merge(donated[["content_hash", *_OF_THE_CONTENT]]))
        rest = rest[~rest.content_hash.isin(donated.content_hash)]
    state = pd.Series(schemas.PENDING, rest.index).mask(rest.unreadable != "", schemas.REFUSED)
    parts.append(rest.assign(region=0, state=state, reason=rest.unreadable))
    before = to_frame(pa.concat_tables(map(to_table, parts)))
    is_new = pd.concat([part.is_new for part in parts], ignore_index=True).astype(bool)

    # A newcomer takes its sample's options, and a new sample those of a file that has only moved into it.
    own = before.index < len(parts[0])
    theirs = (
        newest_per_sample(known[known.segmenter.notna()])
        .set_index("sample_id")
        .reindex(before.sample_id)
        .set_axis(before.index)
    )
    keeps = own | (theirs.segmenter.isna() & before.content_hash.isin(gone.content_hash))
    wanted = pd.DataFrame({name: before[name].where(keeps, theirs[name]) for name in schemas.OPTIONS})
    superseded = known[(known.region > 0) & _is_in(known, files[~is_own], _FILE_KEY)]
    rows, notes = _finish(
        before, restage(before, wanted, options, model_version), is_new, pd.concat([gone, superseded])
    )
    left_behind = known[~_is_in(known, pd.concat([files[_FILE_KEY], gone[_FILE_KEY]]), _FILE_KEY)]
    return Plan(rows, pa.concat_tables([to_table(_renamed(left_behind, files)), notes]), _newest_ns(known))


def for_inputs(
    files: pd.DataFrame,
    rules: grouping.Rules,
    known: pd.DataFrame,
    elsewhere: pd.DataFrame,
    options: Options,
    model_version: ModelVersion,
) -> Plan:
    """From the files that `discovery.find` gave, or from stored ones with their `stored_id` and `stored_origin`."""
    known_files = known[known.region == 0]
    files, remarks = grouping.group(discovery.fingerprint(files, known_files), rules, known_files)
    # A file that is out of reach just now keeps the results that it has.
    out_of_reach = (files.unreadable != "") & files.path.isin(known_files.path[known_files.state == schemas.OK])
    why = files.unassigned.mask(out_of_reach, files.unreadable)
    left_out = dict(zip(files.path[why != ""], why[why != ""], strict=True))
    files = files[why == ""].reset_index(drop=True)
    files["sample_id"] = identity.sample_ids(files, known_files, rules.sheet)
    if "stored_id" in files:
        files["sample_id"] = identity.kept_apart(files)
    gone = known[_is_in(known, identity.departed(files, known_files), _FILE_KEY)]
    plan = for_files(files, known, elsewhere, gone, options, model_version)
    return Plan(plan.rows, plan.notes, plan.after_ns, left_out, remarks)


def for_stored(known: pd.DataFrame, options: Options, model_version: ModelVersion) -> Plan:
    """Bring rows of the store up to the options, and to today's networks and feature definitions."""
    before = known.reset_index(drop=True)
    rows, notes = _finish(
        before, restage(before, before, options, model_version), pd.Series(False, before.index), known[:0]
    )
    return Plan(rows, notes, _newest_ns(known))
