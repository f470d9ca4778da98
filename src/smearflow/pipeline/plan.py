"""What a run must write at once, and what its workers must do."""

from dataclasses import dataclass, field, replace
from importlib import metadata

import pandas as pd
import pyarrow as pa

from smearflow.inputs import intake
from smearflow.inputs.grouping import Rules
from smearflow.inputs.intake import Intake
from smearflow.pipeline.recipe import Recipe
from smearflow.pipeline.setup import Setup
from smearflow.pipeline.staleness import differs, restage
from smearflow.storage import actions, loose_files, schemas
from smearflow.storage.catalogue import Catalogue
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import EXAMPLES, Index, newest_per_sample, to_frame, to_table
from smearflow.storage.names import distinct_names
from smearflow.storage.removed import Removed

_FILE_KEY = ["sample_id", "path"]
_OF_THE_FILE = [*_FILE_KEY, *schemas.SAMPLE, *schemas.FILE]
_OF_THE_CONTENT = [name for name in schemas.INDEX.names if name not in _OF_THE_FILE]


@dataclass(frozen=True)
class Plan:
    """Nothing is written until `begin`."""

    rows: pd.DataFrame  # every row of the run as it should be, with `todo`, `obsolete` and `redo`
    notes: pa.Table  # rows that need no worker: moves, new names, and the work that is pending
    after_ns: int
    left_out: dict[str, str] = field(default_factory=dict)  # path: why, for files that get no row
    remarks: list[str] = field(default_factory=list)
    names: pd.Series = field(default_factory=lambda: pd.Series(dtype="str"))  # by `sample_id`, as they will be shown
    moves: pd.DataFrame | None = None  # as `actions.carry` takes them
    loose: pd.DataFrame | None = None  # all the store's, as `loose_files.read` will give them
    readmitted: frozenset[str] = frozenset()

    def begin(self, index: Index) -> None:
        """Write all that needs no worker. People's work is copied first, so that it is there when an image arrives."""
        directory = index.directory
        if self.moves is not None and len(self.moves):
            actions.carry(directory, self.moves)
        index.append(self.notes, self.after_ns)
        if self.loose is not None:
            loose_files.write(directory, self.loose)
        if self.readmitted:
            Removed.read(directory).discard(self.readmitted)


def _any_differs(a: pd.DataFrame, b: pd.DataFrame, columns: list[str]) -> pd.Series:
    return pd.concat([differs(a[name], b[name]) for name in columns], axis=1).any(axis=1)


def _is_in(table: pd.DataFrame, other: pd.DataFrame, columns: list[str]) -> pd.Series:
    if table.empty or other.empty:
        return pd.Series(False, table.index)
    keys = other[columns].drop_duplicates().assign(found=True)
    return table[columns].merge(keys, how="left").found.notna().set_axis(table.index)


def _finish(
    before: pd.DataFrame, rows: pd.DataFrame, is_new: pd.Series, gone: pd.DataFrame, known: pd.DataFrame
) -> Plan:
    """`before` is each row as the store has it, but under its present path and sample."""
    # A result that is being redone stays as it is until its sample is done.
    rows["redo"] = (rows.todo | rows.obsolete) & (before.state == schemas.OK)
    rows["state"] = rows.state.mask(rows.todo & ~rows.redo, schemas.PENDING)
    rows["software_version"] = rows.software_version.mask(rows.todo, metadata.version("smearflow"))
    altered = _any_differs(before, rows, [*schemas.OPTIONS, *schemas.VERSIONS, "state"])
    notes = [
        gone.assign(state=schemas.GONE),
        before[is_new & rows.redo],
        rows[(is_new | altered) & ~rows.redo & ~rows.obsolete],
    ]
    return Plan(rows, pa.concat_tables(map(to_table, notes)), int(known.written_ns.max()) if len(known) else 0)


def _with_results(files: pd.DataFrame, sources: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Rows for files that the store lacks: with the results of the same content where there are any."""
    parts = []
    for source in sources:
        alike = source[source.content_hash.isin(files.content_hash.dropna())]
        if alike.empty:
            continue
        donors = alike[(alike.region == 0) & (alike.state == schemas.OK)].sort_values("written_ns")
        donated = alike[_is_in(alike, donors.drop_duplicates("content_hash", keep="last"), _FILE_KEY)]
        parts.append(files.merge(donated[["content_hash", *_OF_THE_CONTENT]]))
        files = files[~files.content_hash.isin(donated.content_hash)]
    state = pd.Series(schemas.PENDING, files.index).mask(files.unreadable != "", schemas.REFUSED)
    return [*parts, files.assign(region=0, state=state, reason=files.unreadable)]


def for_files(
    files: pd.DataFrame, known: pd.DataFrame, elsewhere: pd.DataFrame, gone: pd.DataFrame, recipe: Recipe, setup: Setup
) -> Plan:
    """The plan for fingerprinted files that have their sample.

    Parameters
    ----------
    files : DataFrame
        With `sample_id`, `unreadable`, and the columns of `schemas.SAMPLE` and `schemas.FILE`, or null in their place.
    known : DataFrame
        The index rows of their samples, and any others whose results may be used again.
    elsewhere : DataFrame
        Rows of another index, whose results may be used too.
    gone : DataFrame
        The rows of `known` that no longer hold.
    recipe : Recipe
    setup : Setup
    """
    files = files.assign(**{name: pd.Series(dtype="str") for name in _OF_THE_FILE if name not in files})
    stored = known.loc[known.region == 0, [*_OF_THE_FILE, "reason"]]
    stored = files[_FILE_KEY].merge(stored, how="left").set_axis(files.index)
    is_own = files.content_hash.notna() & ~differs(files.content_hash, stored.content_hash)
    files["is_new"] = _any_differs(files, stored, [*schemas.SAMPLE, *schemas.FILE])
    files["is_new"] |= files.content_hash.isna() & differs(files.unreadable, stored.reason)
    own = files[is_own].merge(known[[*_FILE_KEY, *_OF_THE_CONTENT]])
    parts = [own, *_with_results(files[~is_own], [known, elsewhere])]
    before = to_frame(pa.concat_tables(map(to_table, parts)))
    is_new = pd.concat([part.is_new for part in parts], ignore_index=True).astype(bool)

    # A newcomer takes its sample's options, and a new sample those of a file that has only moved into it.
    theirs = newest_per_sample(known[known.segmenter.notna()]).set_index("sample_id")
    theirs = theirs.reindex(before.sample_id).set_axis(before.index)
    keeps = (before.index < len(own)) | (theirs.segmenter.isna() & before.content_hash.isin(gone.content_hash))
    wanted = pd.DataFrame({name: before[name].where(keeps, theirs[name]) for name in schemas.OPTIONS})
    superseded = known[(known.region > 0) & _is_in(known, files[~is_own], _FILE_KEY)]
    return _finish(before, restage(before, wanted, recipe, setup), is_new, pd.concat([gone, superseded]), known)


def _names(catalogue: Catalogue, found: Intake) -> pd.Series:
    staying = {*found.known.sample_id.drop(found.gone.index), *found.samples.index}
    others = catalogue.samples.drop(found.known.sample_id.unique())
    concerned = catalogue.of(staying.difference(found.samples.index))
    columns = list(schemas.SAMPLE)
    samples = pd.concat([others[columns], concerned[columns], found.samples]).rename_axis("sample_id")
    return distinct_names(samples.reset_index())


def _for_intake(catalogue: Catalogue, found: Intake, elsewhere: pd.DataFrame, recipe: Recipe, setup: Setup) -> Plan:
    plan, known = for_files(found.files, found.known, elsewhere, found.gone, recipe, setup), found.known
    # A sample's other rows take its present name, place and attributes too.
    others = known[~_is_in(known, pd.concat([found.files[_FILE_KEY], found.gone[_FILE_KEY]]), _FILE_KEY)]
    others = others[others.sample_id.isin(found.samples.index)]
    now = found.samples.reindex(others.sample_id).set_axis(others.index)
    renamed = others.assign(**now)[_any_differs(others, now, list(schemas.SAMPLE))]
    return replace(
        plan,
        notes=pa.concat_tables([to_table(renamed), plan.notes]),
        left_out=found.left_out,
        remarks=found.remarks,
        names=_names(catalogue, found),
        moves=found.moves,
        loose=found.loose,
        readmitted=found.readmitted,
    )


def for_inputs(directory: StoreDirectory, files: pd.DataFrame, rules: Rules, recipe: Recipe, setup: Setup) -> Plan:
    """The plan for the files that `discovery.find` gave. Those that are `waiting` get a pending row, and no work."""
    catalogue, examples = Catalogue.read(directory), Index(directory, EXAMPLES).read()
    found = intake.of_found(catalogue, Removed.read(directory), files, rules, readmit=recipe.readmit)
    new = found.files.content_hash[~found.files.content_hash.isin(found.known.content_hash)].dropna()
    elsewhere = examples.current(examples.ever_held("content_hash", new.unique()).sample_id.unique())
    # The corrections of a format 1 backup come without their samples, and go to whichever first has their image.
    work = actions.read(directory, set(actions.samples_with_work(directory)).difference(catalogue.samples.index))
    adopted = found.files.loc[new.index, ["sample_id", "content_hash"]].merge(
        work[["sample_id", "content_hash"]].drop_duplicates().rename(columns={"sample_id": "old_sample_id"})
    )
    found = replace(found, moves=pd.concat([found.moves, adopted.assign(old_content_hash=adopted.content_hash)]))
    return _for_intake(catalogue, found, elsewhere, recipe, setup)


def for_stored(directory: StoreDirectory, only: list[str] | None, rules: Rules, recipe: Recipe, setup: Setup) -> Plan:
    """The plan that brings the samples named in `only`, or all, up to a recipe and to today's networks and features."""
    catalogue = Catalogue.read(directory)
    known = catalogue.rows([catalogue.find(name) for name in only] if only else catalogue.samples.index)
    if rules.sheet or rules.sample_from:
        return _for_intake(catalogue, intake.of_stored(catalogue, known, rules), known[:0], recipe, setup)
    plan = _finish(known, restage(known, known, recipe, setup), pd.Series(False, known.index), known[:0], known)
    return replace(plan, names=catalogue.samples["sample"])
